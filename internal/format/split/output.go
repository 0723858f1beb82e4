package split

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"longpole/internal/table"
	"longpole/internal/trace"
)

// A split trace is blocks of events, of all streams mixed, and then this index.
type index struct {
	// Defs lacks Processes and Groups, which in each of many parts would take space for every rank of the run.
	// In their place are the number of Ranks, those Held, and each group's Members as packMembers gives them.
	Defs    trace.Definitions
	Ranks   int
	Held    []heldRank
	Members []string
	Records int64
	// Earliest is the first event's time, or MaxTicks.
	Earliest  trace.Ticks
	Origin    int64
	HasOrigin bool
	Base      int64
	LostBase  bool
	Notes     []noteBlock
	// Regions is sorted by key. IDs takes the id in a block, which depends on who came first, to a position in it.
	Regions []trace.Region
	IDs     []trace.RegionID
	Blocks  []block
}

type heldRank struct {
	Rank    trace.Rank
	Process trace.Process
}

// block locates some events. The index has them by stream, and each stream's in order.
type block struct {
	Stream         Stream
	Offset, Length int64
}

const (
	blockEvents = 4096
	maxRegions  = 1 << 22
)

// eventRow is a trace.Event as a row. What an event does not set repeats the row before, which takes less space.
type eventRow struct {
	time trace.Ticks
	// kind has the collective in its second byte, above that the counter, and may have the bit noted.
	kind, region, peer, comm, tag, bytes, received, request int64
}

type output struct {
	mutex   sync.Mutex
	to      io.Writer
	written int64
	regions map[trace.RegionKey]trace.RegionID
	index
}

// Region returns the id of a region, for events. Of several sources for one name, the lowest line stays.
func (j *Job) Region(region trace.Region) trace.RegionID {
	o := &j.output
	o.mutex.Lock()
	defer o.mutex.Unlock()
	id, known := o.regions[region.Key()]
	if !known {
		if len(o.Regions) == maxRegions {
			table.Check(fmt.Errorf("%s has more than %d functions, which is the limit", j.Path, maxRegions))
		}
		id = trace.RegionID(len(o.Regions))
		o.regions[region.Key()], o.Regions = id, append(o.Regions, region)
	}
	kept := &o.Regions[id]
	kept.Traits, kept.Paradigm = kept.Traits|region.Traits, max(kept.Paradigm, region.Paradigm)
	kept.Construct, kept.Sampled = max(kept.Construct, region.Construct), kept.Sampled && region.Sampled
	if region.File != "" && (kept.File == "" || cmp.Or(region.Line-kept.Line, strings.Compare(region.File, kept.File)) < 0) {
		kept.File, kept.Line = region.File, region.Line
	}
	return id
}

func (o *output) write(stream Stream, first trace.Ticks, encoded []byte) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.Earliest = min(o.Earliest, first)
	_, err := o.to.Write(encoded)
	table.Check(err)
	o.Blocks = append(o.Blocks, block{stream, o.written, int64(len(encoded))})
	o.written += int64(len(encoded))
}

func (o *output) finish(defs *trace.Definitions, records int64) (offset, length int64, err error) {
	o.Defs, o.Records, o.IDs = *defs, records, make([]trace.RegionID, len(o.Regions))
	o.Ranks, o.Defs.Processes, o.Defs.Groups = len(defs.Processes), nil, nil
	for rank, process := range defs.Processes {
		if process.Threads > 0 {
			o.Held = append(o.Held, heldRank{trace.Rank(rank), process})
		}
	}
	for _, group := range defs.Groups {
		o.Members = append(o.Members, packMembers(group.Members))
	}
	slices.SortStableFunc(o.Notes, func(a, b noteBlock) int { return cmp.Compare(a.Stream, b.Stream) })
	slices.SortFunc(o.Regions, func(a, b trace.Region) int { return a.Key().Compare(b.Key()) })
	for position, region := range o.Regions {
		o.IDs[o.regions[region.Key()]] = trace.RegionID(position)
	}
	slices.SortStableFunc(o.Blocks, func(a, b block) int { return cmp.Compare(a.Stream, b.Stream) })
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(&o.index); err != nil {
		return 0, 0, err
	}
	length, err = encoded.WriteTo(o.to)
	return o.written, length, err
}

// A Writer writes one stream after another, on a goroutine that has a workspace.
type Writer struct {
	// Retime, if set, changes every time. It must keep their order.
	Retime func(trace.Ticks) trace.Ticks

	output  *output
	stream  Stream
	last    eventRow
	rows    []eventRow
	encoded []byte
	// held has the samples that no event has passed yet.
	held  []sample
	notes notebook
}

// NewWriter returns a writer to the job's output.
func (j *Job) NewWriter() *Writer {
	return &Writer{output: &j.output, notes: notebook{room: roomForNotes(j.Ranks)}}
}

// Start ends the current stream and begins another.
func (w *Writer) Start(stream Stream) {
	w.Finish()
	w.stream, w.last = stream, eventRow{time: -trace.MaxTicks}
}

// Finish ends the current stream.
func (w *Writer) Finish() {
	w.release(trace.MaxTicks)
	w.flush()
	w.flushNotes()
}

func (w *Writer) flush() {
	if len(w.rows) > 0 {
		w.encoded = table.Encode(w.encoded[:0], w.rows)
		w.output.write(w.stream, w.rows[0].time, w.encoded)
		w.rows = w.rows[:0]
	}
}

// Enter writes the event of that kind.
func (w *Writer) Enter(at trace.Ticks, region trace.RegionID) {
	w.last.region = int64(region)
	w.add(at, int64(trace.Enter))
}

// Leave writes the event of that kind.
func (w *Writer) Leave(at trace.Ticks, region trace.RegionID) {
	w.last.region = int64(region)
	w.add(at, int64(trace.Leave))
}

// Write writes an event of any other kind.
func (w *Writer) Write(e *trace.Event) { w.write(e, 0) }

func (w *Writer) write(e *trace.Event, flags int64) {
	r := &w.last
	r.peer, r.comm, r.tag, r.bytes, r.received, r.request = int64(e.Peer), int64(e.Comm), int64(e.Tag), e.Bytes, e.Received, int64(e.Request)
	w.add(e.Time, int64(e.Kind)|int64(e.Collective)<<8|int64(uint32(e.Counter))<<16|flags)
}

// add raises a time that is below the one before.
func (w *Writer) add(at trace.Ticks, kind int64) {
	if w.Retime != nil {
		at = w.Retime(at)
	}
	if len(w.held) > 0 {
		w.release(at)
	}
	w.last.time, w.last.kind = max(at, w.last.time), kind
	w.append(w.last)
}

func (w *Writer) append(row eventRow) {
	if w.rows = append(w.rows, row); len(w.rows) == blockEvents {
		w.flush()
	}
}
