package trace

// Event is one record of a thread. Only Time, Kind and the fields that its Kind
// lists have a meaning: readers leave the others as they were.
type Event struct {
	Time    Ticks
	Request uint64
	// Bytes is a message's size, or what a collective sent.
	Bytes    int64
	Received int64
	Region   RegionID
	Comm     CommID
	// Peer is the Rank at the other end, or a collective's root. It is NoRank if
	// there is none or it is unknown, and otherwise a rank of the run or, for a root, Unstated.
	Peer       int32
	Tag        uint32
	Kind       Kind
	Collective Collective
	Counter    CounterID
}

// Kind says what an Event records.
type Kind uint8

// The kinds of event, each with the fields it sets.
const (
	// Enter sets Region.
	Enter Kind = iota
	// Leave sets Region. It closes the innermost open region with that id, and all inside it.
	Leave
	// Send starts and completes a send. It sets Peer, Comm, Tag and Bytes.
	Send
	// SendStart sets Peer, Comm, Tag, Bytes and Request.
	SendStart
	// SendDone sets Request.
	SendDone
	// Receive posts and completes a receive. It sets Peer, Comm, Tag and Bytes.
	Receive
	// ReceivePost sets Request.
	ReceivePost
	// ReceiveDone sets Peer, Comm, Tag, Bytes and Request.
	ReceiveDone
	// Cancel sets Request.
	Cancel
	// CollectiveBegin sets nothing.
	CollectiveBegin
	// CollectiveEnd sets Collective, Comm, Peer, Bytes and Received, and Request if the communicator is Numbered.
	CollectiveEnd
	// CollectiveStart begins a non-blocking collective. It sets Request.
	CollectiveStart
	// CollectiveDone sets Collective, Comm, Peer, Bytes, Received and Request.
	CollectiveDone
	// Mark sets nothing. It only shows that the thread was being recorded, as a
	// test of a pending request does.
	Mark
	// Sample is a value of a counter or a probe. It sets Counter, Value and Step, and only
	// comes from a reader that was asked for it: see WithSamples.
	Sample
	// Fork and Join set nothing. They enclose a team on the thread that starts it. These
	// kinds, up to Object, only come from a reader that was asked for them: see WithTeams.
	Fork
	Join
	// TeamBegin sets Request to the team's id, and Tag to its size, or 0 if that is unknown.
	// The k-th of each member belongs to the same parallel region. TeamEnd sets nothing.
	TeamBegin
	TeamEnd
	// Acquire and Release set Request to a lock's id, below 2^32, and Tag to the number of its acquisition.
	Acquire
	Release
	// These four set Request to a number that their rank gives to one POSIX thread. ThreadCreate and
	// ThreadWait lie in the calls that create and join it, and the others are its first and last record.
	ThreadCreate
	ThreadBegin
	ThreadEnd
	ThreadWait
	// MutexAcquire and MutexRelease are as Acquire and Release, for the locks of POSIX threads.
	MutexAcquire
	MutexRelease
	// Object sets Request to the mutex, semaphore or barrier of the call whose Enter follows at once.
	Object
	// FileRead and FileWrite set Bytes. They only come from a reader that was asked for them: see WithFiles.
	FileRead
	FileWrite
	// Idled sets Bytes to the ticks that the thread has just spent asleep or without a core, after a poll that
	// found nothing. Polled sets nothing: it lies in a call that stands for a loop of polls. See package polling.
	Idled
	Polled
	// Missed sets nothing. From then until its next poll, the thread only makes polls that the trace leaves out.
	Missed
	// These four set Comm to a window, and only come from a reader that was asked for them: see WithWindows.
	// WindowSync sets Peer. There is one for each rank in the group of a call that opens or closes an epoch, whose Region.Window says which.
	WindowSync
	// WindowLock sets Peer, which is NoRank for all ranks, and Tag to Exclusive or 0. WindowUnlock sets Peer likewise.
	WindowLock
	WindowUnlock
	// WindowTransfer sets Peer, Bytes to what goes to it and Received to what comes back.
	WindowTransfer
	// These are for ranks with Queues. Launch sets Request to a number from 1 to 2^62 that no other Launch of its rank has.
	// It follows the Enter of the call that submits work, or stands alone where no call was recorded.
	Launch
	// WorkBegin and WorkEnd enclose each piece of a queue's work, with its regions. WorkBegin sets Request
	// to that of its Launch, which may have several pieces, or to 0 if the trace lacks that.
	WorkBegin
	WorkEnd
	// RecordEvent marks what has been submitted to a stream so far, and StreamWait makes a stream's later work wait for
	// the latest such mark. Both set Request to the event, below 2^62, and Peer to the stream's thread, or NoRank if that is unknown.
	RecordEvent
	StreamWait
	// JoinCommunication sets nothing. It is a StreamWait without names that is taken to make later work wait for communication kernels.
	JoinCommunication
	// Synchronise follows the Enter of a call that blocks until some work is done. It sets Tag to a Cover, and what that needs.
	Synchronise
)

// Collective is a collective operation. Members of one instance must agree on it.
type Collective uint8

// The collective operations.
const (
	// OtherCollective makes a communicator, a window or a file's handle, or is unknown.
	OtherCollective Collective = iota
	Barrier
	Broadcast
	Scatter
	ScatterV
	Gather
	GatherV
	Reduce
	AllGather
	AllGatherV
	AllToAll
	AllReduce
	ReduceScatter
	ReduceScatterBlock
	AllToAllV
	AllToAllW
	Scan
	ExScan
	// StartUp and ShutDown stand for the calls with the traits Init and Finalize. They are in
	// events only where those calls lack the traits, because the run reaches beyond them.
	StartUp
	ShutDown
	// Spawn joins two ranks: its root starts the other, whose first record it is. See Process.Spawned.
	Spawn
	// FreeHandle gives up a communicator, a window or a file.
	FreeHandle
	// NeighbourExchange stands for a call with the trait MeetsNeighbours. It is in no event.
	NeighbourExchange
	// FileAccess is a collective read of Received bytes or write of Bytes. It has no CollectiveBegin, and its
	// CollectiveStart sets all the fields of a CollectiveDone. It comes with FileRead and FileWrite.
	FileAccess
	// Fence is on a window.
	Fence
)

// OnHandle reports whether the operation makes or frees a handle.
func (c Collective) OnHandle() bool { return c == OtherCollective || c == FreeHandle }

// Series tells apart the operations of a communicator that are numbered separately: 1 is for those on handles, and 2 for those on files.
func (c Collective) Series() uint8 {
	switch {
	case c.OnHandle():
		return 1
	case c == FileAccess:
		return 2
	}
	return 0
}

// NeighbourTag is the tag of the messages that make up a neighbourhood collective. No program's tag has the top bit.
// A partitioned transfer's has, so this one lies far from the small and the round numbers that programs use.
const NeighbourTag = 0xe9b1_7a35
