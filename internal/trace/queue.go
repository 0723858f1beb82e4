package trace

// Queue is a lane that runs, in order, the work that other lanes of its rank submit: a GPU's
// stream, or a thread such as PyTorch's for the backward pass. Between two pieces of work it is idle.
type Queue struct {
	// Name is for people, as in "GPU 0 stream 7".
	Name string
	// Device tells the rank's GPUs apart. It is OnHost for a thread.
	Device int
	Order  StreamOrder
}

// OnHost is the Device of a queue that is no GPU's.
const OnHost = -1

// StreamOrder says whether a stream keeps order with others of its GPU unasked.
type StreamOrder uint8

// The orders.
const (
	// Independent is also for a stream of which the trace does not say.
	Independent StreamOrder = iota
	// DefaultStream keeps order with every BlockingStream, and each of those with it.
	DefaultStream
	BlockingStream
)

// Cover is the Tag of a Synchronise event: which work the call waits for.
type Cover = uint32

// The covers.
const (
	// CoversUnnamed is a stream or an event that the trace does not name.
	CoversUnnamed Cover = iota
	// CoversDevice is all streams, and CoversStream the one whose thread is Peer.
	CoversDevice
	CoversStream
	// CoversEvent is what came before the latest RecordEvent with the same Request.
	CoversEvent
	// CoversLaunch is the work of the Launch with the same Request, such as a blocking copy's own.
	CoversLaunch
)

// FirstQueue is the thread of Queues[0].
func (p *Process) FirstQueue() int { return p.Threads - len(p.Queues) }

// Queue describes a thread, or is nil if that is none.
func (p *Process) Queue(thread int) *Queue {
	if thread < p.FirstQueue() || thread >= p.Threads {
		return nil
	}
	return &p.Queues[thread-p.FirstQueue()]
}

// HasGPUs reports whether any rank has a stream.
func (d *Definitions) HasGPUs() bool {
	for i := range d.Processes {
		for _, queue := range d.Processes[i].Queues {
			if queue.Device != OnHost {
				return true
			}
		}
	}
	return false
}

// Classic is a trace as the classic analysis defines it, which only counts the records of an OTF2 archive's GPUs.
func Classic(tr Trace) Trace {
	if archive, ok := tr.(interface{ WithoutStreams() Trace }); ok {
		return archive.WithoutStreams()
	}
	return tr
}

// Span is the time from one instant to another.
type Span struct{ From, To Ticks }

// Recorded is a rank's Process.Recorded, on the trace's clocks.
func Recorded(tr Trace, rank Rank) Span {
	span := tr.Definitions().Processes[rank].Recorded
	if shifted, ok := tr.(*shiftedTrace); ok && span != (Span{}) {
		span = Span{shifted.byRank[rank].Apply(span.From), shifted.byRank[rank].Apply(span.To)}
	}
	return span
}

// RunStart is when the run of an Excerpt starts: once every rank is recording.
func RunStart(tr Trace) (start Ticks) {
	start = -MaxTicks
	for rank := range tr.Definitions().Processes {
		if span := Recorded(tr, Rank(rank)); span != (Span{}) {
			start = max(start, span.From)
		}
	}
	return start
}
