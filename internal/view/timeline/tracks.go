package timeline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"longpole/internal/job"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// MaxRanks is the most ranks that are read from a trace at a time, and MaxLanes the most of their further threads that a frame shows.
// MaxColumns is the widest picture.
const (
	MaxRanks   = 512
	MaxLanes   = 512
	MaxColumns = 2048
)

// A cache that has passed either limit is emptied before the next query.
const (
	cachedTracks    = 16 * MaxRanks
	cachedFileBytes = 4 << 30
)

var errChanged = errors.New("it is no longer the trace that was analysed; " + job.TraceAdvice)

// Tracks reads windows of a trace. A trace can only be read from its start, so the first look at
// a rank copies it to a temporary file, in blocks, and later ones read only the blocks they need.
type Tracks struct {
	trace   trace.Trace
	tempDir string
	// turn is held by the query that is running.
	turn  chan struct{}
	file  *blockFile
	known map[trace.Rank]*track
}

// NewTracks reads a trace as it was recorded: queries bring their own corrections of the clocks. An empty tempDir is the system's.
func NewTracks(tr trace.Trace, tempDir string) *Tracks {
	return &Tracks{trace: tr, tempDir: tempDir, turn: make(chan struct{}, 1)}
}

// Close frees the temporary file, once any query has ended.
func (t *Tracks) Close() {
	t.turn <- struct{}{}
	t.empty()
	<-t.turn
}

func (t *Tracks) empty() {
	if t.file != nil {
		_ = t.file.Close() // It has no name, and nothing in it is needed.
	}
	t.file, t.known = nil, nil
}

// Read answers a query. Queries take turns.
func (t *Tracks) Read(ctx context.Context, q Query) (*Detail, error) {
	if len(q.Ranks) > MaxRanks {
		return nil, fmt.Errorf("at most %d ranks can be read at a time, not %d", MaxRanks, len(q.Ranks))
	}
	if q.Shifts == nil {
		q.Shifts = make([]trace.Shift, len(q.Ranks))
	}
	if len(q.Shifts) != len(q.Ranks) || q.Columns < 0 || q.Columns > MaxColumns || q.To-q.From < trace.Ticks(q.Columns) || q.Thread < 0 {
		return nil, errors.New("the query is malformed")
	}
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	tracks, err := t.load(ctx, &q)
	if err != nil {
		return nil, err
	}
	var detail *Detail
	err = table.Catch(func() error {
		detail = (&reading{Query: q, ctx: ctx, file: t.file, tracks: tracks}).answer()
		return nil
	})
	return detail, err
}

// recipes says how each of a query's ranks is to be read.
func recipes(q *Query, processes []trace.Process) ([]recipe, error) {
	all := make([]recipe, len(q.Ranks))
	for row, rank := range q.Ranks {
		if rank < 0 || int(rank) >= len(processes) || q.Thread >= int64(max(1, processes[rank].Threads)) {
			return nil, errChanged
		}
		all[row] = recipe{shift: q.Shifts[row], teams: q.Teams, classic: q.Classic, windowsAndFiles: q.WindowsAndFiles, allThreads: q.Thread > 0}
		if _, stuck := slices.BinarySearch(q.Stuck, rank); stuck {
			all[row].stuck, all[row].stuckUntil = true, q.StuckUntil
		}
	}
	for _, lane := range q.Lanes {
		row, asked := slices.BinarySearch(q.Ranks, lane.Rank)
		if !asked || lane.Thread < 1 || lane.Thread >= int64(processes[lane.Rank].Threads) {
			return nil, errChanged
		}
		all[row].allThreads = true
	}
	return all, nil
}

func (t *Tracks) load(ctx context.Context, q *Query) ([]*track, error) {
	tr, ranks := t.trace, q.Ranks
	if q.Classic {
		tr = trace.Classic(tr)
	}
	how, err := recipes(q, tr.Definitions().Processes)
	if err != nil {
		return nil, err
	}
	if t.file != nil && (len(t.known) > cachedTracks || t.file.size.Load() > cachedFileBytes) {
		t.empty()
	}
	if t.file == nil {
		file, err := os.CreateTemp(t.tempDir, "longpole-timeline-")
		if err != nil {
			return nil, err
		}
		t.file, t.known = &blockFile{File: file}, map[trace.Rank]*track{}
		if err := os.Remove(file.Name()); err != nil {
			return nil, err
		}
	}
	tracks, missing := make([]*track, len(ranks)), make(chan int, len(ranks))
	for row, rank := range ranks {
		if known := t.known[rank]; known != nil && known.serves(how[row]) {
			tracks[row] = known
		} else {
			missing <- row
		}
	}
	close(missing)
	var group errgroup.Group
	for range min(len(missing), runtime.GOMAXPROCS(0)) {
		group.Go(func() (err error) {
			r := newRecorder(tr, t.file, q)
			defer r.reader.Close() //nolint:errcheck // It was only read.
			for row := range missing {
				recorded, err := r.record(ctx, ranks[row], how[row])
				if err != nil {
					return err
				}
				tracks[row] = recorded
			}
			return nil
		})
	}
	err = group.Wait()
	// What a cancelled query has read spares the next one.
	for row, rank := range ranks {
		if tracks[row] != nil {
			t.known[rank] = tracks[row]
		}
	}
	return tracks, err
}

// blockFile is a file that several goroutines append to.
type blockFile struct {
	*os.File
	size atomic.Int64
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func writeBlock[T any](f *blockFile, b *block, rows []T) error {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer = table.Encode((*buffer)[:0], rows)
	b.size, b.rows = len(*buffer), len(rows)
	b.offset = f.size.Add(int64(b.size)) - int64(b.size)
	_, err := f.WriteAt(*buffer, b.offset)
	return err
}
