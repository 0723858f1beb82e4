package symbols

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"sort"
)

// frameTable reads the unwind tables, which stripping leaves: .eh_frame, through its sorted index .eh_frame_hdr.
type frameTable struct {
	order binary.ByteOrder
	// index has a pair of offsets from indexBase for each function: to its code, and to its entry in frames.
	index, frames         []byte
	indexBase, framesBase uint64
}

func readFrameTable(image *elf.File) *frameTable {
	// Linkers write one form of the head: version 1, and the encodings of a pointer, a count and the pairs.
	const head, form = 12, "\x01\x1b\x03\x3b"
	index, frames := sectionData(image, ".eh_frame_hdr"), sectionData(image, ".eh_frame")
	if len(index) < head || string(index[:len(form)]) != form || frames == nil {
		return &frameTable{}
	}
	return &frameTable{image.ByteOrder, index[head:], frames, image.Section(".eh_frame_hdr").Addr, image.Section(".eh_frame").Addr}
}

// frameEntry is a function's extent, with the instructions that say where its frame lies.
type frameEntry struct {
	start, end         uint64
	codeUnit, dataUnit int64
	initial, own       []byte
}

func (t *frameTable) find(address uint64) (e frameEntry, found bool) {
	field := func(i, column int) uint64 { return t.indexBase + uint64(int32(t.order.Uint32(t.index[8*i+4*column:]))) }
	i := sort.Search(len(t.index)/8, func(i int) bool { return field(i, 0) > address }) - 1
	if i < 0 {
		return e, false
	}
	offset := field(i, 1) - t.framesBase
	own := t.record(offset)
	common := t.record(offset + 4 - own.fixed(4))
	common.skip(5) // its id and version
	augmentation, _, _ := bytes.Cut(common.data, []byte{0})
	common.skip(uint64(len(augmentation)) + 1)
	e.codeUnit, e.dataUnit = int64(common.unsigned()), common.signed()
	common.unsigned() // the register of the return address
	width, augmented := uint64(8), bytes.HasPrefix(augmentation, []byte("z"))
	if augmented {
		width = addressWidth(augmentation[1:], &reader{order: t.order, data: common.skip(common.unsigned())})
	}
	own.skip(width)
	e.start = field(i, 0)
	if e.end = e.start + own.fixed(width); augmented {
		own.skip(own.unsigned())
	}
	e.initial, e.own = common.data, own.data
	return e, !own.bad && !common.bad && address < e.end
}

func addressWidth(augmentation []byte, arguments *reader) uint64 {
	widthOf := func(encoding uint64) uint64 { return [8]uint64{8, 0, 2, 4, 8}[encoding&7] }
	for _, letter := range augmentation {
		switch letter {
		case 'R':
			return widthOf(arguments.fixed(1))
		case 'P':
			arguments.skip(widthOf(arguments.fixed(1)))
		case 'L':
			arguments.skip(1)
		}
	}
	return 8
}

// record reads what follows the length at an offset.
func (t *frameTable) record(offset uint64) *reader {
	r := &reader{order: t.order, data: t.frames}
	r.skip(offset)
	r.data = r.skip(r.fixed(4))
	return r
}

// A reader that has run past its end is bad, and yields zeros.
type reader struct {
	order binary.ByteOrder
	data  []byte
	bad   bool
}

func (r *reader) skip(n uint64) (skipped []byte) {
	if n > uint64(len(r.data)) {
		r.data, r.bad = nil, true
		return nil
	}
	skipped, r.data = r.data[:n], r.data[n:]
	return skipped
}

func (r *reader) fixed(width uint64) uint64 {
	switch data := r.skip(width); len(data) {
	case 1:
		return uint64(data[0])
	case 2:
		return uint64(r.order.Uint16(data))
	case 4:
		return uint64(r.order.Uint32(data))
	case 8:
		return r.order.Uint64(data)
	}
	return 0
}

func (r *reader) unsigned() uint64 {
	n, size := binary.Uvarint(r.data)
	r.bad = r.bad || size <= 0
	r.skip(uint64(max(size, 1)))
	return n
}

