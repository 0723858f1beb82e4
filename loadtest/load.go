package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"longpole/internal/job"
	"longpole/internal/testing/rig"
	"longpole/internal/testing/sim"
	"longpole/internal/text"
)

// settleTime is how long a service may take to give back what it has used.
const settleTime = 3 * time.Minute

// loadRun is `longpole serve` under many small jobs.
type loadRun struct {
	*site
	jobs, clients int
	events        int64

	service *rig.Process
	trace   string
	truth   sim.Truth
}

func loadCommand() *cobra.Command {
	var l loadRun
	cmd := serviceCommand(&cobra.Command{
		Use:   "load",
		Short: "Run many small jobs from many clients, and see that the service gives back what it used",
		Long: "Each client submits a job over HTTP, waits for it and checks its result, until all are done. Then the jobs are removed.\n" +
			"The exit status is 1 if a job fails, or if goroutines, files, memory or disk stay above where they began.",
		Example: "  go run ./loadtest load --jobs 1000 --clients 50",
	}, func(ctx context.Context, s *site) error { l.site = s; return l.run(ctx) })
	cmd.Flags().IntVar(&l.jobs, "jobs", 1000, "number of jobs")
	cmd.Flags().IntVar(&l.clients, "clients", 50, "number of clients, each with one job at a time")
	cmd.Flags().Int64Var(&l.events, "events", 10_000, "events in the trace")
	return cmd
}

func (l *loadRun) run(ctx context.Context) (err error) {
	if l.jobs < 1 || l.clients < 1 {
		return errors.New("--jobs and --clients must be at least 1")
	}
	if l.trace, err = l.generate(pattern{"halo", sim.Size{Ranks: 8, Events: l.events, Seed: 1}}); err != nil {
		return err
	}
	if l.truth, err = loadTruth(l.trace); err != nil {
		return err
	}
	// An idle service tidies up after twice the workers' timeout.
	if l.service, err = l.Start(ctx, "serve", "--trace-root", l.traces(), "--worker-timeout", "3s"); err != nil {
		return err
	}
	// The start is after one job, which loads the code and fills the pools that any job would.
	if _, err := l.flood(ctx, 1, 1); err != nil {
		return err
	}
	before, err := l.settle(ctx, nil)
	if err != nil {
		return err
	}
	began := time.Now()
	latencies, err := l.flood(ctx, l.jobs, l.clients)
	if err != nil {
		return err
	}
	took := time.Since(began)
	loaded, err := l.measure()
	if err != nil {
		return err
	}
	after, failure := l.settle(ctx, before)
	slices.Sort(latencies)
	at := func(percent int) string { return text.Seconds(latencies[(len(latencies)-1)*percent/100].Seconds()) }
	report := fmt.Sprintf("%s from %s in %s: %.1f a second, and %s of the service's CPU time each.\nLatency: median %s, 99th percentile %s, longest %s.\n\n",
		text.Plural(l.jobs, "job"), text.Plural(l.clients, "client"), text.Seconds(took.Seconds()), float64(l.jobs)/took.Seconds(),
		text.Seconds((loaded[cpuSeconds]-before[cpuSeconds])/float64(l.jobs)), at(50), at(99), at(100))
	_, err = fmt.Fprint(l.out, report, holdingsTable(before, loaded, after))
	return errors.Join(failure, err)
}

// flood returns each job's time from its submission to its checked summary.
func (l *loadRun) flood(ctx context.Context, jobs, clients int) ([]time.Duration, error) {
	latencies := make([]time.Duration, jobs)
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range clients {
		group.Go(func() error {
			client, err := l.service.Client()
			if err != nil {
				return err
			}
			defer client.Close()
			for i := int(taken.Add(1)); i <= jobs; i = int(taken.Add(1)) {
				began := time.Now()
				summary, err := analyse(ctx, client, job.Request{Trace: l.trace})
				if err != nil {
					return err
				}
				if wrong := disagreements(summary, l.truth); len(wrong) > 0 {
					return fmt.Errorf("job %s: %s", summary.Job, strings.Join(wrong, "; "))
				}
				latencies[i-1] = time.Since(began)
			}
			return nil
		})
	}
	return latencies, group.Wait()
}

const (
	cpuSeconds = "process_cpu_seconds_total"
	diskBytes  = "disk"
	collected  = "go_memstats_last_gc_time_seconds"
)

// holdings is what a service must give back, but for the slack.
var holdings = []struct {
	name, metric string
	slack        float64
	show         func(float64) string
}{
	{"Goroutines", "go_goroutines", 5, showCount},
	{"Open files", "process_open_fds", 5, showCount},
	{"Heap in use", "go_memstats_heap_alloc_bytes", 8 << 20, text.Bytes[float64]},
	{"Resident memory", "process_resident_memory_bytes", 24 << 20, text.Bytes[float64]},
	{"Disk", diskBytes, 1 << 20, text.Bytes[float64]},
}

func showCount(n float64) string { return text.Count(int(n)) }

func holdingsTable(before, loaded, after map[string]float64) string {
	out := "| | Before | After the last job | After removing the jobs |\n| --- | --- | --- | --- |\n"
	for _, h := range holdings {
		out += fmt.Sprintf("| %s | %s | %s | %s |\n", h.name, h.show(before[h.metric]), h.show(loaded[h.metric]), h.show(after[h.metric]))
	}
	return out
}

func (l *loadRun) measure() (map[string]float64, error) {
	now, err := l.service.Metrics()
	if err != nil {
		return nil, err
	}
	return now, filepath.WalkDir(l.Store(), func(_ string, entry fs.DirEntry, err error) error {
		// A file may go while the service tidies up.
		if err == nil {
			if info, err := entry.Info(); err == nil {
				const sector = 512
				now[diskBytes] += sector * float64(info.Sys().(*syscall.Stat_t).Blocks)
			}
		}
		return nil
	})
}

// settle removes all jobs, and waits until the service has tidied up and holds no more than before, unless that is nil.
func (l *loadRun) settle(ctx context.Context, before map[string]float64) (now map[string]float64, err error) {
	client, err := l.service.Client()
	if err != nil {
		return nil, err
	}
	jobs, err := client.List(ctx)
	for i := 0; i < len(jobs) && err == nil; i++ {
		err = client.Remove(ctx, jobs[i].ID)
	}
	if client.Close(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, settleTime)
	defer cancel()
	removed := float64(time.Now().UnixNano()) / 1e9
	for {
		select {
		case <-ctx.Done():
			return now, fmt.Errorf("the service has not given back what it used: %w", ctx.Err())
		case <-time.After(time.Second):
		}
		if now, err = l.measure(); err != nil {
			return now, err
		}
		settled := now[collected] > removed
		for _, h := range holdings {
			settled = settled && (before == nil || now[h.metric] <= before[h.metric]+h.slack)
		}
		if settled {
			return now, nil
		}
	}
}
