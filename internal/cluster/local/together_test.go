package local_test

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"longpole/internal/cluster/local"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
)

// The second job has so little memory that its nodes go to disk, and its sweep takes many batches.
func TestTasksThatRunTogetherGiveTheResultOfOne(t *testing.T) {
	for pattern, ranks := range map[string]int{"halo": 1024, "wavefront": 1024, "alltoall": 1024, "master-worker": 1024, "graph": 64} {
		t.Run(pattern, func(t *testing.T) {
			program, err := sim.Build(pattern, sim.Size{Ranks: ranks, Events: 250_000, Seed: 1})
			if err != nil {
				t.Fatal(err)
			}
			program.RanksPerContainer = 256
			truth, err := sim.Run(program, t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			analyse := func(o local.Options, shards int) (*result.Summary, result.StageCost) {
				o.Store, o.Memory = t.TempDir(), 1<<30
				s, err := local.Run(t.Context(), o, job.Request{Trace: truth.Trace, Shards: shards})
				if err != nil {
					t.Fatal(err)
				}
				replay := s.Stages[slices.IndexFunc(s.Stages, func(c result.StageCost) bool { return c.Stage == "replay" })]
				s.Job, s.Created, s.Stages, s.Shards, s.CrossShard, s.Request.Shards = "", time.Time{}, nil, 0, 0, 0
				return s, replay
			}
			want, _ := analyse(local.Options{Workers: 1}, 1)
			got, replay := analyse(local.Options{Workers: 3, TaskMemory: 128 << 10}, 11)
			if !reflect.DeepEqual(got, want) {
				t.Errorf("three tasks give\n%+v\nand one\n%+v", got, want)
			}
			if shared := ranks == 1024; replay.Tasks > 1 != shared || replay.Longest <= 0 || shared && (replay.Rounds < 2 || replay.Longest >= replay.CPU) {
				t.Errorf("the replay cost %+v", replay)
			}
		})
	}
}
