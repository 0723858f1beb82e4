package split

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"longpole/internal/format/split/partners"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// mends is what Join has made of the parts' notes, for its readers to change in the events.
type mends struct {
	// runs renumbers a member's collectives. One that is in none of them stays unmatched.
	runs map[member][]partners.Run
	// peers has those of each stream's noted messages. broken has the channels whose other messages stay unmatched.
	peers  map[Stream][]int32
	broken map[partners.Channel]bool
}

type member struct {
	comm trace.CommID
	rank trace.Rank
}

// partNotes is a block of notes with its part.
type partNotes struct {
	*noteBlock
	part *joinedPart
}

func (t *joined) mend() error {
	var messages []partNotes
	ordered := make([][]partNotes, len(t.defs.Comms))
	for _, p := range t.parts {
		for i := range p.Notes {
			if notes := (partNotes{&p.Notes[i], p}); notes.Messages {
				messages = append(messages, notes)
			} else if uint(notes.Comm) < uint(len(p.comms)) {
				ordered[p.comms[notes.Comm]] = append(ordered[p.comms[notes.Comm]], notes)
			}
		}
	}
	t.runs = map[member][]partners.Run{}
	err := table.Catch(func() error {
		var misfits int
		for comm, notes := range ordered {
			misfits += t.alignCollectives(trace.CommID(comm), notes)
		}
		if misfits > 0 {
			t.caveat("The trace does not number its collectives, and the ranks' records of %d could not be lined up by kind, size and time. Waiting in those is not measured.", misfits)
		}
		t.pairMessages(messages)
		return nil
	})
	if err != nil {
		return fmt.Errorf("reading the index of a split trace: %w", err)
	}
	return nil
}

func (t *joined) caveat(format string, values ...any) {
	t.defs.Caveats = append(t.defs.Caveats, fmt.Sprintf(format, values...))
}

// alignCollectives aligns each member with the one that has the most notes, so that only two are decoded at a time.
// It returns the most noted collectives that any member is left with unmatched.
func (t *joined) alignCollectives(comm trace.CommID, notes []partNotes) (misfits int) {
	byRank, counts := map[trace.Rank][]partNotes{}, map[trace.Rank]int{}
	var leader trace.Rank
	for _, n := range notes {
		rank := n.Stream.Rank()
		byRank[rank], counts[rank] = append(byRank[rank], n), counts[rank]+n.Count
		if cmp.Or(counts[rank]-counts[leader], int(leader-rank)) > 0 {
			leader = rank
		}
	}
	if len(byRank) < 2 {
		return 0
	}
	reference, anyAligned := decodeCollectives(byRank[leader]), false
	lowest := reference[0].Number
	for rank, notes := range byRank {
		if rank == leader {
			continue
		}
		own := decodeCollectives(notes)
		runs, unmatched := partners.Align(reference, own), 0
		for i := range own {
			if number, found := renumber(runs, own[i].Number); found {
				lowest = min(lowest, number)
			} else {
				unmatched++
			}
		}
		t.runs[member{comm, rank}], misfits, anyAligned = runs, max(misfits, unmatched), anyAligned || len(runs) > 0
	}
	if t.runs[member{comm, leader}] = nil; anyAligned {
		t.runs[member{comm, leader}] = []partners.Run{{From: partners.Start, To: partners.End}}
	}
	for rank := range byRank {
		runs := t.runs[member{comm, rank}]
		for i := range runs {
			runs[i].Offset -= lowest
		}
	}
	return misfits
}

func decodeCollectives(notes []partNotes) (all []partners.Collective) {
	for _, n := range notes {
		rows, err := table.Decode[partners.Collective](nil, n.Rows)
		table.Check(err)
		for i := range rows {
			rows[i].Span = n.part.movedSpan(rows[i].Span)
		}
		all = append(all, rows...)
	}
	slices.SortStableFunc(all, func(a, b partners.Collective) int { return cmp.Compare(a.Number, b.Number) })
	return all
}

func renumber(runs []partners.Run, number int64) (int64, bool) {
	i := sort.Search(len(runs), func(i int) bool { return runs[i].To > number })
	if i == len(runs) || number < runs[i].From {
		return 0, false
	}
	return number + runs[i].Offset, true
}

func (t *joined) pairMessages(notes []partNotes) {
	if len(notes) == 0 {
		return
	}
	ranks := make([]partners.Recording, len(t.defs.Processes))
	for rank, process := range t.defs.Processes {
		ranks[rank] = partners.Recording{Span: process.Recorded, Host: process.Node}
		if !t.defs.Excerpt {
			ranks[rank].Span = trace.Span{From: -trace.MaxTicks, To: trace.MaxTicks}
		}
	}
	var ends []partners.Endpoint
	for _, n := range notes {
		rows, err := table.Decode[partners.Message](nil, n.Rows)
		table.Check(err)
		for _, row := range rows {
			row.Span, row.Comm = n.part.movedSpan(row.Span), int64(n.part.comms[row.Comm])
			ends = append(ends, partners.Endpoint{Message: row, Rank: n.Stream.Rank()})
		}
		if r := &ranks[n.Stream.Rank()]; n.Cut {
			r.Cut, r.To = true, min(r.To, ends[len(ends)-1].From)
		}
	}
	outcome := partners.Pair(ends, ranks, func(comm int64) []trace.Rank {
		if group := t.defs.Comms[comm].Everyone(); group != trace.NoGroup {
			return t.defs.Groups[group].Members
		}
		return nil
	})
	t.peers, t.broken = map[Stream][]int32{}, outcome.Broken
	for _, n := range notes {
		for _, e := range ends[:n.Count] {
			t.peers[n.Stream] = append(t.peers[n.Stream], int32(e.Peer))
		}
		ends = ends[n.Count:]
	}
	t.describe(outcome, slices.ContainsFunc(notes, func(n partNotes) bool { return n.Cut }))
}

func (t *joined) describe(outcome partners.Outcome, cut bool) {
	if outcome.Unnamed > 0 {
		count, rest := fmt.Sprint(outcome.Unnamed), ""
		if cut {
			count += " or more"
		}
		if cut || outcome.Inferred < outcome.Unnamed {
			rest = ", and waiting in the others is not measured"
		}
		t.caveat("The trace does not name the peers of %s sends and receives. Those of %d were inferred from their times%s. "+
			"The profiler records peers with record_shapes=True, except in a receive from anyone.", count, outcome.Inferred, rest)
	}
	if outcome.Misfits > 0 {
		t.caveat("%d sends and receives could not be lined up with their peers' by size and time. Waiting in those is not measured.", outcome.Misfits)
	}
}

// mend changes an event whose communicator is already that of the whole.
func (r *joinedReader) mend(e *trace.Event, isNoted bool) {
	switch rank := r.stream.Rank(); {
	case isNoted && len(r.peers) > 0:
		e.Peer, r.peers = r.peers[0], r.peers[1:]
	case e.Kind == trace.CollectiveEnd && len(r.whole.runs) > 0:
		if runs, aligned := r.whole.runs[member{e.Comm, rank}]; aligned {
			number, found := renumber(runs, int64(e.Request))
			if e.Request = uint64(number); !found || number < 0 {
				e.Request, e.Comm = 0, trace.NoComm
			}
		}
	case len(r.whole.broken) > 0 && (sends(e.Kind) || e.Kind == trace.Receive || e.Kind == trace.ReceiveDone):
		if end := (partners.Endpoint{Message: noteOf(e), Rank: rank}); r.whole.broken[end.Channel()] {
			e.Peer = int32(trace.NoRank)
		}
	}
}
