package journal

import (
	"errors"
	"io"
	"slices"
	"strings"

	"longpole/internal/source/files"
	"longpole/internal/trace"
	"longpole/internal/trace/mpi"
)

// pollBytes is how much of one journal a poll reads, unless a single block is larger.
const pollBytes = 4 << 20

// rankJournal is one rank's file, and what its definitions have said.
type rankJournal struct {
	f      *Follower
	rank   trace.Rank
	path   string
	header header
	// offset is where the next block starts. Unless 0, limit is where reading ends.
	offset, limit int64
	// shift turns the rank's clock into the recording's time.
	shift  int64
	ending Ending

	callNames []string
	modules   []mapping
	// codes has Python's functions by their numbers, and pythonFrames what their lines have resolved to.
	codes        map[uint64]pythonCode
	pythonFrames map[uint64]frame
	comms        map[uint64]commView
	// readings are rank 0's measurements of the other clocks.
	readings map[uint64][]reading
	threads  []*thread
	stalled  trace.Ticks
	// startUp and shutDown are nil if unknown.
	startUp, shutDown *trace.Ticks
	used              []trace.ThreadUsage
	peakMemory        int64
}

// commView is a communicator as one of its members sees it.
type commView struct {
	id    trace.CommID
	peers []trace.Rank
}

// ticks converts a reading of the rank's clock.
func (j *rankJournal) ticks(clock int64) trace.Ticks {
	return min(max(trace.Ticks(clock+j.shift), 0), trace.MaxTicks-1)
}

func (j *rankJournal) complete() trace.Ticks {
	if len(j.threads) == 0 {
		return 0
	}
	complete := trace.MaxTicks
	for _, t := range j.threads {
		complete = min(complete, t.complete())
	}
	return complete
}

// latest is how far the furthest thread has come.
func (j *rankJournal) latest() (latest trace.Ticks) {
	for _, t := range j.threads {
		latest = max(latest, t.now)
	}
	return latest
}

// readBlocks returns bytes from the start of a block on, and whether the file may have more.
func (f *Follower) readBlocks(file files.File, offset int64) (data []byte, more bool, err error) {
	for size := pollBytes; ; {
		f.buffer = slices.Grow(f.buffer[:0], size)[:size]
		n, err := files.ReaderAt{File: file}.ReadAt(f.buffer, offset)
		if err != nil {
			if errors.Is(err, io.EOF) {
				err = nil
			}
			return f.buffer[:n], false, err
		}
		first := int(parseBlock(f.buffer).length)
		if blockSize+first <= size || first > maxBlock {
			return f.buffer, true, nil
		}
		size = blockSize + first
	}
}

// read decodes the whole blocks that are new. The file is opened each time, since
// NFS shows another node's writes only then, and since there may be very many.
func (j *rankJournal) read(upTo trace.Ticks) (more bool, err error) {
	if j.ending != Running || j.complete() >= upTo {
		return false, nil
	}
	file, err := j.f.files.Open(j.path)
	if err != nil {
		return false, err
	}
	defer file.Close() //nolint:errcheck // It was only read.
	data, more, err := j.f.readBlocks(file, j.offset)
	if err != nil {
		return false, err
	}
	if j.limit > 0 && j.offset+int64(len(data)) >= j.limit {
		data, more = data[:j.limit-j.offset], false
	}
	for len(data) >= blockSize && j.ending == Running {
		b := parseBlock(data)
		size := blockSize + int(b.length)
		if size > len(data) && b.length <= maxBlock {
			break
		}
		if b.length > maxBlock || !j.decode(b, &cursor{data: data[blockSize:size]}) {
			j.f.warn("%s is damaged after byte %d, and the rest of it is left out", j.path, j.offset)
			j.end(Broken)
			break
		}
		if data, j.offset = data[size:], j.offset+int64(size); j.complete() >= upTo {
			return false, nil
		}
	}
	if j.ending == Running && j.f.final && !more {
		j.end(Broken)
	}
	return more && j.ending == Running, nil
}

