package analysis

import (
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Dependency is an operation's part in a node of the run's graph, whether or not anybody waited.
// Contributors signal to the node when they begin, and its readers' calls cannot return before
// all have. A message, a barrier or a lock's hand-over is one node, however many take part.
type Dependency struct {
	// Order is the key of the operation that starts it, but with the rank's main lane.
	Order RecordKey
	// Lane and Number name the node, after one of its contributors.
	Lane   trace.Lane
	Number int64
	Role   Role
	// Begin is when the operation signals, and Ready when the last contributor did. Both count from its Enter.
	Begin, Ready trace.Ticks
	// Bytes is the size of the transfer.
	Bytes int64
	// Feeds is a node to which this one contributes once it is complete, or NoNode. It chains a scan.
	Feeds RecordKey
	// Reads is the node that an operation with ReadsElsewhere reads. Ready is then that node's.
	Reads RecordKey
}

// NoNode stands for a node that is absent.
const NoNode RecordKey = -1

// Node is the key of the node.
func (d *Dependency) Node() RecordKey { return KeyOf(d.Lane, d.Number) }

// ReadNode is the node that the operation reads, if it is a reader.
func (d *Dependency) ReadNode() RecordKey {
	if d.Role.Has(ReadsElsewhere) {
		return d.Reads
	}
	return d.Node()
}

// The tables of dependencies.
const (
	// MailedDependencies is mailed in any order, and OwnDependencies is by rank, in the order of the operations.
	MailedDependencies table.Topic[Dependency] = "mailed dependencies"
	OwnDependencies    table.Topic[Dependency] = "own dependencies"
)

// Role holds flags, and the numbers of the node's contributors and readers. Each is 0 if the operation is none.
type Role int64

// The flags of a role. Without any, the node is complete at once, as between the lanes of one rank.
const (
	// Flies marks data that is under way for some time after the node is complete.
	Flies Role = 1 << iota
	// Lingers marks a call that moves its data itself, and so lasts longer on a slower network even if it waits for nobody.
	Lingers
	// Peeks marks a reader that needs only the first contribution, and does not count as a reader.
	Peeks
	// Handshake marks an end of a transfer that needs both its ends, which then both contribute and read.
	// With HandshakeIfLarge, that is so from the size at which the network starts to ask for it.
	Handshake
	HandshakeIfLarge
	// Spawned marks the reader that begins its lane, however early the node is complete.
	Spawned
	// Receiving, Sending and Gathering say what the call does, for the scenarios that let such calls go on without waiting.
	Receiving
	Sending
	Gathering
	// ReadsElsewhere marks an operation that contributes to one node and reads another.
	ReadsElsewhere
	// Synchronising marks a call of the host's that needs a GPU's work.
	Synchronising

	countShift = iota
	countBits  = 24
)

// Has reports whether any of the flags is set.
func (r Role) Has(some Role) bool { return r&some != 0 }

// With sets the role's counts.
func (r Role) With(contributors, readers int) Role {
	return r&(1<<countShift-1) | Role(contributors)<<countShift | Role(readers)<<(countShift+countBits)
}

// Contributors counts the node's contributions, if the operation makes one.
func (r Role) Contributors() int64 { return int64(r>>countShift) & (1<<countBits - 1) }

// Readers counts the node's readers, if the operation is one.
func (r Role) Readers() int64 { return int64(r >> (countShift + countBits)) }

// DependencyReads is the topics that a DependencyReader reads.
var DependencyReads = table.Topics{Operations, MailedDependencies, OwnDependencies}

// DependencyReader walks the operations of one rank after another, in ascending order, with their dependencies.
type DependencyReader struct {
	shard  *Shard
	mailed *table.Sorter[Dependency]
	own    table.Cursor[Dependency]
	// pending holds the dependency of each request in progress. Its times count from 0.
	pending Pending[Dependency]
}

// NewDependencyReader returns a reader for the ranks of a shard.
func NewDependencyReader(s *Shard) *DependencyReader {
	return &DependencyReader{shard: s, mailed: MailedDependencies.Sorted(s.In), own: OwnDependencies.Cursor(s.In, 0), pending: NewPending[Dependency](s.WS)}
}

// Each visits a rank's operations in order. At an operation that starts a dependency and at the one that completes it,
// d is that, with times that count from the start of the trace. Otherwise it is nil. Both are valid only during the call.
func (r *DependencyReader) Each(rank trace.Rank, visit func(number int64, op *Op, d *Dependency)) {
	order := KeyOf(r.shard.Lanes.Main(rank), 0)
	for d := r.mailed.Peek(); d != nil && d.Order < order; d = r.mailed.Peek() {
		r.mailed.Next()
	}
	r.own.Open(int64(rank))
	Operations.EachBlock(r.shard.In, int64(rank), func(ops []Op) {
		for i := range ops {
			var d *Dependency
			if op := &ops[i]; op.Flags.Has(Starts) {
				d = r.start(order, op)
			} else if op.Flags.Has(Completes) {
				d = r.pending.Complete(op)
			}
			visit(order.Number(), &ops[i], d)
			order += KeyOf(0, 1)
		}
	})
}

func (r *DependencyReader) start(order RecordKey, op *Op) *Dependency {
	d := r.own.Peek()
	if d != nil && d.Order == order {
		r.own.Next()
	} else if d = r.mailed.Peek(); d != nil && d.Order == order {
		r.mailed.Next()
	} else {
		d = nil
	}
	if d != nil {
		d.Begin, d.Ready = d.Begin+op.Enter, d.Ready+op.Enter
	}
	r.pending.Start(op, d)
	return d
}
