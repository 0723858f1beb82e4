package journal

import (
	"bufio"
	"fmt"
	"io"
	"slices"

	"longpole/internal/source/files"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// grace keeps the last calls of a rank that crashed, although the others were killed before their next flush.
const grace trace.Ticks = 200e6

// outline is what the headers of a journal's blocks say.
type outline struct {
	hasEvents bool
	ending    Ending
	// last is how far the first thread has come, and size where the last whole block ends.
	last     trace.Ticks
	size     int64
	shutDown *trace.Ticks
}

func (j *rankJournal) outline() (outline, error) {
	o := outline{ending: Broken, size: headerSize}
	file, err := j.f.files.Open(j.path)
	if err != nil {
		return o, err
	}
	defer file.Close() //nolint:errcheck // It was only read.
	r := bufio.NewReaderSize(io.NewSectionReader(files.ReaderAt{File: file}, headerSize, 1<<62), 1<<16)
	for head := make([]byte, blockSize); ; {
		_, err := io.ReadFull(r, head)
		b := parseBlock(head)
		if err == nil {
			_, err = r.Discard(int(b.length))
		}
		if err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // A wrapped one is a broken connection.
			return o, nil
		} else if err != nil {
			return o, fmt.Errorf("%s cannot be read: %w", j.path, err)
		}
		o.size += blockSize + int64(b.length)
		if b.stream == 0 {
			o.hasEvents, o.last = true, max(o.last, j.ticks(b.complete))
		}
		if ending := endings[b.stream]; ending != Running {
			o.ending, o.shutDown = ending, readShutDown(r)
			return o, nil
		}
	}
}

// survey fixes what will be converted, even if the journals still grow. All ranks are cut where the
// first one's recording broke off, since beyond it their messages and collectives lack partners.
func (f *Follower) survey() error {
	var absent []int
	for i, j := range f.journals {
		var o outline
		if j.ending != Absent {
			var err error
			if o, err = j.outline(); err != nil {
				return err
			}
		}
		switch j.limit, j.shutDown = o.size, o.shutDown; {
		case !o.hasEvents:
			absent = append(absent, i)
		case o.ending == Capped && o.last < f.until:
			f.until, f.cutBy = o.last, Capped
		case o.ending == Broken && o.last+grace < f.until:
			f.until, f.cutBy = o.last+grace, Broken
		}
	}
	if len(absent) == len(f.journals) {
		return fmt.Errorf("%s: %w", f.defs.Path, ErrEmpty)
	}
	if len(absent) > 0 {
		f.warn("nothing was recorded of %s: do all nodes see %s, and does the launcher pass LD_PRELOAD on?", text.NamedRanks(absent), f.defs.Path)
	}
	return nil
}

func (f *Follower) warnOfLosses() {
	const worthTelling = 100e6
	switch f.cutBy {
	case Capped:
		f.warn("the size cap was reached, so the trace ends after %s", text.Seconds(f.defs.Seconds(f.until)))
	case Broken:
		f.warn("the recording breaks off after %s, and the trace ends there", text.Seconds(f.defs.Seconds(f.until-grace)))
	}
	for _, name := range f.names.hidden {
		f.warn("%s only sleeps, so its time is given to its callers", name)
	}
	j := slices.MaxFunc(f.journals, func(a, b *rankJournal) int { return int(a.stalled - b.stalled) })
	if j.stalled > worthTelling {
		f.warn("rank %d waited %s for its journal to be written: exclude small functions, or record to a faster file system",
			j.rank, text.Seconds(f.defs.Seconds(j.stalled)))
	}
}

// BreaksOff reports whether a rank of the recording in dir was killed or could not write.
func BreaksOff(dir string) bool {
	f, err := Follow(dir)
	if err != nil {
		return false
	}
	f.final = true
	return f.start() == nil && f.survey() == nil && f.cutBy == Broken
}
