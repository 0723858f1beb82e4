package analysis_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"longpole/internal/analysis"
	"longpole/internal/analysis/analysistest"
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// outcome is all that a job finds.
type outcome struct {
	cells  []result.Cell
	totals []result.Total
	sums   map[metric.ID]float64
	end    float64
}

// sameInAnyMemory analyses a run with room for all its tables, and with next to none.
func sameInAnyMemory(t *testing.T, run trace.Trace) outcome {
	t.Helper()
	analyse := func(shards int, memory int64) (o outcome) {
		j := analysistest.Analyse(t, run, shards, memory)
		o.sums = map[metric.ID]float64{}
		err := j.WithProfile(t.Context(), func(p *profile.Profile) error {
			p.Each(func(m metric.ID, c result.Cell) {
				o.cells, o.totals, o.sums[m] = append(o.cells, c), append(o.totals, p.At(m, int(c.Path))), p.Sum(m)
			})
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		ends, _ := analysistest.Replay(t, j, replay.Scenario{IdealNetwork: true})
		o.end = ends[0][0]
		return o
	}
	roomy, tight := analyse(1, 1<<30), analyse(2, 1)
	if !slices.Equal(roomy.cells, tight.cells) || !slices.Equal(roomy.totals, tight.totals) || !maps.Equal(roomy.sums, tight.sums) || roomy.end != tight.end {
		t.Errorf("with memory the sums are %v and the end is %v; without, %v and %v", roomy.sums, roomy.end, tight.sums, tight.end)
	}
	return roomy
}

func TestRequestsOfAnyAgeArePairedAlike(t *testing.T) {
	// Ids are used again, and ends may be cancellations, of another kind, or without a start.
	kinds := []trace.Kind{
		trace.SendStart, trace.SendStart, trace.ReceivePost, trace.ReceivePost, trace.CollectiveStart,
		trace.SendDone, trace.ReceiveDone, trace.CollectiveDone, trace.Cancel,
	}
	ends := map[trace.Kind]trace.Kind{trace.SendStart: trace.SendDone, trace.ReceivePost: trace.ReceiveDone, trace.CollectiveStart: trace.CollectiveDone}
	run, random := analysistest.New(2), rand.New(rand.NewPCG(1, 2))
	for rank := range 2 {
		open := map[uint64]trace.Kind{}
		for i := range trace.Ticks(8000) {
			e := trace.Event{Kind: kinds[random.IntN(len(kinds))], Peer: int32(1 - rank), Tag: random.Uint32N(3), Request: random.Uint64N(1500), Bytes: random.Int64N(99), Collective: trace.Barrier}
			if end := ends[open[e.Request]]; end != 0 && random.IntN(5) > 0 {
				e.Kind = end
			}
			open[e.Request] = e.Kind
			run.Add(rank, []string{"Wait", "MPI_Issend", "MPI_Waitany"}[random.IntN(3)], 100*i+trace.Ticks(random.IntN(50)), 100*i+90, e)
		}
	}
	if o := sameInAnyMemory(t, run); o.sums[metric.LateSender] == 0 || o.sums[metric.WaitNonblockingCollective] == 0 {
		t.Errorf("too little has happened: %v", o.sums)
	}
}

func TestRequestsThatEndInScatteredOrder(t *testing.T) {
	const n = 20_000
	run, order := analysistest.New(2), rand.New(rand.NewPCG(1, 2)).Perm(n)
	for i := range n {
		run.Add(0, "Irecv", trace.Ticks(i), trace.Ticks(i+1), analysistest.Message(trace.ReceivePost, 1, uint32(i)))
	}
	for k, i := range order {
		at := trace.Ticks(n + 10*k)
		run.Add(0, "Wait", at, at+9, analysistest.Message(trace.ReceiveDone, 1, uint32(i)))
		run.Add(1, "Isend", at+3, at+4, analysistest.Message(trace.SendStart, 0, uint32(i)))
	}
	if o := sameInAnyMemory(t, run); o.sums[metric.LateSender] != 3*n || o.sums[metric.UnmatchedSends] != 0 {
		t.Errorf("the sums are %v, want a late sender of 3 for each", o.sums)
	}
}

func TestMessagesAfterOneThatIsLost(t *testing.T) {
	const n, ranks = 3000, 3
	run := analysistest.New(ranks)
	for sender := 1; sender < ranks; sender++ {
		run.Add(sender, "Send", 0, 1, analysistest.Message(trace.Send, 0, n))
	}
	run.Add(0, "Recv", 0, 1, analysistest.Message(trace.Receive, 1, n+1))
	for i := range n {
		sender, at, tag := 1+i%2, trace.Ticks(10+10*i), uint32(i/8)
		run.Add(0, "Recv", at, at+9, analysistest.Message(trace.Receive, int32(sender), tag))
		run.Add(sender, "Send", at+2, at+3, analysistest.Message(trace.Send, 0, tag))
	}
	if o := sameInAnyMemory(t, run); o.sums[metric.LateSender] != 2*n || o.sums[metric.UnmatchedSends] != 2 || o.sums[metric.UnmatchedReceives] != 1 {
		t.Errorf("the sums are %v", o.sums)
	}
}

func TestManyCallPathsOnSeveralThreads(t *testing.T) {
	const functions = 135
	var names []string
	for i := range functions {
		names = append(names, fmt.Sprint("f", i))
	}
	run := analysistest.New(2)
	for lane, thread := range []analysistest.Thread{run.On(0, 0), run.On(0, 1), run.On(1, 0)} {
		var at trace.Ticks
		for _, outer := range names {
			thread.Enter(at, outer)
			for _, inner := range names {
				thread.In(inner, at, at+trace.Ticks(1+lane))
				at += trace.Ticks(1 + lane)
			}
			thread.Leave(at, outer)
		}
	}
	o := sameInAnyMemory(t, run)
	// Rank 0's two threads together take as long as rank 1, and the lower rank wins.
	if want := (result.Total{Path: 2, Sum: 6, Max: 3}); o.sums[metric.Time] != 6*functions*functions || !slices.Contains(o.totals, want) {
		t.Errorf("the sums are %v, and the totals begin %v", o.sums, o.totals[:4])
	}
}

func TestPendingKeepsEachRowForItsCompletion(t *testing.T) {
	const n = 3 * analysis.FarSlots
	err := table.Run(t.Context(), t.TempDir(), 1, func(ws *table.Workspace) error {
		p := analysis.NewPending[int64](ws)
		for _, slot := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
			row := new(int64(slot))
			if slot%5 == 0 {
				row = nil
			}
			p.Start(&analysis.Op{Flags: (analysis.Starts | analysis.Finishes).WithSlot(slot)}, row)
		}
		for slot := range n {
			if row := p.Complete(&analysis.Op{Flags: analysis.Completes.WithSlot(slot)}); (row == nil) != (slot%5 == 0) || row != nil && *row != int64(slot) {
				t.Fatalf("slot %d has %v", slot, row)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