// rewind starts again, with what the threads have learnt of their gaps.
func (j *rankJournal) rewind() {
	if j.ending == Absent {
		return
	}
	*j = rankJournal{f: j.f, rank: j.rank, path: j.path, header: j.header, offset: headerSize, limit: j.limit, shift: j.shift, threads: j.threads, shutDown: j.shutDown}
	for i, old := range j.threads {
		j.threads[i] = newThread(j, i)
		j.threads[i].pools = old.pools
		for _, p := range old.pools {
			p.rewind()
		}
	}
}

var endings = map[uint32]Ending{streamEnded: Finished, streamCapped: Capped, streamFailed: Broken}

func (j *rankJournal) decode(b block, c *cursor) bool {
	switch {
	case b.stream < maxThreads:
		j.thread(int(b.stream)).decode(b, c)
	case b.stream == streamDefinitions:
		for len(c.data) > 0 {
			if d := readDefinition(c); !c.bad && !j.define(&d) {
				return false
			}
		}
	case endings[b.stream] != Running:
		j.end(endings[b.stream])
	default:
		return false
	}
	return !c.bad
}

func (j *rankJournal) thread(index int) *thread {
	for len(j.threads) <= index {
		j.threads = append(j.threads, newThread(j, len(j.threads)))
		j.f.defs.Processes[j.rank].Threads = len(j.threads)
	}
	return j.threads[index]
}

func (j *rankJournal) end(ending Ending) {
	j.ending = ending
	for _, t := range j.threads {
		t.finish()
	}
}

func (j *rankJournal) define(d *definition) bool {
	switch d.kind {
	case defineCall:
		if len(j.callNames) == 0 {
			j.callNames = []string{""}
		}
		// The forms for large counts are the same calls to an analysis.
		j.callNames = append(j.callNames, j.f.defs.intern(strings.TrimSuffix(string(d.text), "_c")))
		return d.id == uint64(len(j.callNames)-1)
	case defineModule:
		var program string
		if len(j.modules) > 0 {
			program = j.modules[0].module.path
		}
		d.mapping.module = j.f.names.module(string(d.text), program, d.size, d.fileTime)
		j.modules = append(j.modules, d.mapping)
	case defineCode:
		if j.codes == nil {
			j.codes, j.pythonFrames = map[uint64]pythonCode{}, map[uint64]frame{}
		}
		j.codes[d.id] = newPythonCode(string(d.text), d.line)
	case defineBlocked:
		j.thread(d.blocked.thread).noteBlocked(&d.blocked)
	case definePeakMemory:
		j.peakMemory = d.size
	case defineStartUp:
		j.startUp = new(d.duration)
	case defineUsage:
		j.addUsage(d.usage)
	case defineClock:
		if j.readings == nil {
			j.readings = map[uint64][]reading{}
		}
		j.readings[d.id] = append(j.readings[d.id], d.reading)
	case defineComm:
		if d.call >= max(len(j.callNames), 1) {
			return false
		}
		if j.comms == nil {
			j.comms = map[uint64]commView{}
		}
		creator := "communicator"
		if d.call > 0 {
			creator = j.callNames[d.call]
			j.f.defs.HasWindows = j.f.defs.HasWindows || mpi.Region(creator).Paradigm == trace.OneSided
		}
		id := j.f.defs.addComm(d, creator)
		j.comms[d.id] = commView{id, j.f.Reach(id, j.rank)}
	}
	return true
}

func (j *rankJournal) comm(number uint64) trace.CommID {
	if view, known := j.comms[number]; known {
		return view.id
	}
	return trace.NoComm
}

// envelope reads a communicator and a position in it.
func (j *rankJournal) envelope(c *cursor) (trace.CommID, trace.Rank) {
	number, position := c.number(), c.number()
	view, known := commView{worldID, j.f.defs.comms[worldID].Members}, true
	if number != worldNumber {
		view, known = j.comms[number]
	}
	switch {
	case !known:
		return trace.NoComm, trace.NoRank
	case position == 0 || position > uint64(len(view.peers)):
		return view.id, trace.NoRank
	}
	return view.id, view.peers[position-1]
}
