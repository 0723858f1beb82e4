package split

import (
	"fmt"
	"os"
	"strconv"
	"sync/atomic"

	"longpole/internal/table"
	"longpole/internal/trace"
)

// Stream names a thread of a rank, or of whatever number below 2^32 a format has in place of a rank.
type Stream int64

// StreamOf builds a stream's name.
func StreamOf(rank trace.Rank, thread int) Stream { return Stream(thread)<<32 | Stream(rank) }

// Rank is the stream's rank.
func (s Stream) Rank() trace.Rank { return trace.Rank(s & (1<<32 - 1)) }

// Thread is the stream's thread.
func (s Stream) Thread() int { return int(s >> 32) }

// buckets is how many lots the streams are dealt to. A lot for each stream would make for tiny blocks in a wide run.
const buckets = 64

func (s Stream) bucket() int { return (int(s.Rank()) + s.Thread()) % buckets }

type addressed[T any] struct {
	stream Stream
	row    T
}

// An Exchange takes rows for any stream from many goroutines, keeps them in temporary files, and
// hands them out by stream. A row is one of package table, with its time in the first column.
type Exchange[T any] struct {
	job   *Job
	topic table.Topic[addressed[T]]
	files []*os.File
	// parts is indexed by bucket. A blob's name is its index in files.
	parts [buckets][]table.Part
}

// NewExchange returns an empty exchange.
func NewExchange[T any](j *Job) *Exchange[T] {
	x := &Exchange[T]{job: j, topic: "rows"}
	j.cleanups = append(j.cleanups, x.release)
	return x
}

func (x *Exchange[T]) release() {
	for _, file := range x.files {
		_ = file.Close()
	}
	x.files = nil
}

// A Poster adds one goroutine's rows to an exchange.
type Poster[T any] struct {
	exchange *Exchange[T]
	file     int
	outbox   *table.Outbox
	mailer   *table.Mailer[addressed[T]]
	turn     int64
}

// NewPoster starts a temporary file, which has no name, so that not even a kill leaves it behind.
func (x *Exchange[T]) NewPoster(ws *table.Workspace) *Poster[T] {
	file, err := os.CreateTemp(x.job.room.TempDir, "split-")
	if err != nil {
		table.Check(fmt.Errorf("splitting %s takes temporary space: %w", x.job.Path, err))
	}
	x.job.mutex.Lock()
	defer x.job.mutex.Unlock()
	p := &Poster[T]{exchange: x, file: len(x.files), outbox: table.NewOutbox(ws, file, table.Topics{x.topic})}
	x.files = append(x.files, file)
	table.Check(os.Remove(file.Name()))
	p.mailer = x.topic.Mailer(p.outbox, func(bucket int) table.Address { return table.Address{Shard: bucket, From: p.turn} })
	return p
}

// Turn numbers the rows that follow. Rows of one time come out by turn, and within a turn as they were added.
func (p *Poster[T]) Turn(turn int64) {
	if turn != p.turn {
		p.mailer.Flush()
		p.turn = turn
	}
}

// Post adds a row.
func (p *Poster[T]) Post(to Stream, row T) { *p.mailer.Add(to.bucket()) = addressed[T]{to, row} }

// Finish makes the rows available to Collect.
func (p *Poster[T]) Finish() {
	sections, _ := p.outbox.Finish()
	x := p.exchange
	x.job.mutex.Lock()
	defer x.job.mutex.Unlock()
	for _, s := range sections {
		x.parts[s.Shard] = append(x.parts[s.Shard], table.Part{Blob: strconv.Itoa(p.file), Offset: s.Offset, Length: s.Length})
	}
}

// A Collector takes some of an exchange's streams.
type Collector[T any] interface {
	// Collect may leave rows unread. Streams of one turn come to one collector, in order.
	Collect(stream Stream, turn int64, rows *table.Sorter[T])
	// Finish follows the collector's last stream.
	Finish()
}

// Collect gives each stream that has rows to one of several collectors that run side by side, and empties the exchange.
func (x *Exchange[T]) Collect(newCollector func(*table.Workspace) Collector[T]) error {
	defer x.release()
	var taken atomic.Int64
	return x.job.parallel(func(ws *table.Workspace) error {
		collector, byStream, byTime := newCollector(ws), table.NewSorter[addressed[T]](ws), table.NewSorter[T](ws)
		for bucket := taken.Add(1) - 1; bucket < buckets; bucket = taken.Add(1) - 1 {
			x.topic.EachBlock(table.NewInbox(ws, x.open, x.parts[bucket], table.Topics{x.topic}), 0, byStream.Append)
			byStream.Sort()
			for next := byStream.Peek(); next != nil; {
				stream := next.stream
				for ; next != nil && next.stream == stream; next = byStream.Peek() {
					*byTime.Add() = next.row
					byStream.Next()
				}
				byTime.Sort()
				collector.Collect(stream, bucket, byTime)
				for len(byTime.Batch()) > 0 { //nolint:revive // Reading empties the sorter.
				}
			}
		}
		collector.Finish()
		return nil
	})
}

func (x *Exchange[T]) open(name string) (table.Blob, error) {
	file, err := strconv.Atoi(name)
	return shared{x.files[file]}, err
}

// shared is a file that outlives its readers.
type shared struct{ *os.File }

func (shared) Close() error { return nil }
