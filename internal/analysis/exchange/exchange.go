// Package exchange runs an analysis in which shards wait for each other. Each shard has a part, which
// works until it needs mail from another. Any number of tasks, the members, share the parts out.
//
// When no part can go on and no mail is under way, each proposes what to do next, and all adopt the
// least proposal. Nothing else is global, so an analysis whose result does not depend on the order in
// which mail arrives from different parts gives the same for any shards and any members.
package exchange

import (
	"math"
	"slices"
	"time"

	"longpole/internal/table"
)

// Part is one shard's side of an exchange.
type Part interface {
	// Receive takes some whole messages. Those of one sender come in order.
	Receive(mail []int64)
	// Run does some work, and reports whether there is more to do without further mail.
	Run() (more bool)
	// Propose is called while the part has nothing to do.
	Propose() Proposal
	// Adopt is told the least proposal of a standstill, and reports whether the part has to run. It sends nothing.
	Adopt(Proposal) bool
}

// Proposal is a way out of a standstill. The first numbers weigh most.
type Proposal [3]int64

// Done ends the exchange if all parts propose it.
var Done = Proposal{math.MaxInt64}

// Chain measures the longest way through work and mail that depend on each other, as if each part had a core of its own.
type Chain struct {
	CPU  time.Duration
	Hops int64
}

func (c *Chain) follow(other Chain) { c.CPU, c.Hops = max(c.CPU, other.CPU), max(c.Hops, other.Hops) }

// Standstill describes some parts that cannot go on.
type Standstill struct {
	Proposal Proposal
	Chain    Chain
}

// Merge includes other parts.
func (s *Standstill) Merge(other Standstill) {
	if s.Chain.follow(other.Chain); slices.Compare(other.Proposal[:], s.Proposal[:]) < 0 {
		s.Proposal = other.Proposal
	}
}

// Terms says how much an exchange stands to gain from more members.
type Terms struct {
	// Work is a guess at how long one would take, and Fewest how many it needs for their memory.
	Work   time.Duration
	Fewest int
}

// Link connects a member to the others.
type Link interface {
	Place() (member, members int)
	// MaxPacket is the most bytes that Send takes. Packets from one member to another stay in order.
	MaxPacket() int
	Send(member int, packet []byte) error
	// Poll returns a packet, or nil if none has come. A packet is valid until the next is taken.
	Poll() ([]byte, error)
	// Wait returns the next packet. If instead all members wait and no packet is under way, it returns the merger of their standstills.
	Wait(own func() Standstill) ([]byte, Standstill, error)
}

// Alone is the link of the only member.
type Alone struct{ Link }

// Place implements Link.
func (Alone) Place() (member, members int) { return 0, 1 }

// Poll implements Link.
func (Alone) Poll() ([]byte, error) { return nil, nil }

// Wait implements Link.
func (Alone) Wait(own func() Standstill) ([]byte, Standstill, error) { return nil, own(), nil }

// Share is the shards of a member, from first up to end. Neighbouring shards have the most mail for each other.
func Share(link Link, shards int) (first, end int) {
	member, members := link.Place()
	return (member*shards + members - 1) / members, ((member+1)*shards + members - 1) / members
}

// Exchange is one member's side.
type Exchange struct {
	// First and End bound the member's shards.
	First, End int
	// Chain is the whole exchange's once it is over, and CPU the time that this member has spent in it.
	Chain Chain
	CPU   time.Duration

	ws   *table.Workspace
	link Link
	// clock gives the thread's CPU time, and read is its last reading.
	clock func() time.Duration
	read  time.Duration
	boxes []box
	// due lists the shards whose boxes are to be emptied, and addressed those that the running part has written to.
	due, addressed []int
	spare          [][]int64
	packet         []byte
}

// box holds a shard's mail, in pieces that each have whole messages.
type box struct {
	mail, taken [][]int64
	// arrival leads to the last of the mail, and own to where the part is now.
	arrival, own   Chain
	due, addressed bool
}

// pieceWords is small, as any of thousands of boxes may hold a piece.
const pieceWords = 256

