package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"longpole/internal/testing/rig"
	"longpole/internal/testing/sim"
	"longpole/internal/text"
)

// throttledRun checks the model against many slow workers.
type throttledRun struct {
	traces string
	pattern
	counts         []int
	shards, perCPU int
}

func throttledCommand() *cobra.Command {
	t := throttledRun{pattern: pattern{Size: sim.Size{Seed: 1}}}
	cmd := serviceCommand(&cobra.Command{
		Use:   "throttled",
		Short: "Check the model against many workers that each get a small part of a core",
		Long: "A job runs on one worker at full speed, and the model predicts from its stages how long slow workers take.\n" +
			"Then they run it, each stopped by signals whenever it has had more than its share. It needs Linux and an idle machine.",
		Example: "  go run ./loadtest throttled",
	}, t.run)
	flags := cmd.Flags()
	flags.StringVar(&t.traces, "traces", defaultTraces(), "where traces are generated, kept and reused")
	flags.StringVar(&t.pattern.pattern, "pattern", "halo", "simulated program")
	flags.IntVar(&t.Ranks, "ranks", wideRanks, "number of ranks")
	flags.Int64Var(&t.Events, "events", standardEvents, "approximate number of events")
	flags.IntVar(&t.shards, "shards", 64, "number of shards")
	flags.IntSliceVar(&t.counts, "workers", []int{8, 16, 32, 64}, "numbers of workers, ascending")
	flags.IntVar(&t.perCPU, "per-core", 32, "how many workers have one core's time between them")
	return cmd
}

func (t *throttledRun) run(ctx context.Context, s *site) error {
	if len(t.counts) == 0 || !slices.IsSorted(t.counts) || t.counts[0] < 1 || t.perCPU < 1 {
		return errors.New("--workers must ascend from at least 1, and --per-core be at least 1")
	}
	speed, err := measureNATS()
	if err != nil {
		return err
	}
	j, err := startTimedJob(ctx, s, t.traces, contained{t.pattern, 256}, t.shards)
	if err != nil {
		return err
	}
	first, err := j.join(ctx)
	if err != nil {
		return err
	}
	_, measured, err := j.once(ctx)
	if err != nil {
		return err
	}
	// A packet finds its worker stopped for half a turn on average, each way.
	speed.trip += (throttleTick * time.Duration(t.perCPU)).Seconds()
	out := &table{
		title:  fmt.Sprintf("%s, %s ranks, %s events, %d shards; %d workers to a core", t.label(), text.Count(measured.Ranks), text.Count(measured.Events), measured.Shards, t.perCPU),
		header: []string{"workers", "tasks in the replay", "model", "measured", "measured / model"},
	}
	workers := []*rig.Process{first}
	for _, count := range t.counts {
		for len(workers) < count {
			worker, err := j.join(ctx)
			if err != nil {
				return err
			}
			workers = append(workers, worker)
		}
		release := throttle(ctx, workers, t.perCPU)
		seconds, summary, err := j.once(ctx)
		if release(); err != nil {
			return err
		}
		model := cluster{count, 1 / float64(t.perCPU), speed}.predict(measured.Stages, measured.Shards).sum()
		replay := (&analysis{summary: *summary}).stage("replay")
		out.add(text.Count(count), text.Count(replay.Tasks), text.Seconds(model), text.Seconds(seconds), fmt.Sprintf("%.2f", seconds/model))
	}
	_, err = io.WriteString(s.out, out.String())
	return err
}

const throttleTick = 2 * time.Millisecond

// throttle gives each process a core's time divided by slowdown, until release is called. Time that one does not use is not saved up.
func throttle(ctx context.Context, processes []*rig.Process, slowdown int) (release func()) {
	type account struct {
		used, credit time.Duration
		stopped      bool
	}
	accounts := make([]account, len(processes))
	for i, p := range processes {
		accounts[i].used = processCPU(p.PID())
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		tick := time.NewTicker(throttleTick)
		defer tick.Stop()
		for last := time.Now(); ctx.Err() == nil; <-tick.C {
			passed := time.Since(last)
			last = last.Add(passed)
			for i, p := range processes {
				a, used := &accounts[i], processCPU(p.PID())
				a.credit, a.used = min(a.credit+passed/time.Duration(slowdown)-(used-a.used), throttleTick), used
				if stop := a.credit < 0; stop != a.stopped {
					p.Signal(map[bool]syscall.Signal{true: syscall.SIGSTOP, false: syscall.SIGCONT}[stop])
					a.stopped = stop
				}
			}
		}
		for _, p := range processes {
			p.Signal(syscall.SIGCONT)
		}
	})
	return func() { cancel(); running.Wait() }
}

// processCPU reads the clock that clock_getcpuclockid(3) names on Linux. It is 0 for a process that has gone.
func processCPU(pid int) time.Duration {
	const scheduledTime = 2
	var now unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|scheduledTime), &now)
	return time.Duration(now.Nano())
}
