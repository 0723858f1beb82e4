package replay

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"
	"unsafe"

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

// fields is a place in a packed step, with the widths of the fields from there on, or while packing, of those so far.
// It uses a pointer and is called field by field, as bounds checks and a loop would triple the time: see BenchmarkSteps.
type fields struct {
	at     unsafe.Pointer
	widths uint64
}

func (f fields) word() []byte { return (*[8]byte)(f.at)[:] }

func (f fields) put(number int, value int64) fields {
	folded := uint64(value<<1 ^ value>>63)
	width := uint64(bits.Len64(folded)+7) / 8
	binary.LittleEndian.PutUint64(f.word(), folded)
	return fields{unsafe.Add(f.at, width), f.widths | width<<(4*number)}
}

var widthMasks = [16]uint64{0, 1<<8 - 1, 1<<16 - 1, 1<<24 - 1, 1<<32 - 1, 1<<40 - 1, 1<<48 - 1, 1<<56 - 1, 1<<64 - 1}

func (f fields) value() int64 {
	folded := binary.LittleEndian.Uint64(f.word()) & widthMasks[f.widths&15]
	return int64(folded>>1) ^ -int64(folded&1)
}

func (f fields) next() fields { return fields{unsafe.Add(f.at, f.widths&15), f.widths >> 4} }

func (c *stepContext) pack(dst []byte, lane trace.Lane, s *step) []byte {
	dst = slices.Grow(dst, headerBytes+8*stepFields+slack)
	header := dst[len(dst) : len(dst)+headerBytes+1]
	f := fields{at: unsafe.Pointer(&header[headerBytes])}
	f = f.put(0, int64(s.Code)).put(1, int64(s.Work)).put(2, int64(s.Communication)).put(3, int64(s.Time-c.time-s.Work-s.Communication))
	f = f.put(4, int64(s.Lane-lane)).put(5, s.Number-c.number).put(6, int64(s.Flight))
	if int64(s.Pulls[0]|s.Pulls[1]|s.Offset)|s.Cuts != 0 {
		f = f.put(7, int64(s.Pulls[0])).put(8, int64(s.Pulls[1])).put(9, int64(s.Offset)).put(10, s.Cuts)
	}
	c.time, c.number = s.Time, s.Number
	header[0] = byte(uintptr(f.at) - uintptr(unsafe.Pointer(&header[0])))
	binary.LittleEndian.PutUint32(header[1:], uint32(f.widths))
	binary.LittleEndian.PutUint16(header[5:], uint16(f.widths>>32))
	return dst[:len(dst)+int(header[0])]
}

// unpack reads the step at the start of packed, which must have room for slack after it. It leaves the context as it is.
func (c *stepContext) unpack(packed []byte, lane trace.Lane, s *step) {
	packed = packed[:int(packed[0])+slack]
	f := fields{unsafe.Pointer(&packed[headerBytes]), binary.LittleEndian.Uint64(packed) << 8 >> 16}
	// The widths must add up to the length, or a damaged step would be read beyond it. This sums them by bytes.
	const lowHalves, eachByte = 0x0f0f0f0f0f0f0f0f, 0x0101010101010101
	if headerBytes+(f.widths&lowHalves+f.widths>>4&lowHalves)*eachByte>>56 != uint64(packed[0]) {
		table.Check(errDamaged)
	}
	s.Code, f = code(f.value()), f.next()
	s.Work, f = trace.Ticks(f.value()), f.next()
	s.Communication, f = trace.Ticks(f.value()), f.next()
	s.Time, f = c.time+s.Work+s.Communication+trace.Ticks(f.value()), f.next()
	s.Lane, f = lane+trace.Lane(f.value()), f.next()
	s.Number, f = c.number+f.value(), f.next()
	if s.Flight, f = trace.Ticks(f.value()), f.next(); f.widths == 0 {
		s.Pulls, s.Offset, s.Cuts = [pullsPerStep]trace.Ticks{}, 0, 0
		return
	}
	s.Pulls[0], f = trace.Ticks(f.value()), f.next()
	s.Pulls[1], f = trace.Ticks(f.value()), f.next()
	s.Offset, s.Cuts = trace.Ticks(f.value()), f.next().value()
}

var errDamaged = errors.New("a replay's program in scratch is damaged")

// programSize is the length in bytes of a lane's program. Those of a part lie one after another.
type programSize struct {
	Lane  trace.Lane
	Bytes int64
}

// stepWriter writes one lane's program after another. It holds steps back, so that it can ask for a remote node well before the lane needs it.
type stepWriter struct {
	shard   *analysis.Shard
	address table.Address
	sizes   *table.Writer[programSize]
	lane    trace.Lane
	// held is a ring, with count steps from first on. The last is still being filled.
	held                    []step
	first, count, lookAhead int
	context                 stepContext
	packed                  []byte
	// written is how much of the lane's program comes before packed, which may still hold earlier ones.
	written int64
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
	address := table.Address{Shard: s.Index, To: int64(s.Index), From: int64(s.Index)}
	if s.OnePart {
		address.To = 0
	}
	return &stepWriter{shard: s, address: address, sizes: programSizes.Writer(s.Out, address), lane: trace.NoLane, held: make([]step, 2*fewestAhead)}
}

func (w *stepWriter) start(lane trace.Lane) {
	for w.announce(); w.count > 0; {
		w.writeFirst()
	}
	if w.lane != trace.NoLane {
		*w.sizes.Add() = programSize{w.lane, w.written + int64(len(w.packed))}
	}
	w.lane, w.context, w.first, w.written = lane, stepContext{}, 0, -int64(len(w.packed))
}

func (w *stepWriter) close() {
	w.start(trace.NoLane)
	table.WriteBytes(w.shard.Out, programs, w.address, w.packed)
}

func (w *stepWriter) at(i int) *step { return &w.held[(w.first+i)&(len(w.held)-1)] }

// add returns a step of arbitrary content, for the caller to fill before the next call.
func (w *stepWriter) add() *step {
	switch {
	case w.count > 0 && w.shard.OnePart:
		w.write(&w.held[0])
		return &w.held[0]
	case w.count == 0 && len(w.held) < w.lookAhead:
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
	if s.Lane == w.lane || w.shard.PartOf(s.Lane) == int(w.address.To) {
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
