package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"longpole/internal/job"
	"longpole/internal/testing/rig"
	"longpole/internal/testing/sim"
	"longpole/internal/text"
)

// leastSpeedup is what a second worker must give.
const leastSpeedup = 1.6

// workersRun times one large job on one worker and on two.
type workersRun struct {
	*site
	pattern
	runs  int
	cores []int
}

func workersCommand() *cobra.Command {
	w := workersRun{pattern: pattern{Size: sim.Size{Seed: 1}}}
	cmd := serviceCommand(&cobra.Command{
		Use:   "workers",
		Short: "Time a large job on one worker process and on two, with one core each",
		Long: "NATS and the coordinator run in `longpole serve --workers 0`, on any core. It needs taskset and an idle machine.\n" +
			"The exit status is 1 if a result is wrong, or if two workers are not 1.6 times as fast as one.",
		Example: "  go run ./loadtest workers",
	}, func(ctx context.Context, s *site) error { w.site = s; return w.run(ctx) })
	flags := cmd.Flags()
	flags.StringVar(&w.pattern.pattern, "pattern", "halo", "simulated program")
	flags.IntVar(&w.Ranks, "ranks", 1024, "number of ranks")
	flags.Int64Var(&w.Events, "events", 30_000_000, "approximate number of events")
	flags.IntVar(&w.runs, "runs", 3, "runs of each, of which the fastest counts")
	flags.IntSliceVar(&w.cores, "cores", []int{0, 1}, "the two workers' cores")
	return cmd
}

func (w *workersRun) run(ctx context.Context) error {
	if len(w.cores) != 2 || w.runs < 1 {
		return errors.New("--cores takes two cores, and --runs at least 1")
	}
	trace, err := w.generate(w.pattern)
	if err != nil {
		return err
	}
	truth, err := loadTruth(trace)
	if err != nil {
		return err
	}
	if _, _, err := warm(truth); err != nil {
		return err
	}
	service, err := w.Start(ctx, "serve", "--workers", "0", "--trace-root", w.traces())
	if err != nil {
		return err
	}
	var best []float64
	for i, core := range w.cores {
		if err := w.join(ctx, core); err != nil {
			return err
		}
		times := make([]float64, w.runs)
		for n := range times {
			if times[n], err = w.once(ctx, service, trace, truth); err != nil {
				return err
			}
		}
		best = append(best, slices.Min(times))
		if _, err := fmt.Fprintf(w.out, "%s: %s\n", text.Plural(i+1, "worker"), text.Seconds(best[i])); err != nil {
			return err
		}
	}
	speedup := best[0] / best[1]
	_, err = fmt.Fprintf(w.out, "Two workers are %.2f times as fast as one, on %s events of %s ranks.\n", speedup, text.Count(truth.Events), text.Count(truth.Ranks))
	if err == nil && speedup < leastSpeedup {
		err = fmt.Errorf("the target is %g", leastSpeedup)
	}
	return err
}

func (w *workersRun) join(ctx context.Context, core int) error {
	p, err := w.Role("worker", "--workers", "1")
	if err != nil {
		return err
	}
	p.Args = append([]string{"taskset", "--cpu-list", strconv.Itoa(core)}, p.Args...)
	if err := p.Start(); err != nil {
		return err
	}
	return p.Await(ctx, "join", p.Ready)
}

// once returns the seconds from a job's submission to its summary.
func (w *workersRun) once(ctx context.Context, service *rig.Process, trace string, truth sim.Truth) (float64, error) {
	client, err := service.Client()
	if err != nil {
		return 0, err
	}
	defer client.Close()
	began := time.Now()
	summary, err := analyse(ctx, client, job.Request{Trace: trace})
	if err != nil {
		return 0, err
	}
	seconds := time.Since(began).Seconds()
	if wrong := disagreements(summary, truth); len(wrong) > 0 {
		return 0, errors.New(strings.Join(wrong, "; "))
	}
	var parallel, serial float64
	for _, stage := range summary.Stages {
		if stage.Tasks > 1 {
			parallel += stage.CPU
		} else {
			serial += stage.CPU
		}
	}
	w.log.Printf("%s, with %s of CPU time in %s and %s in stages of one task",
		text.Seconds(seconds), text.Seconds(parallel), text.Plural(summary.Shards, "shard"), text.Seconds(serial))
	return seconds, client.Remove(ctx, summary.Job)
}
