package partners

import (
	"cmp"
	"slices"

	"longpole/internal/trace"
)

// An Endpoint is a Message with its rank.
type Endpoint struct {
	Message
	Rank trace.Rank
}

// A Channel is a sequence of messages that match first in, first out.
type Channel struct {
	Sender, Receiver trace.Rank
	Comm, Tag        int64
}

// Channel is that of an end whose peer is known.
func (e *Endpoint) Channel() Channel {
	if e.Side == Sends {
		return Channel{e.Rank, e.Peer, e.Comm, e.Tag}
	}
	return Channel{e.Peer, e.Rank, e.Comm, e.Tag}
}

// A Recording is what is known of a rank.
type Recording struct {
	// Span is when all its messages are known. It is zero for a rank that the trace lacks.
	trace.Span
	Host int
	// Cut is set if it has further messages than those given.
	Cut bool
}

// Outcome counts ends of messages.
type Outcome struct {
	// Unnamed had no peer, and Inferred of them have one now.
	Unnamed, Inferred int
	// Misfits have lost their peer as they fit no sequence of the other rank's. Broken has their channels, if later messages are in doubt too.
	Misfits int
	Broken  map[Channel]bool
}

// Pair sets the peers of ends so that first in, first out matches each rightly or not at all. ranks is indexed by Rank,
// and members lists those of a communicator.
func Pair(ends []Endpoint, ranks []Recording, members func(comm int64) []trace.Rank) Outcome {
	outcome := Outcome{Broken: map[Channel]bool{}}
	var unnamed []*Endpoint
	spaces, inDoubt := map[[2]int64][]*Endpoint{}, map[[2]int64]bool{}
	for i := range ends {
		e := &ends[i]
		space := [2]int64{e.Comm, e.Tag}
		if spaces[space] = append(spaces[space], e); e.Peer < 0 || int(e.Peer) >= len(ranks) {
			e.Peer, unnamed, inDoubt[space] = trace.NoRank, append(unnamed, e), true
		}
	}
	for space, list := range spaces {
		var paired map[*Endpoint]bool
		if inDoubt[space] {
			paired = infer(list, ranks, members(space[0]))
		}
		channels := map[Channel][]*Endpoint{}
		for _, e := range list {
			if e.Peer != trace.NoRank {
				channels[e.Channel()] = append(channels[e.Channel()], e)
			}
		}
		for channel, list := range channels {
			if slices.ContainsFunc(list, func(e *Endpoint) bool { return !paired[e] }) {
				outcome.trim(channel, list, ranks[channel.Sender].Cut || ranks[channel.Receiver].Cut)
			}
		}
	}
	outcome.Unnamed = len(unnamed)
	for _, e := range unnamed {
		if e.Peer != trace.NoRank {
			outcome.Inferred++
		}
	}
	return outcome
}

// trim takes the peer from each end of a channel whose other end was not recorded.
func (o *Outcome) trim(channel Channel, list []*Endpoint, cut bool) {
	slices.SortStableFunc(list, func(a, b *Endpoint) int { return cmp.Compare(a.From, b.From) })
	var ends [2][]*Endpoint
	var rows [2][]Collective
	for _, e := range list {
		// A message is like an all-reduce of two: the ends overlap and have one size.
		rows[e.Side] = append(rows[e.Side], Collective{Number: int64(len(ends[e.Side])), Span: e.Span, Kind: int64(trace.AllReduce), Size: e.Size})
		ends[e.Side] = append(ends[e.Side], e)
	}
	sends, receives := rows[Sends], rows[Receives]
	runs := Align(sends, receives)
	throughout := len(runs) == 1 && runs[0].From == Start && runs[0].To == End
	if !throughout && inOrder(sends, receives) {
		return
	}
	kept := map[*Endpoint]bool{}
	for _, run := range runs {
		for i := max(run.From, 0, -run.Offset); i < min(run.To, int64(len(receives)), int64(len(sends))-run.Offset); i++ {
			kept[ends[Receives][i]], kept[ends[Sends][i+run.Offset]] = true, true
		}
	}
	// With a cut, the partners of the last ends are among those that were not given.
	continues := cut && len(runs) > 0 && runs[len(runs)-1].To == End
	for _, side := range ends {
		for continues && len(side) > 0 && !kept[side[len(side)-1]] {
			side = side[:len(side)-1]
		}
		for _, e := range side {
			if !kept[e] {
				if e.Peer = trace.NoRank; !throughout && len(sends) > 0 && len(receives) > 0 {
					o.Misfits++
				}
			}
		}
	}
	if cut && !continues {
		o.Broken[channel] = true
	}
}

// inOrder reports whether the k-th send can be that of the k-th receive, for all. A small message need not wait for its receive.
func inOrder(sends, receives []Collective) bool {
	return slices.EqualFunc(sends, receives, func(s, r Collective) bool { return s.From <= r.To+slack && sizesAgree(s.Size, r.Size) })
}
