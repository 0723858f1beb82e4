package trace

// Construct is the part that a region plays in a team of threads.
type Construct uint8

// The constructs.
const (
	NoConstruct Construct = iota
	// Parallel is the region that each thread of a team runs. Its own time is the program's.
	Parallel
	// ImplicitBarrier and ExplicitBarrier hold a team's threads until all have come.
	ImplicitBarrier
	ExplicitBarrier
	// Critical and LockCall block until a lock is free.
	Critical
	LockCall
	// RuntimeCall is a call of the threading runtime that never blocks.
	RuntimeCall
)

// IsBarrier reports whether the construct is a barrier of either kind.
func (c Construct) IsBarrier() bool { return c == ImplicitBarrier || c == ExplicitBarrier }

// TakesLock reports whether the construct waits for a lock.
func (c Construct) TakesLock() bool { return c == Critical || c == LockCall }

// OfTeams reports whether only a reader that WithTeams has asked yields the kind.
func (k Kind) OfTeams() bool { return k >= Fork && k <= Release }

// A TeamReader is a Reader whose format records teams of threads. Its trace lists their constructs in Definitions.Regions.
type TeamReader interface {
	// YieldTeams makes the streams that are opened from now on yield the events
	// of teams and locks too, on the ranks that have several threads.
	YieldTeams()
}

// WithTeams asks a reader for the events of teams and locks, if it has any, and returns it.
func WithTeams(r Reader) Reader {
	if t, ok := r.(TeamReader); ok {
		t.YieldTeams()
	}
	return r
}

func (r *shiftedReader) YieldTeams() { WithTeams(r.Reader) }
