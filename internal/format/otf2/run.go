package otf2

import (
	"encoding/binary"
	"math"

	"longpole/internal/trace"
)

// A window is indexed by 16-bit positions, which need no bounds checks.
type window [windowSize + windowSlack]byte

func (w *window) byteAt(p int) byte { return w[uint16(p)] }

func (w *window) wordAt(p int) uint64 {
	i := int(uint16(p))
	return binary.LittleEndian.Uint64(w[i : i+8 : i+8])
}

// A sizeCode says how to decode a compressed integer without a branch.
type sizeCode struct {
	mask, ones uint64
	// length is beyond any window for a size byte that is not allowed.
	length int
	_      int // Makes the size a power of two.
}

type sizeCodes [256]sizeCode

var codes32, codes64 = newSizeCodes(4), newSizeCodes(8)

func newSizeCodes(width int) (codes sizeCodes) {
	for size := range codes {
		codes[size].length = 2 * windowSize
		if size <= width {
			codes[size] = sizeCode{mask: 1<<(8*size) - 1, length: 1 + size}
		}
	}
	codes[allOnes] = sizeCode{ones: math.MaxUint64 >> (64 - 8*width), length: 1}
	return codes
}

// at returns the compressed integer at p, and the position after it.
func (codes *sizeCodes) at(w *window, p int) (uint64, int) {
	code := &codes[w[uint16(p)]]
	return binary.LittleEndian.Uint64(w[int(uint16(p))+1:])&code.mask | code.ones, p + code.length
}

// longestBare is the size of a timestamp and an event without a length.
const longestBare = 9 + 10

// run decodes little-endian records straight from the window, and returns how
// many events it wrote. It stops before anything rare, uncached or suspect and
// leaves that to step, so it has no errors, and it must agree with step on the rest.
//
// It is one function without calls because its speed comes from keeping its state in registers.
func (r *reader) run(out []trace.Event) int {
	w := (*window)(r.file.buf)
	p, last := r.file.pos, min(r.file.end, windowSize)-longestBare
	n, now := 0, r.now
records:
	for p <= last && uint(n) < uint(len(out)) {
		kind := w.byteAt(p)
		if kind == recordTimestamp {
			raw := w.wordAt(p + 1)
			corrected, ok := r.interval.correct(raw)
			t := trace.Ticks(corrected - r.archive.origin)
			if !ok || raw > r.interval.until || t < now || t > trace.MaxTicks {
				break
			}
			now, p = t, p+9
			kind = w.byteAt(p)
		}
		e := &out[n]
		e.Time, e.Kind = now, eventKinds[kind]
		size := int(w.byteAt(p + 1))
		next := p + 2 + size

		if kind&^1 == eventEnter { // or eventLeave
			local := w.wordAt(p+2) & codes32[size].mask
			entry := &r.regionCache[local%regionCacheSize]
			if size > 4 || uint64(entry.key) != local+1 {
				break
			}
			e.Region, p = entry.id, next
			n++
			continue
		}
		if size == longLength || next > last+longestBare {
			break
		}
		switch kind {
		case eventSend, eventRecv, eventIsend, eventIrecv:
			peer, q := codes32.at(w, p+2)
			local, q := codes32.at(w, q)
			comm := &r.commCache[local%commCacheSize]
			if comm.key != local+1 {
				break records
			}
			e.Peer, e.Comm = comm.peer(peer), comm.id
			tag, q := codes32.at(w, q)
			bytes, q := codes64.at(w, q)
			e.Tag, e.Bytes = uint32(tag), byteCount(bytes)
			if kind&1 != 0 { // eventIsend or eventIrecv
				e.Request, q = codes64.at(w, q)
			}
			if q > next {
				break records
			}
		case eventIsendComplete, eventIrecvRequest:
			if size > 8 {
				break records
			}
			e.Request = w.wordAt(p+2) & codes64[size].mask
		case eventCollectiveBegin:
		case eventCollectiveEnd:
			local, q := codes32.at(w, p+3)
			comm := &r.commCache[local%commCacheSize]
			root, q := codes32.at(w, q)
			e.Collective, e.Comm, e.Peer = collectives[w.byteAt(p+2)], comm.id, comm.peer(root)
			sent, q := codes64.at(w, q)
			received, q := codes64.at(w, q)
			e.Bytes, e.Received = byteCount(sent), byteCount(received)
			if q > next || comm.key != local+1 {
				break records
			}
		case recordAttributes:
			if r.namesObjects {
				break records
			}
			p = next
			continue
		case eventRequestCancelled, eventContextEnter, eventContextLeave,
			eventProgramBegin, eventProgramEnd, eventCollectiveRequest, eventCollectiveDone:
			break records
		default:
			if kind <= eventMeasurement || kind >= eventProbe || size > 8 && lacksLength(kind) || kind == eventMetric && r.sampled || r.isTeamEvent(kind) || r.isFileEvent(kind) || r.isWindowEvent(kind) {
				break records
			}
			r.file.events++
			p = next
			continue
		}
		p = next
		n++
	}
	r.file.pos, r.now = p, now
	r.file.events += uint64(n)
	return n
}
