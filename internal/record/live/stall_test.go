package live_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"longpole/internal/format/otf2"
	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/record/journal"
	"longpole/internal/record/live"
	"longpole/internal/record/live/livetest"
	"longpole/internal/result"
	"longpole/internal/trace"
	"longpole/internal/view/report"
)

// stuck is a run whose ranks enter a call at once and stay in it. A rank without a call computes.
type stuck struct {
	*livetest.Replay
	calls []journal.Call
	ended []int
}

var callNames = []string{"compute", "MPI_Recv", "MPI_Ssend", "MPI_Barrier", "MPI_Bcast", "MPI_Waitall", "MPI_Finalize", "MPI_Waitany", "MPI_Test"}

func in(name string, awaits ...journal.Await) journal.Call {
	return journal.Call{Open: name != "compute", Region: trace.RegionID(slices.Index(callNames, name)), Awaits: awaits}
}

func from(peer trace.Rank) journal.Await { return journal.Await{Kind: trace.Receive, Peer: peer} }
func to(peer trace.Rank) journal.Await   { return journal.Await{Kind: trace.Send, Peer: peer} }

func all(c trace.Collective) journal.Await {
	return journal.Await{Kind: trace.CollectiveBegin, Peer: trace.NoRank, Collective: c}
}

func rootedAt(root trace.Rank) journal.Await {
	return journal.Await{Kind: trace.CollectiveBegin, Peer: root, Collective: trace.Broadcast}
}

func newStuck(ended []int, calls ...journal.Call) *stuck {
	run := otf2write.Whole{
		Definitions: &trace.Definitions{TicksPerSecond: 1, Comms: []trace.Comm{{}}},
		Region: func(id trace.RegionID) trace.Region {
			if id == 0 {
				return trace.Region{Name: callNames[id]}
			}
			return otf2.DescribeCall(callNames[id])
		},
	}
	var members []trace.Rank
	for rank, c := range calls {
		events := []trace.Event{{Kind: trace.Enter, Region: c.Region}}
		for _, await := range c.Awaits {
			if await.Kind == trace.Send {
				events = append(events, trace.Event{Kind: trace.Send, Peer: int32(await.Peer)})
			}
		}
		run.Events = append(run.Events, [][]trace.Event{append(events, trace.Event{Time: 5, Kind: trace.Leave, Region: c.Region})})
		run.Definitions.Processes, members = append(run.Definitions.Processes, trace.Process{Threads: 1}), append(members, trace.Rank(rank))
	}
	run.Definitions.Groups = []trace.Group{trace.NewGroup(members)}
	return &stuck{livetest.New(run), calls, ended}
}

func (s *stuck) Ranks() []journal.Rank {
	ranks := s.Replay.Ranks()
	for rank := range ranks {
		if ranks[rank].Calls = s.calls[rank : rank+1]; slices.Contains(s.ended, rank) {
			ranks[rank].Ending = journal.Finished
		}
	}
	return ranks
}

func TestWaitingDoesNotFallInADeadlock(t *testing.T) {
	barrier := in("MPI_Barrier", all(trace.Barrier))
	for want, run := range map[float64]*stuck{
		1:   newStuck(nil, in("MPI_Ssend", to(1)), in("MPI_Ssend", to(0))),
		0.5: newStuck(nil, barrier, in("compute")),
		0:   newStuck(nil, barrier, barrier),
	} {
		// The run starts when a first call has returned.
		for rank, threads := range run.Events {
			start := []trace.Event{{Kind: trace.Enter, Region: barrier.Region}, {Kind: trace.Leave, Region: barrier.Region}}
			run.Events[rank][0] = append(start, threads[0]...)
		}
		run.Replay = livetest.New(run.Whole)
		windows := 0
		if err := live.Watch(t.Context(), run, live.Options{Window: time.Second}, func(u *result.Update) error {
			if soFar, window := report.WaitingShare(u.SoFar), report.WaitingShare(u.Window); u.To < 5 && (soFar != want || window != want) {
				t.Errorf("at %v s the waiting is %v so far and %v in the window, want %v", u.To, soFar, window, want)
			}
			windows++
			return nil
		}); err != nil || windows < 4 {
			t.Errorf("there are %d windows, and the error %v", windows, err)
		}
	}
}

