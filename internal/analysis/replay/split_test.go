package replay_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	. "longpole/internal/analysis/analysistest" //nolint:revive // The tests read better.
	"longpole/internal/analysis/replay"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// halveWork replays a run as it was and with half of the function "work", and expects the same of every split.
func halveWork(t *testing.T, run *Trace, want ...float64) {
	t.Helper()
	var whole [][]replay.PathShare
	for shards := 1; shards <= len(run.Definitions().Processes); shards++ {
		j := Analyse(t, run, shards, 1<<20)
		work := slices.IndexFunc(j.Tree, func(p result.CallPath) bool { return p.Name == "work" })
		ends, paths := Replay(t, j, replay.Scenario{Changes: []replay.Change{{Kind: replay.ScaleWork, Paths: []int{work}}}, Strengths: []float64{0, 0.5}, Traced: true})
		if shards == 1 {
			whole = paths
		}
		if !slices.Equal(ends[0], want) || !reflect.DeepEqual(paths, whole) {
			t.Errorf("in %d shards the run ends at %v through %v, want %v through %v", shards, ends[0], paths, want, whole)
		}
	}
}

// Each rank of a ring receives before it sends, all on one tick. Rank 0 keeps its measured wait, and holds up the others.
func TestACycleOfWaitsBreaksAlikeForAnySplit(t *testing.T) {
	const ranks = 4
	run := New(ranks)
	for rank := range int32(ranks) {
		run.On(int(rank), 0).In("work", 0, 10+2*trace.Ticks(rank)).
			In("Recv", 10+2*trace.Ticks(rank), 30, Message(trace.Receive, (rank+ranks-1)%ranks, 0)).
			In("Send", 30, 30, Message(trace.Send, (rank+1)%ranks, 0)).In("rest", 30, 40+trace.Ticks(rank))
	}
	halveWork(t, run, 43, 38)
}

// Rank 0's worker probes for rank 1's message and then has the most to do, but its master receives it.
func probedByAnotherThread(probe, send string) *Trace {
	run, post := New(2), Message(trace.ReceivePost, 1, 0)
	run.On(0, 0).Begin(0).In("Wait", 34, 35, Message(trace.ReceiveDone, 1, 0)).End(35, 100)
	if worker := run.On(0, 1).Begin(0); probe == "MPI_Mprobe" {
		worker.In(probe, 1, 32, post)
	} else {
		worker.In(probe, 1, 32).In("Irecv", 32, 32, post)
	}
	run.On(0, 1).In("rest", 32, 100).End(100, 0)
	return run.Add(1, "work", 0, 30).Add(1, send, 30, 33, Message(trace.Send, 0, 0))
}

func TestAProbeStillFindsWhatAnotherThreadReceives(t *testing.T) {
	for _, probe := range []string{"MPI_Probe", "MPI_Mprobe"} {
		for _, send := range []string{"MPI_Bsend", "MPI_Ssend"} {
			t.Run(probe+" of "+send, func(t *testing.T) { halveWork(t, probedByAnotherThread(probe, send), 100, 85) })
		}
	}
}

// Function i takes i ticks on each of two ranks, one after the other.
func TestAPredictedPathNamesOnlyItsLargestShares(t *testing.T) {
	const functions, others = 3 * replay.MostShares, 2 * replay.MostShares
	run, now := New(2), trace.Ticks(0)
	for rank := range 2 {
		for i := range trace.Ticks(functions) {
			run.Add(rank, fmt.Sprint(i+1), now, now+i+1)
			now += i + 1
		}
		if rank == 0 {
			run.Add(0, "Send", now, now, Message(trace.Send, 1, 0)).Add(1, "Recv", 0, now, Message(trace.Receive, 0, 0))
		}
	}
	for shards := 1; shards <= 2; shards++ {
		j := Analyse(t, run, shards, 64<<10)
		_, paths := Replay(t, j, replay.Scenario{}, replay.Scenario{Traced: true})
		if len(paths[0]) > 0 || len(paths[1]) != replay.MostShares+1 {
			t.Fatalf("the paths have %d and %d shares", len(paths[0]), len(paths[1]))
		}
		for i, share := range paths[1][:replay.MostShares] {
			if j.Tree[share.Path].Name != fmt.Sprint(functions-i) || share.Seconds != float64(2*(functions-i)) || !slices.Equal(share.Ranks, []int{0, 1}) {
				t.Fatalf("share %d is %+v", i, share)
			}
		}
		if last := paths[1][replay.MostShares]; last.Path != replay.OtherPaths || last.Seconds != others*(others+1) {
			t.Errorf("the last share is %+v", last)
		}
	}
}
