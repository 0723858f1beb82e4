// Package split turns a trace that has all its ranks in one text file into a stream of events for each
// thread, once, in parallel and in bounded memory. A format supplies the parsing and the meaning:
//
//  1. Parse hands chunks of the text to several parsers, which post rows to an Exchange.
//  2. Collect hands each stream's rows, in the order of time, to one of several translators.
//  3. These write events to the job's output, which Open reads as a trace.Trace.
//
// The outcome depends neither on the size of the chunks nor on the number of goroutines.
package split

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"

	"longpole/internal/source/files"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Limits is what a split may use. Zero values stand for modest defaults.
type Limits struct {
	// TempDir is a local directory for what outgrows Memory, which is in bytes and for all Workers together.
	TempDir string
	Memory  int64
	Workers int
}

const (
	defaultMemory = 64 << 20
	// leastPerWorker keeps blocks long enough to be worth their index.
	leastPerWorker = 12 << 20
)

// Input is a trace file.
type Input struct {
	// Path names it in messages.
	Path string
	// Text is its content, decompressed. io.ErrUnexpectedEOF means that it was cut.
	Text io.Reader
	// Beside opens the file with the same name and another extension, or returns an error that matches fs.ErrNotExist.
	Beside func(extension string) (io.ReadCloser, error)
	// Files is the file system that Path is in, for a format that needs other files or random access.
	Files files.System
	// OpenProgram opens a file of this machine that the trace names, if the job may read it.
	OpenProgram func(path string) (*os.File, error)
	// Paths is for listing the parts of a trace that is found by content. It has all its files.
	Paths []string
	// Room and Bound are for listing parts too. Bound makes a file's decompressed content fail beyond the job's limit.
	Room  Limits
	Bound func(path string, content io.Reader) io.Reader
	// Plan is that of the Part.
	Plan []byte
}

// A Format reads a job's text, writes its events, and describes the run.
type Format func(*Job) (*trace.Definitions, error)

// Job is one split in progress.
type Job struct {
	Input
	// Binary is Text with its line ends as they are. A format reads only one of the two.
	Binary io.Reader
	// Records is for the format to set: how many the file has.
	Records int64
	// Ranks is for a format that writes notes to set, before NewWriter: how many the whole run has. They share the room for notes.
	Ranks int

	ctx      context.Context
	room     Limits
	chunks   chunker
	output   output
	mutex    sync.Mutex
	cleanups []func()
}

// Run splits a file into out, and returns where in that the index lies, which is at its end.
func Run(ctx context.Context, format Format, in Input, room Limits, out io.Writer) (offset, length int64, err error) {
	room.Memory = cmp.Or(room.Memory, defaultMemory)
	room.Workers = int(max(1, min(int64(room.Workers), room.Memory/leastPerWorker)))
	binary := in.Text
	in.Text, in.Room = &lineFeeds{from: in.Text}, room
	j := &Job{Input: in, Binary: binary, ctx: ctx, room: room, output: output{to: out, regions: map[trace.RegionKey]trace.RegionID{}}}
	j.output.Earliest = trace.MaxTicks
	j.chunks = chunker{path: in.Path, from: in.Text, size: int(min(j.memoryEach()/4, largestChunk)), line: 1}
	defer func() {
		for _, cleanup := range j.cleanups {
			cleanup()
		}
	}()
	defs, err := format(j)
	if err != nil {
		return 0, 0, err
	}
	defs.Path = in.Path
	return j.output.finish(defs, j.Records)
}

// OpenBeside is Input.Beside, with line ends as in the trace's own text.
func (j *Job) OpenBeside(extension string) (io.ReadCloser, error) {
	file, err := j.Beside(extension)
	return struct {
		io.Reader
		io.Closer
	}{&lineFeeds{from: file}, file}, err
}

func (j *Job) memoryEach() int64 { return j.room.Memory / int64(j.room.Workers) }

// parallel runs work on each of the job's goroutines. The first failure cancels the others' workspaces.
func (j *Job) parallel(work func(*table.Workspace) error) error {
	group, ctx := errgroup.WithContext(j.ctx)
	for range j.room.Workers {
		group.Go(func() error { return table.Run(ctx, j.room.TempDir, j.memoryEach(), work) })
	}
	return group.Wait()
}

// A Parser takes some of a file's chunks, in order.
type Parser interface {
	// Parse reports a fault of the text as a *LineError.
	Parse(*Chunk) error
	// Finish follows the parser's last chunk.
	Finish()
}

// Parse gives the rest of the text to parsers that run side by side. Of several faulty lines, it reports the first.
func (j *Job) Parse(syntax Syntax, newParser func(*table.Workspace) Parser) error {
	var first *LineError
	err := j.parallel(func(ws *table.Workspace) error {
		parser, chunk := newParser(ws), &Chunk{}
		for {
			ws.Poll()
			more, err := j.chunks.next(syntax, chunk)
			if more {
				err = parser.Parse(chunk)
			}
			if fault, ok := errors.AsType[*LineError](err); ok {
				// The others finish the chunks that they have, which may come earlier.
				j.chunks.stop()
				j.mutex.Lock()
				defer j.mutex.Unlock()
				if first == nil || fault.Line < first.Line {
					first = fault
				}
				return nil
			}
			if !more || err != nil {
				parser.Finish()
				return err
			}
		}
	})
	if first != nil {
		first.Path = j.Path
		return first
	}
	return err
}
