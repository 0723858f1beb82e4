package otf2write

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"longpole/internal/format/sion"
)

// A container is laid out once the sizes of its streams are known. Until then, what they flush
// goes to its spool, each piece after three words: the stream's position in the container, an offset in its file and a length.
const pieceHeader = 3 * 8

func (a *Archive) containerPath(number int, suffix string) string {
	return filepath.Join(a.dir, archiveName, strconv.Itoa(number)+suffix)
}

// A spooler takes the writes to one stream's file, and appends them to the spool when it is closed.
type spooler struct{ *Stream }

func (s spooler) WriteAt(p []byte, offset int64) (int, error) {
	a := s.archive
	number, _ := a.spread.Place(int(s.rank))
	position := a.firstStream[s.rank] + s.index - a.firstStream[a.spread.First(number)]
	for _, word := range [...]int64{int64(position), offset, int64(len(p))} {
		a.pieces = binary.LittleEndian.AppendUint64(a.pieces, uint64(word))
	}
	a.pieces = append(a.pieces, p...)
	return len(p), nil
}

func (s spooler) Close() error {
	a := s.archive
	number, _ := a.spread.Place(int(s.rank))
	file, err := os.OpenFile(a.containerPath(number, ".spool"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(a.pieces)
	a.pieces = a.pieces[:0]
	return errors.Join(err, file.Close())
}

// closeContainer ends the streams of one container, and writes their events and definitions.
func (a *Archive) closeContainer(number, definitionChunk int) {
	var (
		events, definitions [][]sion.Entry
		locals              [][]byte
	)
	for rank := a.spread.First(number); rank < a.spread.First(number+1); rank++ {
		var ofEvents, ofDefinitions []sion.Entry
		for i := a.firstStream[rank]; i < a.firstStream[rank+1]; i++ {
			s := &a.streams[i]
			local := s.close(definitionChunk)
			locals = append(locals, local)
			ofEvents = append(ofEvents, sion.Entry{Key: s.location(), Size: s.flushed})
			ofDefinitions = append(ofDefinitions, sion.Entry{Key: s.location(), Size: int64(len(local))})
		}
		events, definitions = append(events, ofEvents), append(definitions, ofDefinitions)
	}
	a.writeContainer(number, ".evt", events, func(out io.WriterAt, offsets []int64) error {
		return unspool(a.containerPath(number, ".spool"), out, offsets)
	})
	a.writeContainer(number, ".def", definitions, func(out io.WriterAt, offsets []int64) (err error) {
		for i := 0; i < len(locals) && err == nil; i++ {
			_, err = out.WriteAt(locals[i], offsets[i])
		}
		return err
	})
}

func (a *Archive) writeContainer(number int, suffix string, tasks [][]sion.Entry, fill func(io.WriterAt, []int64) error) {
	if a.err != nil {
		return
	}
	file, err := os.Create(a.containerPath(number, suffix))
	if err != nil {
		a.fail(err)
		return
	}
	offsets, err := a.spread.Frame(file, number, tasks, a.options.BigEndian)
	if err == nil {
		err = fill(file, offsets)
	}
	a.fail(errors.Join(err, file.Close()))
}

// unspool moves each piece to its place, and removes the spool.
func unspool(path string, out io.WriterAt, offsets []int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	in := bufio.NewReaderSize(file, maxBuffer)
	var (
		header [pieceHeader]byte
		piece  []byte
	)
	word := func(i int) int64 { return int64(binary.LittleEndian.Uint64(header[8*i:])) }
	for {
		if _, err := io.ReadFull(in, header[:]); errors.Is(err, io.EOF) {
			return os.Remove(path)
		} else if err != nil {
			return err
		}
		piece = slices.Grow(piece[:0], int(word(2)))[:word(2)]
		if _, err := io.ReadFull(in, piece); err != nil {
			return err
		}
		if _, err := out.WriteAt(piece, offsets[word(0)]+word(1)); err != nil {
			return err
		}
	}
}

// rankMap says which task of which container has each location.
func (a *Archive) rankMap() []byte {
	const sizes, task, location, longestRecord = 10, 11, 12, 1 + 4*9
	e := encoder{bigEndian: a.options.BigEndian}
	e.header(1)
	record := func(kind byte, fields ...uint64) {
		if free := minChunk - len(e.buf)%minChunk; free < longestRecord+endMark {
			e.bytes(make([]byte, free)...)
			e.header(1)
		}
		e.byte(kind)
		for _, field := range fields {
			e.compressed64(field)
		}
	}
	record(sizes, uint64(a.spread.Containers), uint64(a.spread.Tasks), uint64(len(a.streams)))
	for rank := range a.spread.Tasks {
		number, position := a.spread.Place(rank)
		streams := a.streams[a.firstStream[rank]:a.firstStream[rank+1]]
		record(task, uint64(rank), uint64(number), uint64(position), uint64(len(streams)))
		for i := range streams {
			record(location, streams[i].location())
		}
	}
	e.bytes(endOfFile, 1)
	return e.buf
}
