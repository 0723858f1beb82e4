package split

import (
	"encoding/gob"
	"fmt"
	"io"
	"slices"
	"sort"
	"sync"

	"longpole/internal/table"
	"longpole/internal/trace"
)

type splitTrace struct {
	index
	open func() (table.Blob, error)
	// expanded guards the Processes and Groups of Defs, which a part of a joined trace never needs.
	expanded sync.Once
}

// Open reads what Run wrote, given where its index lies.
func Open(open func() (table.Blob, error), offset, length int64) (trace.Trace, error) {
	blob, err := open()
	if err != nil {
		return nil, err
	}
	defer func() { _ = blob.Close() }()
	t := &splitTrace{open: open}
	if err := gob.NewDecoder(io.NewSectionReader(blob, offset, length)).Decode(&t.index); err != nil {
		return nil, fmt.Errorf("reading the index of a split trace: %w", err)
	}
	t.Defs.Regions = t.Regions
	return t, nil
}

func (t *splitTrace) Definitions() *trace.Definitions {
	t.expanded.Do(func() {
		t.Defs.Processes = make([]trace.Process, t.Ranks)
		for _, held := range t.Held {
			t.Defs.Processes[held.Rank] = held.Process
		}
		for _, members := range t.Members {
			t.Defs.Groups = append(t.Defs.Groups, trace.NewGroup(unpackMembers(members)))
		}
	})
	return &t.Defs
}

func (t *splitTrace) Region(id trace.RegionID) trace.Region { return t.Regions[id] }
func (t *splitTrace) NewReader() trace.Reader               { return &reader{trace: t, defs: t.Definitions()} }
func (t *splitTrace) Size(rank trace.Rank) int64 {
	return t.size(rank, t.Definitions().Processes[rank].Threads)
}

func (t *splitTrace) size(rank trace.Rank, threads int) (size int64) {
	for thread := range threads {
		for _, b := range t.blocksOf(StreamOf(rank, thread)) {
			size += b.Length
		}
	}
	return size
}

func (t *splitTrace) blocksOf(stream Stream) []block {
	blocks := t.Blocks[sort.Search(len(t.Blocks), func(i int) bool { return t.Blocks[i].Stream >= stream }):]
	return blocks[:sort.Search(len(blocks), func(i int) bool { return blocks[i].Stream > stream })]
}

type reader struct {
	trace  *splitTrace
	defs   *trace.Definitions
	blob   table.Blob
	stream Stream
	// blocks and unread are what is left of the stream. unread lies in rows.
	blocks                []block
	rows, unread          []eventRow
	encoded               []byte
	teams, samples, files bool
}

// YieldTeams implements trace.TeamReader.
func (r *reader) YieldTeams() { r.teams = true }

// YieldSamples implements trace.Sampler.
func (r *reader) YieldSamples() { r.samples = true }

// YieldFiles makes the reader a trace.FileReader.
func (r *reader) YieldFiles() { r.files = true }

func (r *reader) Open(rank trace.Rank, thread int) (err error) {
	r.stream = StreamOf(rank, thread)
	r.blocks, r.unread = r.trace.blocksOf(r.stream), nil
	if r.blob == nil {
		blob, err := r.trace.open()
		if err != nil {
			return r.lost(err)
		}
		r.blob = blob
	}
	return nil
}

func (r *reader) Read(batch []trace.Event) (int, error) {
	for len(r.unread) == 0 && len(r.blocks) > 0 {
		if err := r.load(); err != nil {
			return 0, r.lost(err)
		}
	}
	n := min(len(batch), len(r.unread))
	for i := range n {
		row, e := &r.unread[i], &batch[i]
		if e.Time, e.Kind = row.time, trace.Kind(row.kind); e.Kind == trace.Enter || e.Kind == trace.Leave {
			e.Region = r.trace.IDs[row.region]
			continue
		}
		e.Collective, e.Peer, e.Comm, e.Tag = trace.Collective(row.kind>>8), int32(row.peer), trace.CommID(row.comm), uint32(row.tag)
		e.Bytes, e.Received, e.Request, e.Counter = row.bytes, row.received, uint64(row.request), trace.CounterID(row.kind>>16)
	}
	r.unread = r.unread[n:]
	return n, nil
}

func (r *reader) load() (err error) {
	next := r.blocks[0]
	r.encoded = slices.Grow(r.encoded[:0], int(next.Length))[:next.Length]
	if n, err := r.blob.ReadAt(r.encoded, next.Offset); n < len(r.encoded) {
		return err
	}
	r.rows, err = table.Decode(r.rows, r.encoded)
	if !r.teams && r.defs.Processes[r.stream.Rank()].Threads > 1 {
		r.rows = slices.DeleteFunc(r.rows, func(row eventRow) bool { return trace.Kind(row.kind).OfTeams() })
	}
	if !r.samples && len(r.defs.Counters) > 0 {
		r.rows = slices.DeleteFunc(r.rows, func(row eventRow) bool { return trace.Kind(row.kind) == trace.Sample })
	}
	if !r.files {
		r.rows = slices.DeleteFunc(r.rows, func(row eventRow) bool {
			return (&trace.Event{Kind: trace.Kind(row.kind), Collective: trace.Collective(row.kind >> 8)}).UsesFile()
		})
	}
	r.blocks, r.unread = r.blocks[1:], r.rows
	return err
}

func (r *reader) lost(err error) error {
	return fmt.Errorf("the split copy of %s cannot be read: %w", r.trace.Defs.Path, err)
}

// Tally gives all the file's records to the first stream, as some belong to two streams and some to none.
func (r *reader) Tally() trace.Tally {
	if r.stream == 0 {
		return trace.Tally{Records: r.trace.Records}
	}
	return trace.Tally{}
}

func (r *reader) Close() error {
	if r.blob == nil {
		return nil
	}
	return r.blob.Close()
}
