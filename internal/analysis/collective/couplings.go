package collective

import (
	"longpole/internal/analysis"
)

// A replay runs thread 0 alone, so members on other threads take no part in couplings.

// couple makes the readers depend on the begins of the contributors.
func (c *combiner) couple(in *instance, contributes, reads func(*member) bool) {
	node := analysis.Coupling{Feeds: -1}
	for i := range in.members {
		m := &in.members[i]
		if m.Thread == 0 && contributes(m) {
			if node.Contributors++; node.Contributors == 1 || m.begin > node.Ready {
				node.Node, node.Ready = m.Record, m.begin
			}
		}
		if m.Thread == 0 && reads(m) {
			node.Readers++
		}
	}
	if node.Contributors == 0 || node.Readers == 0 {
		return
	}
	for i := range in.members {
		m := &in.members[i]
		c.tell(m, &node, contributes(m), reads(m))
	}
}

// coupleScan gives each sender a node, which feeds the next sender's and is read by the members up to that one.
func (c *combiner) coupleScan(in *instance) {
	var node analysis.Coupling
	nextSender := func(from int) int {
		for from < len(in.members) && (in.members[from].Thread > 0 || !in.members[from].sends()) {
			from++
		}
		return from
	}
	for at, first := nextSender(0), true; at < len(in.members); first = false {
		sender, next := &in.members[at], nextSender(at+1)
		if first {
			node.Contributors, node.Ready = 1, sender.begin
		} else {
			node.Contributors, node.Ready = 2, max(node.Ready, sender.begin)
		}
		node.Node, node.Feeds, node.Readers = sender.Record, -1, 0
		if next < len(in.members) {
			node.Feeds = in.members[next].Record
		}
		for i := at; i < next; i++ {
			if in.members[i].Thread == 0 {
				node.Readers++
			}
		}
		for i := at; i < next; i++ {
			c.tell(&in.members[i], &node, i == at, true)
		}
		at = next
	}
}

func (c *combiner) tell(m *member, node *analysis.Coupling, contributes, reads bool) {
	if m.Thread > 0 || !contributes && !reads {
		return
	}
	row := c.couplings.Add(c.shard.Tray(m.rank()))
	*row = *node
	row.Record, row.Begin, row.Bytes = m.Record, m.begin, max(m.Sent, m.Received)
	if !contributes {
		row.Contributors = 0
	}
	if !reads {
		row.Readers = 0
	}
}