// New returns a member's side of an exchange among so many shards.
func New(ws *table.Workspace, link Link, shards int, clock func() time.Duration) *Exchange {
	x := &Exchange{ws: ws, link: link, clock: clock, boxes: make([]box, shards)}
	x.First, x.End = Share(link, shards)
	return x
}

// Send returns a message of arbitrary content, for the running part to fill at once.
func (x *Exchange) Send(shard, words int) []int64 {
	b := &x.boxes[shard]
	if !b.addressed {
		b.addressed, x.addressed = true, append(x.addressed, shard)
	}
	return x.extend(b, words)
}

func (x *Exchange) extend(b *box, words int) []int64 {
	if last := len(b.mail) - 1; last < 0 || len(b.mail[last])+words > cap(b.mail[last]) {
		if last := len(x.spare) - 1; last >= 0 && words <= pieceWords {
			b.mail, x.spare = append(b.mail, x.spare[last][:0]), x.spare[:last]
		} else {
			b.mail = append(b.mail, make([]int64, 0, max(words, pieceWords)))
		}
	}
	piece := &b.mail[len(b.mail)-1]
	*piece = (*piece)[:len(*piece)+words]
	return (*piece)[len(*piece)-words:]
}

func (x *Exchange) schedule(shard int) {
	if b := &x.boxes[shard]; !b.due {
		b.due, x.due = true, append(x.due, shard)
	}
}

// Run runs the parts of the shards from First to End until all members' are done.
func (x *Exchange) Run(parts []Part) {
	began := x.clock()
	x.read = began
	for shard := x.First; shard < x.End; shard++ {
		x.schedule(shard)
	}
	var round []int
	for {
		for len(x.due) > 0 {
			round = x.runRound(parts, round)
		}
		packet, all, err := x.link.Wait(func() Standstill { return x.standstill(parts) })
		if table.Check(err); packet != nil {
			x.unpack(packet)
			continue
		}
		if all.Proposal == Done {
			x.Chain, x.CPU = all.Chain, x.clock()-began
			return
		}
		// The proposals go to the coordinator and back.
		all.Chain.Hops += 2
		for i, part := range parts {
			if x.boxes[x.First+i].own = all.Chain; part.Adopt(all.Proposal) {
				x.schedule(x.First + i)
			}
		}
	}
}

// runRound runs each part that is due once. Their mail waits for the next round: otherwise one part would
// take up the last one's just because it runs later, and the chain would pass through them all.
func (x *Exchange) runRound(parts []Part, space []int) []int {
	x.ws.Poll()
	slices.Sort(x.due)
	x.post()
	for {
		packet, err := x.link.Poll()
		if table.Check(err); packet == nil {
			break
		}
		x.unpack(packet)
	}
	round := x.due
	x.due = space[:0]
	if len(round) == 0 {
		return round
	}
	// The time between rounds goes into the mail and the proposals of all these parts.
	between := x.elapsed() / time.Duration(len(round))
	for _, shard := range round {
		b := &x.boxes[shard]
		b.mail, b.taken, b.due = b.taken[:0], b.mail, false
		b.own.follow(b.arrival)
		b.own.CPU += between
	}
	for _, shard := range round {
		x.runPart(shard, parts[shard-x.First])
	}
	return round
}

func (x *Exchange) runPart(shard int, part Part) {
	b := &x.boxes[shard]
	for _, piece := range b.taken {
		part.Receive(piece)
	}
	if x.spare = append(x.spare, b.taken...); part.Run() {
		x.schedule(shard)
	}
	b.own.CPU += x.elapsed()
	for _, to := range x.addressed {
		x.boxes[to].arrival.follow(Chain{b.own.CPU, b.own.Hops + 1})
		x.boxes[to].addressed = false
		x.schedule(to)
	}
	x.addressed = x.addressed[:0]
}

// elapsed is the CPU time since the last call.
func (x *Exchange) elapsed() time.Duration {
	before := x.read
	x.read = x.clock()
	return x.read - before
}

func (x *Exchange) standstill(parts []Part) Standstill {
	all := Standstill{Proposal: Done}
	for i, part := range parts {
		all.Merge(Standstill{part.Propose(), x.boxes[x.First+i].own})
	}
	return all
}
