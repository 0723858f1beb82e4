// Package table holds the data between and within stages, in memory that does
// not depend on the size of the data.
//
// A row is a struct of numbers, which packs best if each is 8 bytes wide. A task
// writes rows to one blob through an Outbox, in blocks that are each addressed to
// a shard, and reads what earlier tasks addressed to it through an Inbox. What
// it must revisit or reorder goes into a Spill or a Sorter, which move to a
// temporary file when they outgrow their share of the task's memory.
//
// No method returns an error. A failed read or write, or a cancelled context,
// unwinds to Run, which returns it; so no analysis can carry on with half a table.
package table

import (
	"context"
	"fmt"
	"os"
	"sync"
	"unsafe"
)

const (
	pageWords = 4096
	pageBytes = 8 * pageWords
	// sharesPerTask is about how many large tables the busiest stage holds at once.
	sharesPerTask = 6
	minPages      = 4
)

type page [pageWords]int64

var pagePool = sync.Pool{New: func() any { return new(page) }}

func newPage() *page { return pagePool.Get().(*page) } //nolint:forcetypeassert // The pool holds nothing else.

func rowsPerPage[T any]() int { return pageWords / columns[T]() }

func rowsOf[T any](p *page) []T { return unsafe.Slice((*T)(unsafe.Pointer(p)), rowsPerPage[T]()) }

// spaceFor returns an empty slice with room for so many rows, or for a page of them if that is
// less. Pages are used again and again, since touching fresh memory costs more than filling it.
func spaceFor[T any](rows int) []T {
	if 4*rows < rowsPerPage[T]() {
		return make([]T, 0, rows)
	}
	return rowsOf[T](newPage())[:0]
}

// recycle takes back what spaceFor returned.
func recycle[T any](rows []T) {
	if cap(rows) == rowsPerPage[T]() {
		pagePool.Put((*page)(unsafe.Pointer(unsafe.SliceData(rows))))
	}
}

// Workspace is the memory and the temporary files of one task. It is not safe for concurrent use.
type Workspace struct {
	ctx     context.Context
	tempDir string
	memory  int64
	// cleanups run when the task ends.
	cleanups []func()
}

type failure struct{ err error }

// Run calls work with a workspace whose tables together hold about memory bytes,
// and returns the error of work or of any table.
func Run(ctx context.Context, tempDir string, memory int64, work func(*Workspace) error) error {
	ws := &Workspace{ctx: ctx, tempDir: tempDir, memory: memory}
	defer func() {
		for _, cleanup := range ws.cleanups {
			cleanup()
		}
	}()
	return Catch(func() error { return work(ws) })
}

// Catch returns a table's error from work, for a caller that must not be unwound.
func Catch(work func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			f, ok := r.(failure)
			if !ok {
				panic(r)
			}
			err = f.err
		}
	}()
	return work()
}

// Memory is the task's budget in bytes.
func (ws *Workspace) Memory() int64 { return ws.memory }

// Poll ends the task if it has been cancelled. Reading or writing a block does so too.
func (ws *Workspace) Poll() { Check(ws.ctx.Err()) }

// Check ends the task if err is not nil.
func Check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// sharePages is how many pages one large table may hold.
func (ws *Workspace) sharePages() int { return max(minPages, int(ws.memory/sharesPerTask/pageBytes)) }

// tempFile returns a file without a name, so that not even a kill leaves it behind.
func (ws *Workspace) tempFile() *os.File {
	f, err := os.CreateTemp(ws.tempDir, "spill-")
	ws.checkTemp(err)
	ws.cleanups = append(ws.cleanups, func() { _ = f.Close() })
	ws.checkTemp(os.Remove(f.Name()))
	return f
}

func (ws *Workspace) checkTemp(err error) {
	if err != nil {
		Check(fmt.Errorf("a table cannot spill to %s; free space there or choose another --scratch: %w", ws.tempDir, err))
	}
}
