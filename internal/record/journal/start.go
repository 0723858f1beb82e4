package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"longpole/internal/source/files"
	"longpole/internal/trace"
)

// A reading says what to add to a clock, when it shows at, to get rank 0's.
type reading struct{ at, offset int64 }

// start opens the journals, once it is known which there are and how their clocks differ.
func (f *Follower) start() error {
	journals, err := f.findRun()
	if err != nil || journals == nil {
		return err
	}
	// Rank 0 writes its first block after it has seen all the journals and measured the clocks.
	clocks, measured := f.firstReadings(journals[0])
	if !measured && !f.final {
		return nil
	}
	var first *rankJournal
	for _, j := range journals {
		if err := j.readHeader(len(journals)); err != nil {
			return err
		}
		if first == nil && j.ending == Running {
			first = j
		}
	}
	if first == nil {
		return nil
	}
	origin := first.header.Start
	for _, j := range journals {
		if r, ok := clocks[j.header.ClockID]; ok {
			j.shift = r.offset
		} else if j.header.ClockID != first.header.ClockID {
			// Without a measurement, the calendar is the best that is known.
			j.shift = (j.header.CalendarStart - j.header.Start) - (first.header.CalendarStart - first.header.Start)
		}
		if j.ending == Running {
			origin = min(origin, j.header.Start+j.shift)
		}
	}
	for _, j := range journals {
		j.shift -= origin
		host, _, _ := bytes.Cut(j.header.Host[:], []byte{0})
		f.defs.Processes = append(f.defs.Processes, f.defs.process(string(host)))
	}
	f.defs.addWorld()
	f.journals = journals
	return nil
}

// findRun lists a journal for each rank, whether or not it exists. A command may start
// several MPI runs, and those of different sizes each leave journals. The first run counts.
func (f *Follower) findRun() ([]*rankJournal, error) {
	entries, err := f.files.List(f.dir)
	if err != nil {
		return nil, err
	}
	starts := map[int]int64{}
	for _, entry := range entries {
		var rank, size int
		if _, err := fmt.Sscanf(entry.Name, "%d-of-%d", &rank, &size); err != nil || size < 1 || size > trace.MaxRanks {
			continue
		}
		if _, known := starts[size]; !known {
			if h, err := f.readHeader(files.Join(f.dir, entry.Name)); err == nil {
				starts[size] = h.CalendarStart
			}
		}
	}
	size := 0
	for _, other := range slices.Sorted(maps.Keys(starts)) {
		if size == 0 || starts[other] < starts[size] {
			size = other
		}
	}
	if len(starts) > 1 {
		f.warn("the command made several MPI runs, and only the first is used")
	}
	var journals []*rankJournal
	for rank := range size {
		journals = append(journals, f.newJournal(trace.Rank(rank), size))
	}
	return journals, nil
}

func (f *Follower) newJournal(rank trace.Rank, ranks int) *rankJournal {
	return &rankJournal{f: f, rank: rank, path: files.Join(f.dir, fmt.Sprintf("%d-of-%d", rank, ranks)), offset: headerSize}
}

func (f *Follower) readHeader(path string) (h header, err error) {
	file, err := f.files.Open(path)
	if err != nil {
		return h, err
	}
	defer file.Close() //nolint:errcheck // It was only read.
	return h, binary.Read(io.NewSectionReader(files.ReaderAt{File: file}, 0, headerSize), binary.LittleEndian, &h)
}

func (j *rankJournal) readHeader(ranks int) (err error) {
	j.header, err = j.f.readHeader(j.path)
	switch h := &j.header; {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		j.ending = Absent
	case err != nil:
		return err
	case string(h.Magic[:]) != magic || trace.Rank(h.Rank) != j.rank || int(h.Ranks) != ranks:
		j.f.warn("%s is damaged, or from another version of longpole, and is left out", j.path)
		j.ending, j.header = Absent, header{}
	}
	return nil
}

// firstReadings takes the clocks' offsets from the first block of rank 0, if that has been written.
func (f *Follower) firstReadings(j *rankJournal) (map[uint64]reading, bool) {
	file, err := f.files.Open(j.path)
	if err != nil {
		return nil, false
	}
	defer file.Close() //nolint:errcheck // It was only read.
	data, _, err := f.readBlocks(file, headerSize)
	if err != nil || len(data) < blockSize {
		return nil, false
	}
	b := parseBlock(data)
	if b.stream != streamDefinitions || int(b.length) > len(data)-blockSize {
		return nil, false
	}
	clocks := map[uint64]reading{}
	for c := (cursor{data: data[blockSize:][:b.length]}); len(c.data) > 0; {
		if d := readDefinition(&c); d.kind == defineClock && !c.bad {
			if _, known := clocks[d.id]; !known {
				clocks[d.id] = d.reading
			}
		}
	}
	return clocks, true
}
