package clocks

import (
	"math/bits"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// handshakes tells whether a rank's largest standard sends to a peer needed their receives. If so, they
// bound the clocks from the other side, which in a pipeline nothing else does. The test must hold under skew:
// sends that took long ended, time after time, about when their receives were posted, and none ended long before.
type handshakes struct {
	// size is the bit length of the largest message, and the rest concerns only those like it.
	size           int
	sends, blocked int64
	// blockedFor sums the lengths of the blocked sends.
	blockedFor float64
	// bounds has the time of each posting, and how much later its send ended.
	bounds Hull
}

// nearness is the share of a send's length within which it counts as ending at the posting.
const nearness = 0.25

func (h *handshakes) observe(send *analysis.Op, posting *analysis.MessageEnd) {
	switch size := bits.Len64(uint64(send.Bytes)); {
	case size < h.size:
		return
	case size > h.size:
		*h = handshakes{size: size}
	}
	lead := send.Leave() - posting.Enter
	h.bounds.add(Point{posting.Enter, lead})
	if h.sends++; float64(max(lead, -lead)) < nearness*float64(send.Length) {
		h.blocked, h.blockedFor = h.blocked+1, h.blockedFor+float64(send.Length)
	}
}

// credible returns the bounds, or none if the sends do not seem to have needed their receives.
func (h *handshakes) credible() []Point {
	const fewest, oneIn = 3, 4
	if h.blocked < fewest || h.blocked*oneIn < h.sends {
		return nil
	}
	h.bounds.reduce()
	for _, p := range h.bounds.Points {
		if -float64(p.Lead) > nearness*h.blockedFor/float64(h.blocked) {
			return nil
		}
	}
	return h.bounds.Points
}

// messages gathers the bounds of one rank's messages.
func (g *gatherer) messages(rank trace.Rank) {
	own, byPeer, previous := g.Of[rank], map[trace.Rank]*handshakes{}, analysis.Call{Row: -1}
	g.matcher.Each(rank, func(_ int64, op *analysis.Op, other *analysis.MessageEnd) {
		switch {
		case other == nil || !op.Flags.Has(analysis.Completes) || op.Peer == rank:
		case op.Flags.Has(analysis.IsReceive):
			g.order(&g.Messages, g.Of[op.Peer], other.Time(), own, op.Time())
		case op.Flags.Has(analysis.Synchronous):
			g.order(&g.Messages, g.Of[op.Peer], other.Enter, own, op.Leave())
		case op.Flags.Has(analysis.Closes) && op.Call != previous && !op.Flags.Has(analysis.Buffered):
			// The call did nothing else, so its length is the send's.
			if byPeer[op.Peer] == nil {
				byPeer[op.Peer] = &handshakes{}
			}
			byPeer[op.Peer].observe(op, other)
		}
		previous = op.Call
	})
	for peer, h := range byPeer {
		for _, p := range h.credible() {
			g.order(&g.Handshakes, g.Of[peer], p.Time, own, p.Time+p.Lead)
		}
	}
}

// trust adds the handshakes of those pairs whose sure bounds they do not contradict.
func (b *Bounds) trust(handshakes *Bounds) {
	for pair, more := range handshakes.Links {
		var both Link
		both.merge(more)
		both.merge(b.link(pair))
		if both.reduce(); newCorridor(pair, &both).width >= 0 {
			*b.Links[pair] = both
		}
	}
}