func (r *reader) signed() int64 {
	before := len(r.data)
	n := r.unsigned()
	unused := max(0, 64-7*(before-len(r.data)))
	return int64(n<<unused) >> unused
}

// Base is what a Frame is measured from.
type Base uint8

// The bases.
const (
	UnknownBase Base = iota
	StackPointer
	FramePointer
	// Outermost is for the function that a thread starts in.
	Outermost
)

// Frame says how to get from a function on x86-64 to its caller.
type Frame struct {
	// The caller's stack pointer is Base plus Offset, with the return address just below.
	Base   Base
	Offset int64
	// SavedFramePointer is where the caller's lies from there, or 0 if it is still in its register.
	SavedFramePointer int64
}

// DWARF's numbers for the registers of x86-64.
const rbp, rsp, returnAddress = 6, 7, 16

// Frame describes the stack while the code at an address runs.
func (f *File) Frame(address uint64) Frame {
	e, found := f.frames().find(address)
	if !found || f.image.Machine != elf.EM_X86_64 {
		return Frame{}
	}
	m := frameMachine{entry: &e, at: e.start, until: address}
	if !m.run(&reader{order: f.image.ByteOrder, data: e.initial}) || !m.run(&reader{order: f.image.ByteOrder, data: e.own}) {
		return Frame{}
	}
	return m.Frame
}

// frameMachine runs call frame instructions (DWARF 5, section 6.4.2), and follows only the registers of a Frame.
type frameMachine struct {
	Frame
	entry      *frameEntry
	at, until  uint64
	remembered []Frame
}

func (m *frameMachine) run(r *reader) bool {
	for len(r.data) > 0 && m.at <= m.until && m.Base != Outermost {
		switch op := r.fixed(1); op >> 6 {
		case 1: // advance_loc
			m.advance(op & 63)
		case 2: // offset
			m.save(op&63, int64(r.unsigned()))
		case 3: // restore
			m.save(op&63, 0)
		default:
			if !m.extended(op, r) {
				return false
			}
		}
	}
	return !r.bad
}

func (m *frameMachine) extended(op uint64, r *reader) (known bool) {
	switch op {
	case 0x00: // nop
	case 0x02, 0x03, 0x04: // advance_loc1, 2 and 4
		m.advance(r.fixed(1 << (op - 2)))
	case 0x05: // offset_extended
		m.save(r.unsigned(), int64(r.unsigned()))
	case 0x11: // offset_extended_sf
		m.save(r.unsigned(), r.signed())
	case 0x06, 0x08: // restore_extended, same_value
		m.save(r.unsigned(), 0)
	case 0x07: // undefined
		if r.unsigned() == returnAddress {
			m.Base = Outermost
		}
	case 0x09: // register
		r.unsigned()
		r.unsigned()
	case 0x0a: // remember_state
		m.remembered = append(m.remembered, m.Frame)
	case 0x0b: // restore_state
		if last := len(m.remembered) - 1; last >= 0 {
			m.Frame, m.remembered = m.remembered[last], m.remembered[:last]
		}
	case 0x0c: // def_cfa
		m.Base, m.Offset = bases[r.unsigned()], int64(r.unsigned())
	case 0x0d: // def_cfa_register
		m.Base = bases[r.unsigned()]
	case 0x0e: // def_cfa_offset
		m.Offset = int64(r.unsigned())
	case 0x0f: // def_cfa_expression
		r.skip(r.unsigned())
		m.Base = UnknownBase
	case 0x10, 0x16: // expression, val_expression
		r.unsigned()
		r.skip(r.unsigned())
	case 0x2e: // GNU_args_size
		r.unsigned()
	default:
		return false
	}
	return true
}

var bases = map[uint64]Base{rsp: StackPointer, rbp: FramePointer}

func (m *frameMachine) advance(units uint64) { m.at += units * uint64(m.entry.codeUnit) }

func (m *frameMachine) save(register uint64, units int64) {
	if register == rbp {
		m.SavedFramePointer = units * m.entry.dataUnit
	}
}
