package trace

// Construct is the part that a region plays among threads.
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

	// These are calls of POSIX threads, which need no team. A lock for readers counts as a mutex.
	ThreadJoin
	MutexLock
	MutexUnlock
	ConditionWait
	ConditionSignal
	SemaphoreWait
	SemaphorePost
	ThreadBarrier
	// ThreadCall is any other of them, such as the creation of a thread.
	ThreadCall

	// TaskCreate makes a task, and TaskWait waits for some. As in a barrier, a region directly inside that is a task.
	TaskCreate
	TaskWait
)

// IsPOSIX reports whether the construct is a call of POSIX threads.
func (c Construct) IsPOSIX() bool { return c >= ThreadJoin && c <= ThreadCall }

// NeverBlocks reports whether the construct is a call that waits for no other thread.
func (c Construct) NeverBlocks() bool {
	return c == RuntimeCall || c == MutexUnlock || c == ConditionSignal || c == SemaphorePost || c == ThreadCall || c == TaskCreate
}

// posixCalls has the calls that synchronise. The last two are system calls, which C++ futures and latches make.
var posixCalls = map[string]Construct{
	"pthread_create": ThreadCall, "pthread_join": ThreadJoin, "pthread_barrier_wait": ThreadBarrier,
	"pthread_mutex_lock": MutexLock, "pthread_mutex_timedlock": MutexLock, "pthread_mutex_clocklock": MutexLock,
	"pthread_rwlock_rdlock": MutexLock, "pthread_rwlock_wrlock": MutexLock, "pthread_spin_lock": MutexLock,
	"pthread_mutex_trylock": ThreadCall, "pthread_spin_trylock": ThreadCall,
	"pthread_mutex_unlock": MutexUnlock, "pthread_rwlock_unlock": MutexUnlock, "pthread_spin_unlock": MutexUnlock,
	"pthread_cond_wait": ConditionWait, "pthread_cond_timedwait": ConditionWait, "pthread_cond_clockwait": ConditionWait,
	"pthread_cond_signal": ConditionSignal, "pthread_cond_broadcast": ConditionSignal,
	"sem_wait": SemaphoreWait, "sem_timedwait": SemaphoreWait, "sem_clockwait": SemaphoreWait, "sem_post": SemaphorePost,
	"futex_wait": SemaphoreWait, "futex_wake": SemaphorePost,
}

// POSIXCall describes the call of POSIX threads with a name, if there is one that synchronises.
func POSIXCall(name string) (Region, bool) {
	construct, known := posixCalls[name]
	return Region{Name: name, Paradigm: OpenMP, Construct: construct}, known
}

// IsBarrier reports whether the construct is a barrier of either kind.
func (c Construct) IsBarrier() bool { return c == ImplicitBarrier || c == ExplicitBarrier }

// TakesLock reports whether the construct waits for a lock.
func (c Construct) TakesLock() bool { return c == Critical || c == LockCall }

// OfTeams reports whether only a reader that WithTeams has asked yields the kind.
func (k Kind) OfTeams() bool { return k >= Fork && k <= Object }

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
