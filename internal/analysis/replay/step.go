package replay

import (
	"encoding/binary"
	"math/bits"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// step is an instruction of a lane's program. First the clock advances by Work and Communication.
type step struct {
	Code                code
	Work, Communication trace.Ticks
	// Pulls are added as well, times their strength, each to the variants of a scenario that Code names.
	Pulls [pullsPerStep]trace.Ticks
	// Time is when this happened in the measured run.
	Time trace.Ticks
	// Lane and Number name a node, which contributors publish and readers depend on.
	Lane   trace.Lane
	Number int64
	// Flight is time that an ideal network saves, and Offset any other that is added.
	Flight, Offset trace.Ticks
	// Cuts has a bit for each scenario that ignores a dependency, and above those one for each that ignores its Flight.
	Cuts int64
}

func (s *step) node() analysis.RecordKey { return analysis.KeyOf(s.Lane, s.Number) }

// code is an opcode, with two flags, the scenario of each pull and then a count above it.
type code int64

const (
	// publish contributes the clock plus Offset to a node that needs count contributions.
	publish code = iota
	// feed makes the node published next contribute to this one, once it is complete.
	feed
	// depend waits for a node that has count readers, and for Flight and Offset after it. With a count of 0 it is none of them.
	depend
	// peek waits for a node's first contribution, and is no reader.
	peek
	// discard is a reader that does not wait, as the node was complete only after the call had returned.
	discard
	// pass does nothing more.
	pass
	// delay adds Offset to all variants.
	delay
	// finish ends the rank's run at the clock plus Offset.
	finish

	// remote marks a node of another shard. A step with asks does nothing but tell that shard of one to come.
	remote code = 1 << 3
	asks   code = 1 << 4

	opcodeBits, scenarioBits = 5, 5
	pullsPerStep             = 2
	countShift               = opcodeBits + pullsPerStep*scenarioBits
)

func (c code) opcode() code { return c & (remote - 1) }
func (c code) count() int64 { return int64(c >> countShift) }
func (c code) scenario(pull int) int {
	return int(c>>(opcodeBits+pull*scenarioBits)) & (MaxScenarios - 1)
}
func (c code) with(count int64) code { return c | code(count)<<countShift }

// A step is packed on its own, so that a million lanes need no decoded block each: its length in a byte, four bits for
// the width of each field, and the fields. Time, Lane and Number are differences from a stepContext.
const (
	stepFields  = 11
	headerBytes = 1 + (stepFields+1)/2
	// slack lets each field be moved as a whole word.
	slack = 8
)

// stepContext is what the last step of a lane had.
type stepContext struct {
	time   trace.Ticks
	number int64
}

func (c *stepContext) pack(dst []byte, lane trace.Lane, s *step) []byte {
	fields := [stepFields]int64{
		int64(s.Code), int64(s.Work), int64(s.Communication), int64(s.Pulls[0]), int64(s.Pulls[1]), int64(s.Time - c.time - s.Work - s.Communication),
		int64(s.Lane - lane), s.Number - c.number, int64(s.Flight), int64(s.Offset), s.Cuts,
	}
	c.time, c.number = s.Time, s.Number
	var space [headerBytes + 8*stepFields + slack]byte
	var widths uint64
	at := headerBytes
	for i, field := range &fields {
		folded := uint64(field<<1 ^ field>>63)
		width := (bits.Len64(folded) + 7) / 8
		binary.LittleEndian.PutUint64(space[at:], folded)
		widths, at = widths|uint64(width)<<(4*i), at+width
	}
	space[0] = byte(at)
	binary.LittleEndian.PutUint32(space[1:], uint32(widths))
	binary.LittleEndian.PutUint16(space[5:], uint16(widths>>32))
	return append(dst, space[:at]...)
}

var widthMasks = [16]uint64{0, 1<<8 - 1, 1<<16 - 1, 1<<24 - 1, 1<<32 - 1, 1<<40 - 1, 1<<48 - 1, 1<<56 - 1, 1<<64 - 1}

// unpack reads the step at the start of packed, which must have room for slack after it. It leaves the context as it is.
func (c *stepContext) unpack(packed []byte, lane trace.Lane, s *step) {
	packed = packed[:cap(packed)]
	widths, at := binary.LittleEndian.Uint64(packed)>>8, uint64(headerBytes)
	var f [stepFields]int64
	for i := range f {
		folded := binary.LittleEndian.Uint64(packed[at:at+8]) & widthMasks[widths&15]
		f[i], at, widths = int64(folded>>1)^-int64(folded&1), at+widths&15, widths>>4
	}
	s.Code, s.Work, s.Communication, s.Pulls[0], s.Pulls[1] = code(f[0]), trace.Ticks(f[1]), trace.Ticks(f[2]), trace.Ticks(f[3]), trace.Ticks(f[4])
	s.Time, s.Lane, s.Number = c.time+trace.Ticks(f[1]+f[2]+f[5]), lane+trace.Lane(f[6]), c.number+f[7]
	s.Flight, s.Offset, s.Cuts = trace.Ticks(f[8]), trace.Ticks(f[9]), f[10]
}

// programEnd says where a lane's program ends among those of its shard. The next begins there.
type programEnd struct {
	Lane trace.Lane
	End  int64
}

// stepWriter writes one lane's program after another. It holds steps back, so that it can ask for a remote node well before the lane needs it.
type stepWriter struct {
	shard   *analysis.Shard
	address table.Address
	ends    *table.Writer[programEnd]
	lane    trace.Lane
	// held is a ring, with count steps from first on. The last is still being filled.
	held                    []step
	first, count, lookAhead int
	context                 stepContext
	packed                  []byte
	written                 int64
}

const fewestAhead, mostAhead = 16, 1 << 13

// lookAhead is how many steps early a rank with so many operations asks. One that is far busier than most, such as
// a master, would otherwise stand still for a round trip at each message. Others would only hold more nodes.
func lookAhead(s *analysis.Shard, e *Experiment, operations int64) int {
	const eventsPerOperation = 3
	usual := 1 + e.Events/eventsPerOperation/int64(len(s.ShardOf))
	return int(min(max(fewestAhead*operations/usual, fewestAhead), mostAhead))
}

func newStepWriter(s *analysis.Shard) *stepWriter {
	address := table.Address{Shard: s.Index, To: int64(s.Index)}
	return &stepWriter{shard: s, address: address, ends: programEnds.Writer(s.Out, address), lane: trace.NoLane, held: make([]step, 2*fewestAhead)}
}

func (w *stepWriter) start(lane trace.Lane) {
	for w.announce(); w.count > 0; {
		w.writeFirst()
	}
	if w.lane != trace.NoLane {
		*w.ends.Add() = programEnd{w.lane, w.written + int64(len(w.packed))}
	}
	w.lane, w.context, w.first = lane, stepContext{}, 0
}

func (w *stepWriter) close() {
	w.start(trace.NoLane)
	table.WriteBytes(w.shard.Out, programs, w.address, w.packed)
}

func (w *stepWriter) at(i int) *step { return &w.held[(w.first+i)&(len(w.held)-1)] }

// add returns a step of arbitrary content, for the caller to fill before the next call.
func (w *stepWriter) add() *step {
	if w.count == 0 && len(w.held) < w.lookAhead {
		w.held = make([]step, mostAhead)
	}
	if w.announce(); w.count >= w.lookAhead {
		w.writeFirst()
	}
	w.count++
	return w.at(w.count - 1)
}

// announce looks at the step that has just been filled.
func (w *stepWriter) announce() {
	if w.count == 0 {
		return
	}
	s := w.at(w.count - 1)
	if s.Lane == w.lane || w.shard.Home(s.Lane) == w.shard.Index {
		return
	}
	s.Code |= remote
	if op := s.Code.opcode(); op == depend || op == peek || op == discard {
		w.write(&step{Code: (op | remote | asks).with(s.Code.count()), Time: w.context.time, Lane: s.Lane, Number: s.Number})
	}
}

func (w *stepWriter) writeFirst() {
	w.write(w.at(0))
	w.first, w.count = w.first+1, w.count-1
}

func (w *stepWriter) write(s *step) {
	const blockBytes = 32 << 10
	if w.packed = w.context.pack(w.packed, w.lane, s); len(w.packed) >= blockBytes {
		table.WriteBytes(w.shard.Out, programs, w.address, w.packed)
		w.written, w.packed = w.written+int64(len(w.packed)), w.packed[:0]
	}
}
