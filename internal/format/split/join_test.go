package split_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"longpole/internal/format/split"
	"longpole/internal/format/split/splittest"
	"longpole/internal/trace"
)

const (
	epoch             = 1_700_000_000_000_000_000
	ms    trace.Ticks = 1_000_000
)

// join makes a part for each of the first ranks of a run, all of which are in its one communicator. Rank r's tick 0 is r ms after the epoch.
func join(t *testing.T, parts, ranks int, write func(rank int, j *split.Job, w *split.Writer, defs *trace.Definitions)) (trace.Trace, error) {
	members := make([]trace.Rank, ranks)
	for i := range members {
		members[i] = trace.Rank(i)
	}
	rank := -1
	return splittest.Join(t, func(j *split.Job) (*trace.Definitions, error) {
		rank++
		defs := &trace.Definitions{
			TicksPerSecond: 1e9, Nodes: []string{"host"}, Processes: make([]trace.Process, ranks),
			Groups: []trace.Group{trace.NewGroup(members)}, Comms: []trace.Comm{{Name: "world", Numbered: true}},
		}
		defs.Processes[rank].Threads, j.Ranks = 1, ranks
		j.SetOrigin(epoch + int64(rank)*int64(ms))
		return defs, j.Alone(func(context.Context) error {
			w := j.NewWriter()
			w.Start(split.StreamOf(trace.Rank(rank), 0))
			write(rank, j, w, defs)
			w.Finish()
			return nil
		})
	}, make([]string, parts)...)
}

func eventsOf(t *testing.T, tr trace.Trace, rank trace.Rank) (all []trace.Event) {
	reader, batch := tr.NewReader(), make([]trace.Event, 8)
	splittest.Must(t, reader.Open(rank, 0))
	for {
		n, err := reader.Read(batch)
		if splittest.Must(t, err); n == 0 {
			return all
		}
		all = append(all, batch[:n]...)
	}
}

func TestJoinRebasesAndMerges(t *testing.T) {
	for parts, want := range map[int]string{1: "0 work{ 5 }", 2: "0 work{ 5 }\n1000000 work{ 1000005 }"} {
		tr, err := join(t, parts, parts, func(rank int, j *split.Job, w *split.Writer, defs *trace.Definitions) {
			work := j.Region(trace.Region{Name: "work"})
			w.Enter(-20, work)
			w.Leave(-15, work)
			defs.Processes[rank].Recorded, defs.Caveats = trace.Span{From: -20, To: -15}, []string{"all", fmt.Sprint(rank)}
			if rank == parts-1 {
				defs.Excerpt, defs.OmitsMessages, defs.StepRegion = true, true, "step"
			}
		})
		splittest.Must(t, err)
		if got := splittest.Listing(t, tr); got != want {
			t.Errorf("the events are %q, want %q", got, want)
		}
		d, start := tr.Definitions(), trace.Ticks(parts-1)*ms
		if d.Processes[parts-1].Recorded != (trace.Span{From: start, To: start + 5}) || !d.Excerpt || !d.OmitsMessages || d.StepRegion != "step" ||
			!slices.Equal(d.Caveats, []string{"all", "0", "1"}[:parts+1]) {
			t.Errorf("the definitions are %+v", d)
		}
	}
}

func TestJoinRefusesPartsOfDifferentEras(t *testing.T) {
	_, err := join(t, 2, 2, func(rank int, j *split.Job, w *split.Writer, _ *trace.Definitions) {
		j.SetOrigin(int64(rank) * epoch)
		w.Write(&trace.Event{Kind: trace.Mark})
	})
	if err == nil || !strings.Contains(err.Error(), "part0 and part1 were recorded years apart") {
		t.Errorf("the error is %v", err)
	}
}

// endOf is when the run's k-th operation ends, on a rank's own ticks.
func endOf(k, rank int) trace.Ticks {
	return trace.Ticks(k)*10*ms + trace.Ticks(k*k%7)*ms/2 - trace.Ticks(rank)*ms
}

func TestJoinNumbersCollectives(t *testing.T) {
	const ranks, count, misfit = 1024, 30, 7
	tr, err := join(t, ranks, ranks, func(rank int, _ *split.Job, w *split.Writer, _ *trace.Definitions) {
		for k := rank % 3; k < count; k++ {
			e := trace.Event{Time: endOf(k, rank), Kind: trace.CollectiveEnd, Collective: trace.AllReduce, Request: uint64(k - rank%3), Tag: uint32(k)}
			if rank == misfit {
				e.Collective = trace.AllGather
			}
			w.WriteOrdered(&e, e.Time-ms/4)
		}
	})
	splittest.Must(t, err)
	d := tr.Definitions()
	if len(d.Comms) != 1 || len(d.Groups[0].Members) != ranks || len(d.Caveats) != 1 || !strings.Contains(d.Caveats[0], "records of 29 could not") {
		t.Errorf("there are %d communicators, and the caveats %q", len(d.Comms), d.Caveats)
	}
	for rank := range trace.Rank(ranks) {
		for _, e := range eventsOf(t, tr, rank) {
			if rank == misfit && e.Comm != trace.NoComm || rank != misfit && (e.Comm != 0 || e.Request != uint64(e.Tag)) {
				t.Fatalf("rank %d has %+v", rank, e)
			}
		}
	}
}

func TestJoinInfersPeers(t *testing.T) {
	tr, err := join(t, 3, 3, func(rank int, _ *split.Job, w *split.Writer, _ *trace.Definitions) {
		for k := range 30 {
			// Rank k sends to the next, in turn.
			if kind := []trace.Kind{trace.Send, trace.Receive, trace.Mark}[(rank+3-k%3)%3]; kind == trace.Mark {
				w.Write(&trace.Event{Time: endOf(k, rank), Kind: kind})
			} else {
				w.WriteMessage(&trace.Event{Time: endOf(k, rank), Kind: kind, Peer: int32(trace.NoRank)}, trace.Span{From: endOf(k, rank) - ms, To: endOf(k, rank)})
			}
		}
	})
	splittest.Must(t, err)
	for rank := range trace.Rank(3) {
		for _, e := range eventsOf(t, tr, rank) {
			if e.Kind == trace.Send && e.Peer != int32(rank+1)%3 || e.Kind == trace.Receive && e.Peer != int32(rank+2)%3 {
				t.Errorf("rank %d has %+v", rank, e)
			}
		}
	}
	if caveats := tr.Definitions().Caveats; len(caveats) != 1 || !strings.Contains(caveats[0], "Those of 60 were inferred") || !strings.Contains(caveats[0], "record_shapes=True") {
		t.Errorf("the caveats are %q", caveats)
	}
}

// Rank 1 misses the first two messages, and both ranks have more than there is room to note.
func TestJoinTrimsMessagesBeyondItsNotes(t *testing.T) {
	const count = 600
	tr, err := join(t, 2, 1<<13, func(rank int, _ *split.Job, w *split.Writer, _ *trace.Definitions) {
		for k := 2 * rank; k < count; k++ {
			e := trace.Event{Time: endOf(k, rank), Kind: []trace.Kind{trace.Send, trace.Receive}[rank], Peer: int32(1 - rank)}
			w.WriteMessage(&e, trace.Span{From: e.Time - ms/4, To: e.Time})
		}
	})
	splittest.Must(t, err)
	for rank := range trace.Rank(2) {
		for i, e := range eventsOf(t, tr, rank) {
			if outside := rank == 0 && i < 2; outside != (e.Peer == int32(trace.NoRank)) {
				t.Errorf("message %d of rank %d has the peer %d", i, rank, e.Peer)
			}
		}
	}
}
