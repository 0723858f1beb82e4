package diagnosis_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
)

func recorded(t *testing.T, name string) job.Request {
	return job.Request{Trace: testenv.Shared(t, "traces", "recorded", name)}
}

func TestPlantedRecordings(t *testing.T) {
	for name, c := range map[string]struct {
		structure string
		first     want
	}{
		"late-sender-2":        {result.Other, want{"load-imbalance", "prepare_message", []int{0}}},
		"hidden-cause-8":       {result.SPMD, want{"load-imbalance", "refine_mesh", []int{2}}},
		"hidden-cause-8-fixed": {result.SPMD, want{"load-imbalance", "write_snapshot", []int{0}}},
		"moving-imbalance-8":   {result.SPMD, want{"moving-imbalance", "push_particles", []int{0, 1, 2, 3, 4, 5, 6, 7}}},
		"pipeline-8":           {result.Pipeline, want{"pipeline-stage", "denoise_frame", []int{4}}},
		"master-bottleneck-8":  {result.MasterWorker, want{"master-bottleneck", "prepare_task", []int{0}}},
		"master-tail-8":        {result.MasterWorker, want{"uneven-tasks", "process_task", []int{3}}},
	} {
		t.Run(name, func(t *testing.T) {
			request := recorded(t, name)
			s := run(t, request)
			expectFirst(t, s, c.first)
			if s.Structure.Kind != c.structure {
				t.Errorf("the structure is %s, want %s", s.Structure.Kind, c.structure)
			}
			if s.Structure.Farm != nil {
				request.WhatIf = &job.WhatIf{Workers: 7}
				same := run(t, request)
				near(t, "the prediction for as many workers", same.Predicted, s.Runtime, 0.005)
				if len(same.Caveats) > 0 {
					t.Errorf("the prediction had to be scaled: %v", same.Caveats)
				}
			}
		})
	}
	expectAllClear(t, run(t, recorded(t, "balanced-8")))
}

func TestGainCurveMeetsTheDecoy(t *testing.T) {
	curve := run(t, recorded(t, "hidden-cause-8")).NearCritical[0]
	// refine_mesh takes 4 s, of which only 1.2 s are ahead of write_snapshot.
	for i, gain := range []float64{0.4, 1.2, 1.2} {
		near(t, fmt.Sprint("the gain at ", curve.Points[i].Removed), curve.Points[i].Gain, gain, 0.02)
	}
	if next := curve.TakesOver; next == nil || !slices.Contains(next.CallPath, "write_snapshot") || !slices.Equal(next.Ranks, []int{0}) {
		t.Errorf("%+v takes over from %v", next, curve.CallPath)
	}
}

func TestPlantedPatterns(t *testing.T) {
	for _, pattern := range sim.Patterns {
		for _, size := range []sim.Size{{Ranks: 4, Events: 8000, Seed: 1}, {Ranks: 60, Events: 60_000, Seed: 2}, {Ranks: 512, Events: 100_000, Seed: 3}} {
			t.Run(fmt.Sprint(pattern.Name, "-", size.Ranks), func(t *testing.T) {
				p, err := sim.Build(pattern.Name, size)
				if err != nil {
					t.Fatal(err)
				}
				request := job.Request{Trace: record(t, p), Shards: 1}
				s := run(t, request)
				if len(s.Findings) == 0 {
					t.Fatal("there is no finding")
				}
				if f, c := s.Findings[0], p.Culprit; !slices.Contains(c.Kinds, f.Kind) || !slices.Equal(f.CallPath, c.CallPath) || !slices.Equal(f.Ranks, c.Ranks) {
					t.Errorf("the first finding is %s in %v on %v, want %+v", f.Kind, f.CallPath, f.Ranks, c)
				}
				if request.Shards = 7; size.Ranks == 60 {
					split := run(t, request)
					if !reflect.DeepEqual([]any{s.Structure, s.Findings, s.NearCritical}, []any{split.Structure, split.Findings, split.NearCritical}) {
						t.Error("the diagnosis depends on the split")
					}
				}
			})
		}
	}
}

func TestPhasesHaveTheirOwnCulprits(t *testing.T) {
	setUp, solve := sim.Function("set_up", "main.c", 5), sim.Function("solve", "main.c", 9)
	farming := farm{ranks: 8, tasks: 100, service: 500 * us, size: about(ms, 0.1)}.program()
	solving := reducing(8, 20, func(r *sim.Rank, i int) {
		work(r, refine, pick(r.ID() == 5, 3*ms, ms), i)
		swap(r, 4096, ring(r)...)
	})
	path := record(t, sim.Program{Ranks: 8, Main: func(r *sim.Rank) {
		r.Enter(setUp)
		farming.Main(r)
		r.Barrier(sim.World)
		r.Leave()
		r.Enter(solve)
		solving.Main(r)
		r.Leave()
	}})
	for _, c := range []struct {
		request   job.Request
		structure string
		want      want
	}{
		{job.Request{Phase: "set_up"}, result.MasterWorker, want{"master-bottleneck", "prepare", []int{0}}},
		{job.Request{Phase: "solve"}, result.SPMD, want{"load-imbalance", "refine", []int{5}}},
		{job.Request{Window: &job.Window{From: 0.01, To: 0.04}}, result.MasterWorker, want{"master-bottleneck", "prepare", []int{0}}},
		{job.Request{Window: &job.Window{From: 0.07}}, result.SPMD, want{"load-imbalance", "refine", []int{5}}},
	} {
		c.request.Trace = path
		s := run(t, c.request)
		expect(t, s, c.want)
		if s.Structure.Kind != c.structure {
			t.Errorf("the structure is %s, want %s", s.Structure.Kind, c.structure)
		}
	}
}