func TestStalls(t *testing.T) {
	barrier, working := in("MPI_Barrier", all(trace.Barrier)), in("compute")
	for name, c := range map[string]struct {
		run  *stuck
		want []string
	}{
		"a slow rank is no deadlock": {
			newStuck(nil, barrier, working, barrier, in("MPI_Recv", from(1))),
			[]string{"Ranks 0, 2 wait in MPI_Barrier for ranks 1, 3.", "Rank 3 waits in MPI_Recv for rank 1."},
		},
		"two of three": {
			newStuck(nil, in("MPI_Ssend", to(1)), in("MPI_Ssend", to(0)), working),
			[]string{
				"Deadlock: rank 0 waits in MPI_Ssend for rank 1; rank 1 waits in MPI_Ssend for rank 0.",
				"Rank 0 waits in MPI_Ssend for rank 1.", "Rank 1 waits in MPI_Ssend for rank 0.",
			},
		},
		"different collectives": {
			newStuck(nil, barrier, barrier, in("MPI_Bcast", all(trace.Broadcast))),
			[]string{
				"Deadlock: rank 0 waits in MPI_Barrier for rank 2; rank 2 waits in MPI_Bcast for rank 0.",
				"Ranks 0-1 wait in MPI_Barrier for rank 2.", "Rank 2 waits in MPI_Bcast for ranks 0-1.",
			},
		},
		"a long transfer is no deadlock": {
			newStuck(nil, in("MPI_Waitall", to(1), from(1)), in("MPI_Waitall", from(0), to(0))),
			[]string{"Ranks 0-1 are still in MPI_Waitall."},
		},
		"a long collective is no deadlock": {newStuck(nil, barrier, barrier), []string{"Ranks 0-1 are still in MPI_Barrier."}},
		"any source, of which one still works": {
			newStuck(nil, in("MPI_Recv", from(trace.NoRank)), in("MPI_Recv", from(0)), working),
			[]string{"Rank 0 waits in MPI_Recv for any of ranks 0-2.", "Rank 1 waits in MPI_Recv for rank 0."},
		},
		"a message that is never sent": {
			newStuck(nil, in("MPI_Finalize"), in("MPI_Recv", from(0))),
			[]string{
				"Deadlock: rank 0 waits in MPI_Finalize for rank 1; rank 1 waits in MPI_Recv for rank 0.",
				"Rank 0 waits in MPI_Finalize for rank 1.", "Rank 1 waits in MPI_Recv for rank 0.",
			},
		},
		"different roots": {
			newStuck(nil, in("MPI_Bcast", rootedAt(1)), in("MPI_Bcast", rootedAt(0))),
			[]string{
				"Deadlock: rank 0 waits in MPI_Bcast for rank 1; rank 1 waits in MPI_Bcast for rank 0.",
				"Rank 0 waits in MPI_Bcast for rank 1.", "Rank 1 waits in MPI_Bcast for rank 0.",
			},
		},
		"all of two, of which one still works": {
			newStuck(nil, in("MPI_Waitall", from(1), from(2)), in("MPI_Recv", from(0)), working),
			[]string{
				"Deadlock: rank 0 waits in MPI_Waitall for rank 1; rank 1 waits in MPI_Recv for rank 0.",
				"Rank 0 waits in MPI_Waitall for ranks 1-2.", "Rank 1 waits in MPI_Recv for rank 0.",
			},
		},
		"a barrier, of which one member still works": {
			newStuck(nil, barrier, in("MPI_Recv", from(0)), working),
			[]string{
				"Deadlock: rank 0 waits in MPI_Barrier for rank 1; rank 1 waits in MPI_Recv for rank 0.",
				"Rank 0 waits in MPI_Barrier for ranks 1-2.", "Rank 1 waits in MPI_Recv for rank 0.",
			},
		},
		"any of two, of which one still works": {
			newStuck(nil, in("MPI_Waitany", from(1), from(2)), in("MPI_Recv", from(0)), working),
			[]string{"Rank 0 waits in MPI_Waitany for ranks 1-2.", "Rank 1 waits in MPI_Recv for rank 0."},
		},
		"any of more than are known": {
			newStuck(nil, in("MPI_Waitany", slices.Repeat([]journal.Await{from(1)}, journal.MaxAwaits)...), in("MPI_Recv", from(0)), working),
			[]string{"Rank 0 waits in MPI_Waitany for rank 1.", "Rank 1 waits in MPI_Recv for rank 0."},
		},
		"any of two, of which one is under way": {
			newStuck(nil, in("MPI_Waitany", from(1), from(1)), in("MPI_Waitall", to(0), from(0))),
			[]string{"Rank 0 is still in MPI_Waitany.", "Rank 1 waits in MPI_Waitall for rank 0."},
		},
		"a send that may have been buffered": {
			newStuck(nil, in("MPI_Waitall", to(1), from(2)), in("MPI_Recv", from(2)), working),
			[]string{"Rank 0 waits in MPI_Waitall for rank 2.", "Rank 1 waits in MPI_Recv for rank 2."},
		},
		"polling loops": {
			newStuck(nil, in("MPI_Test", from(1)), in("MPI_Recv", from(0))),
			[]string{
				"Deadlock, unless a polling loop gives up: rank 0 waits in MPI_Test for rank 1; rank 1 waits in MPI_Recv for rank 0.",
				"Rank 0 waits in MPI_Test for rank 1.", "Rank 1 waits in MPI_Recv for rank 0.",
			},
		},
		"a rank that has gone": {
			newStuck([]int{0}, working, in("MPI_Recv", from(0))),
			[]string{"Deadlock: rank 1 can never go on, as rank 0 has finished.", "Rank 1 waits in MPI_Recv for rank 0."},
		},
	} {
		var said []string
		check(t, live.Watch(t.Context(), c.run, live.Options{Window: time.Second}, func(u *result.Update) error {
			if u.To < 2 && u.Stall != nil {
				t.Errorf("%s: a stall after %v s", name, u.To)
			} else if u.To == 3 {
				said = report.StallSentences(u.Stall)
			}
			return nil
		}))
		if !slices.Equal(said, c.want) {
			t.Errorf("%s:\n%s\nwant\n%s", name, strings.Join(said, "\n"), strings.Join(c.want, "\n"))
		}
	}
}
