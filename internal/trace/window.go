package trace

// WindowCall is the part that a call plays in one-sided communication. A window is a communicator of its own.
type WindowCall uint8

// The calls on a window.
const (
	NoWindowCall WindowCall = iota
	WindowFence
	// A target exposes its window to some origins from WindowPost to WindowWait, and each of those may reach it from WindowStart to WindowComplete.
	WindowPost
	WindowWait
	WindowStart
	WindowComplete
	// WindowFlush completes transfers. No record says which.
	WindowFlush
)

// Exclusive is the Tag of a WindowLock that admits no other.
const Exclusive = 1

// OfWindows reports whether only a reader that WithWindows has asked yields the kind. The same holds for a Fence.
func (k Kind) OfWindows() bool { return k >= WindowSync && k <= WindowTransfer }

// A WindowReader is a Reader whose format records one-sided communication.
type WindowReader interface {
	// YieldWindows makes the streams that are opened from now on yield that too.
	YieldWindows()
}

// WithWindows asks a reader for the events of one-sided communication, if it has any, and returns it.
func WithWindows(r Reader) Reader {
	if w, ok := r.(WindowReader); ok {
		w.YieldWindows()
	}
	return r
}

func (r *shiftedReader) YieldWindows() { WithWindows(r.Reader) }
