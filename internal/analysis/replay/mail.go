package replay

import (
	"math"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// The messages between shards, by their first word. The words that follow are in brackets.
const (
	// contribution adds to a node what a shard's lanes have published [key, feeds, arrived, needed, value].
	contribution = iota
	// question counts readers, and asks for the node's value unless the shard is none [key, shard, reads, readers].
	question
	// answer has the value that was asked for [key, value].
	answer
	// lastEnd tells shard 0 where a shard's lanes end in a traced variant [variant, time, origin].
	lastEnd
	// walk hands on the way back along a traced variant's critical path [variant, number of the next segment, origin].
	walk
)

// firstOnly in a key asks for a node as it is after its first contribution.
const firstOnly analysis.RecordKey = 1

// asker is a shard that waits for a node.
type asker struct {
	shard, next int32
	key         analysis.RecordKey
}

func proxyKey(s *step) analysis.RecordKey {
	if s.Code.opcode() == peek {
		return s.node() | firstOnly
	}
	return s.node()
}

// proxy returns the slot that stands for a node of another shard, making one if need be.
func (p *part) proxy(key analysis.RecordKey) int32 {
	slot := int32(p.proxies.Get(int64(key)))
	if slot == none {
		slot = p.newNode(key)
		p.all.one(slot).proxy = true
		p.proxies.Put(int64(key), int64(slot))
	}
	return slot
}

func (p *part) releaseProxy(slot int32) {
	if n := p.all.one(slot); n.expected == 0 && !n.hasNews && n.asked == n.answered {
		p.proxies.Take(int64(n.key))
		p.free(slot)
	}
}

func (p *part) hasNews(slot int32) {
	if n := p.all.one(slot); !n.hasNews {
		n.hasNews, p.unsent = true, append(p.unsent, slot)
	}
}

// ask counts a reader before it comes. That is safe, as the node answers all who have asked before it goes.
func (p *part) ask(s *step) {
	slot := p.proxy(proxyKey(s))
	n := p.all.one(slot)
	if readers := int32(s.Code.count()); readers > 0 {
		n.reads, n.readers = n.reads+1, readers
	}
	if s.Code.opcode() != discard {
		n.expected, n.wanted = n.expected+1, true
	}
	p.hasNews(slot)
}

// sendNews sends one message of each kind for a node, however many lanes have come to it.
func (p *part) sendNews() {
	for _, slot := range p.unsent {
		n := p.all.one(slot)
		home := p.shard.PartOf(n.key.Lane())
		if wants := n.wanted && !n.asked; wants || n.reads > 0 {
			w := p.exchange.Send(home, 5)
			w[0], w[1], w[2], w[3], w[4] = question, int64(n.key), none, int64(n.reads), int64(n.readers)
			if n.reads = 0; wants {
				w[2], n.asked = int64(p.index), true
			}
		}
		if n.arrived > 0 {
			w := p.exchange.Send(home, 5+p.valueWords(len(p.originsOf(n))))
			w[0], w[1], w[2], w[3], w[4] = contribution, int64(n.key), int64(n.feeds), int64(n.arrived), int64(n.needed)
			p.packValue(w[5:], n)
			p.disown(n)
		}
		n.arrived, n.hasNews = 0, false
		p.releaseProxy(slot)
	}
	p.unsent = p.unsent[:0]
}

// Receive implements exchange.Part.
func (p *part) Receive(w []int64) {
	for p.start(); len(w) > 0; {
		if p.all.inUse() >= p.evictAt {
			p.evict()
		}
		switch key := analysis.RecordKey(w[1]); w[0] {
		case contribution:
			slot := p.find(key)
			n := p.all.one(slot)
			n.feeds, n.arrived, n.needed = max(n.feeds, analysis.RecordKey(w[2])), n.arrived+int32(w[3]), max(n.needed, int32(w[4]))
			w = p.raiseByValue(n, w[5:])
			p.contributed(slot)
		case question:
			slot := p.find(key &^ firstOnly)
			if w[2] != none {
				p.answerOrKeep(p.all.one(slot), asker{shard: int32(w[2]), key: key})
			}
			p.read(slot, w[3], w[4])
			w = w[5:]
		case answer:
			slot := p.proxy(key)
			n := p.all.one(slot)
			w, n.answered = p.raiseByValue(n, w[2:]), true
			p.wake(n)
			p.releaseProxy(slot)
		case lastEnd:
			p.takeEnd(int(w[1]), end{math.Float64frombits(uint64(w[2])), origin{trace.Lane(w[3]), trace.Ticks(w[4]), w[5]}})
			w = w[6:]
		case walk:
			p.walkBack(int(w[1]), w[2], origin{trace.Lane(w[3]), trace.Ticks(w[4]), w[5]})
			w = w[6:]
		}
	}
}

func (p *part) sendOrigin(shard int, kind int64, traced int, word int64, o origin) {
	w := p.exchange.Send(shard, 6)
	w[0], w[1], w[2], w[3], w[4], w[5] = kind, int64(traced), word, int64(o.lane), int64(o.at), o.jump
}

func (p *part) answerOrKeep(n *node, a asker) {
	if peeks := a.key&firstOnly != 0; !n.complete() && (!peeks || n.arrived == 0) {
		a.next, n.asker, n.peeked = n.asker, p.askers.take(), n.peeked || peeks
		*p.askers.one(n.asker) = a
		return
	}
	w := p.exchange.Send(int(a.shard), 2+p.valueWords(len(p.originsOf(n))))
	w[0], w[1] = answer, int64(a.key)
	p.packValue(w[2:], n)
}

func (p *part) answerAll(n *node) {
	next := n.asker
	for n.asker = none; next != none; {
		a := *p.askers.one(next)
		p.askers.giveBack(next)
		p.answerOrKeep(n, a)
		next = a.next
	}
}
