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
	"longpole/internal/result"
	"longpole/internal/testing/rig"
	"longpole/internal/testing/sim"
	"longpole/internal/text"
)

// leastSpeedup is what a second worker must give.
const leastSpeedup = 1.85

// timedJob is one job, which is run on more and more workers.
type timedJob struct {
	*site
	service *rig.Process
	truth   sim.Truth
	shards  int
}

// startTimedJob generates a trace under dir, unless it is there, and starts a service without workers.
func startTimedJob(ctx context.Context, s *site, dir string, from source, shards int) (*timedJob, error) {
	truth, err := prepared(from, dir, s.log)
	if err != nil {
		return nil, err
	}
	if _, _, err := warm(truth); err != nil {
		return nil, err
	}
	service, err := s.Start(ctx, "serve", "--workers", "0", "--trace-root", dir)
	return &timedJob{s, service, truth, shards}, err
}

// join starts a worker with one slot, through a launcher if there is one.
func (j *timedJob) join(ctx context.Context, launcher ...string) (*rig.Process, error) {
	p, err := j.Role("worker", "--workers", "1")
	if err != nil {
		return nil, err
	}
	p.Args = append(launcher, p.Args...)
	if err := p.Start(); err != nil {
		return nil, err
	}
	return p, p.Await(ctx, "join", p.Ready)
}

// once returns the seconds from a job's submission to its summary.
func (j *timedJob) once(ctx context.Context) (float64, *result.Summary, error) {
	client, err := j.service.Client()
	if err != nil {
		return 0, nil, err
	}
	defer client.Close()
	began := time.Now()
	summary, err := analyse(ctx, client, job.Request{Trace: j.truth.Trace, Shards: j.shards})
	if err != nil {
		return 0, nil, err
	}
	seconds := time.Since(began).Seconds()
	if wrong := disagreements(summary, j.truth); len(wrong) > 0 {
		return 0, nil, errors.New(strings.Join(wrong, "; "))
	}
	var all result.StageCost
	for _, stage := range summary.Stages {
		all.Add(stage)
	}
	j.log.Printf("%s, with %s of CPU time, of which %s is serial", text.Seconds(seconds), text.Seconds(all.CPU), text.Seconds(all.Longest))
	return seconds, summary, client.Remove(ctx, summary.Job)
}

// workersRun times one large job on one worker and on two.
type workersRun struct {
	traces string
	scale  float64
	runs   int
	cores  []int
}

func workersCommand() *cobra.Command {
	var w workersRun
	cmd := serviceCommand(&cobra.Command{
		Use:   "workers",
		Short: "Time a large job on one worker process and on two, with one core each",
		Long: "The job is halo.c with 65,536 ranks, 100 million events and 256 shards. NATS and the coordinator run in\n" +
			"`longpole serve --workers 0`, on any core. It needs taskset, cc, OTF2's library and an idle machine.\n" +
			"The exit status is 1 if a result is wrong, or if two workers are not 1.85 times as fast as one.",
		Example: "  go run ./loadtest workers",
	}, w.run)
	flags := cmd.Flags()
	flags.StringVar(&w.traces, "traces", defaultTraces(), "where traces are generated, kept and reused")
	flags.Float64Var(&w.scale, "scale", 1, "factor on the number of events, for a quick trial")
	flags.IntVar(&w.runs, "runs", 3, "pairs of runs, of whose ratios the median counts")
	flags.IntSliceVar(&w.cores, "cores", []int{0, 1}, "the two workers' cores")
	return cmd
}

func (w *workersRun) run(ctx context.Context, s *site) error {
	if len(w.cores) != 2 || w.runs < 1 {
		return errors.New("--cores takes two cores, and --runs at least 1")
	}
	j, err := startTimedJob(ctx, s, w.traces, wideHalo(w.scale), manyShards)
	if err != nil {
		return err
	}
	var times [2]usage
	for range w.runs {
		var workers []*rig.Process
		for i, core := range w.cores {
			worker, err := j.join(ctx, "taskset", "--cpu-list", strconv.Itoa(core))
			if err != nil {
				return err
			}
			seconds, _, err := j.once(ctx)
			if err != nil {
				return err
			}
			workers, times[i].walls = append(workers, worker), append(times[i].walls, seconds)
		}
		for _, worker := range slices.Backward(workers) {
			if err := worker.Stop(ctx); err != nil {
				return err
			}
		}
	}
	speedup := ratios(times[0], times[1])
	_, err = fmt.Fprintf(s.out, "One worker takes %s s, and two take %s s. They are %s times as fast, on %s events of %s ranks.\n",
		times[0].walls, times[1].walls, speedup, text.Count(j.truth.Events), text.Count(j.truth.Ranks))
	if err == nil && speedup.median() < leastSpeedup {
		err = fmt.Errorf("the target is %g", leastSpeedup)
	}
	return err
}
