package otf2

import (
	"errors"
	"fmt"
	"io"

	"longpole/internal/text"
	"longpole/internal/trace"
)

// reader is the trace.Reader of an archive. Two decoders share its state: step
// handles any one record, and run handles long stretches of the common ones.
type reader struct {
	archive *archive
	file    chunkFile
	fields  cursor
	locals  locals
	// These serve an archive in containers.
	eventTask, definitionTask taskReader

	regionCache [regionCacheSize]cachedRegion
	commCache   [commCacheSize]cachedComm
	// lastProgram spares the ranks of one program a lookup by name each.
	lastProgram cachedRegion

	yieldsTeams   bool
	yieldsWindows bool
	yieldsSamples bool
	yieldsFiles   bool
	values        []metricValue

	stream
}

// stream is the part of a reader that starts afresh with each location.
type stream struct {
	rank trace.Rank
	// countOnly is set if the records yield no events.
	countOnly bool
	// sampled is set if Metric records yield events, even so. Those from nextSample on are still due.
	sampled    bool
	samples    []trace.Event
	nextSample int
	// teamed is set if the records of teams and locks yield events.
	teamed bool
	// namesObjects is set if attributes do too.
	namesObjects bool
	// timed is set once there has been a timestamp.
	timed    bool
	now      trace.Ticks
	interval interval
	program  trace.RegionID
	flush    flush
	matches  matches
	openIO   map[ioKey]trace.Event
	records  int64
	// unknown counts the records of types beyond OTF2 3.2, and unknownKind is the last such type.
	unknown     int64
	unknownKind byte
	damage      *fault
	// failure is the error that ended the stream, if it was not the file's fault.
	failure error
}

// A flush waits until the records at its start time have been passed on.
type flush struct {
	pending     bool
	start, stop trace.Ticks
}

func (r *reader) Open(rank trace.Rank, index int) error {
	r.file.close()
	a := r.archive
	r.stream = stream{rank: rank, now: -trace.MaxTicks, program: a.regions.unknown}
	if rank < 0 || int(rank) >= len(a.layout.processes) || index < 0 || index >= len(a.layout.streams(rank)) {
		return fmt.Errorf("%s has no stream %d of rank %d", a.definitions.Path, index, rank)
	}
	location := a.layout.streams(rank)[index]
	r.countOnly = index >= a.layout.processes[rank].Threads
	r.sampled, r.teamed = r.yieldsSamples, r.yieldsTeams && a.layout.processes[rank].Threads > 1
	r.namesObjects = r.teamed && !r.countOnly && len(a.objectAttributes) > 0
	if !r.countOnly || r.sampled {
		if err := r.readLocals(location); err != nil {
			r.doWithoutLocals(location, err)
		}
	}
	if r.failure == nil {
		if err := r.openEvents(location); err != nil {
			r.finish(err)
		}
	}
	r.eventTask.close()
	return r.failure
}

func (r *reader) openEvents(location uint64) error {
	return r.openLocation(location, ".evt", r.archive.anchor.eventChunk)
}

// openLocation starts on the events or the definitions of one of r.rank's locations.
func (r *reader) openLocation(location uint64, extension string, chunkSize int64) error {
	hasEvents := extension == ".evt"
	if r.archive.containers == nil {
		return r.file.open(r.archive.locationFile(location, extension), chunkSize, hasEvents)
	}
	file, name, err := r.openInContainer(location, extension)
	r.file.reset(name, chunkSize, hasEvents)
	return r.file.start(file, err)
}

func (r *reader) readLocals(location uint64) error {
	wasMapped := len(r.locals.mappings[mapRegion]) > 0
	r.locals.reset()
	err := r.openLocation(location, ".def", r.archive.anchor.definitionChunk)
	if err == nil {
		err = r.locals.read(&r.file, &r.fields)
	}
	r.file.close()
	if wasMapped || len(r.locals.mappings[mapRegion]) > 0 {
		clear(r.regionCache[:])
	}
	clear(r.commCache[:])
	return err
}

var errNoTime = errors.New("the file does not start with a usable timestamp")

// firstTime returns the first corrected timestamp of the location whose locals were just read.
func (r *reader) firstTime(location uint64) (uint64, error) {
	if err := r.openEvents(location); err != nil {
		return 0, err
	}
	kind, err := r.file.next(&r.fields)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	raw := r.fields.u64()
	in := r.locals.interval(raw)
	if corrected, ok := in.correct(raw); ok && kind == recordTimestamp {
		return corrected, nil
	}
	return 0, errNoTime
}

func (r *reader) Read(batch []trace.Event) (int, error) {
	// One step yields up to three events: both ends of a flush, and the record after it.
	const room = 3
	if len(batch) < room {
		return 0, io.ErrShortBuffer
	}
	n := 0
	for r.file.isOpen && len(batch)-n >= room {
		if r.nextSample < len(r.samples) {
			n += r.takeSamples(batch[n:])
			continue
		}
		if r.timed && !r.file.bigEndian && !r.flush.pending && !r.countOnly {
			if n += r.run(batch[n:]); len(batch)-n < room {
				break
			}
		}
		added, err := r.step(batch[n:])
		n += added
		if err != nil {
			r.finish(err)
			n += r.endFlush(batch[n:], trace.MaxTicks)
		}
	}
	if r.failure != nil {
		return 0, r.failure
	}
	return n, nil
}

// finish ends the stream.
func (r *reader) finish(err error) {
	r.file.close()
	r.records = int64(r.file.events)
	switch f := asFault(err); {
	case errors.Is(err, io.EOF):
	case f == nil:
		r.failure = err
	case r.damage != nil:
		r.damage = f.with("also, " + r.damage.Message)
	case r.records > 0:
		r.damage = f.with(fmt.Sprintf("its first %d events were read", r.records))
	default:
		r.damage = f
	}
	if r.unknown > 0 {
		r.note(newFault(unknownRecords, fmt.Sprintf("%s has %s of a type that OTF2 3.2 lacks, such as %d; what they record is not analysed",
			r.file.path, text.Plural(r.unknown, "record"), r.unknownKind)))
	}
}

// note keeps the first damage that does not end the stream.
func (r *reader) note(f *fault) {
	if r.damage == nil {
		r.damage = f
	}
}

func (r *reader) Tally() trace.Tally {
	tally := trace.Tally{Records: r.records}
	if r.damage != nil {
		tally.Damage = &r.damage.Damage
	}
	return tally
}

func (r *reader) Close() error {
	r.release()
	return nil
}

func (r *reader) release() {
	r.file.close()
	r.eventTask.close()
}
