// Package measure applies a metrics file to a job. Each shard reads its ranks' events again, beside
// their waits, and writes its cells in the order of their steps. One task then merges and evaluates them.
package measure

import (
	"encoding/json"
	"fmt"

	"longpole/internal/analysis"
	"longpole/internal/analysis/steps"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/trace"
	"longpole/internal/usermetric"
)

// cells is central, by shard: a stream in the order of steps.
const cells table.Topic[usermetric.Cell] = "user cells"

// The topics that Shard reads, and those that it writes for Evaluate.
var (
	Reads  = table.Topics{analysis.Waits, analysis.Segments, steps.Bounds}.With(analysis.CellReads...)
	Writes = table.Topics{cells}
)

// Orders is what both stages are told.
type Orders struct {
	// Text is the metrics file.
	Text string
	// Totals is as for usermetric.File.Evaluate.
	Totals map[string]float64
	// Loop is set if "per step" means the steps of the main loop, and Steps if only some.
	Loop  bool
	Steps *job.StepRange
}

// maxStreams bounds the files of one rank that are open at once.
const maxStreams = 512

type measurer struct {
	shard   *analysis.Shard
	trace   trace.Trace
	binding *usermetric.Binding
	// open is indexed by call path.
	open     []usermetric.Regions
	waits    table.Cursor[analysis.Wait]
	segments table.Cursor[analysis.Segment]
	totals   analysis.Cells
	spans    *table.Sorter[usermetric.Span]
	streams  []*stream
	waiting  trace.Ticks
}

// Shard measures the shard's ranks. It returns the waiting in scope that it saw, which is that of the main lanes in communication.
func Shard(s *analysis.Shard, tr trace.Trace, orders Orders) (trace.Ticks, error) {
	file, err := usermetric.Parse(orders.Text)
	if err != nil {
		return 0, err
	}
	sorter := table.NewSorter[usermetric.Cell](s.WS)
	m := &measurer{
		shard: s, trace: tr, binding: file.Bind(tr, s.Scope, func(c usermetric.Cell) { *sorter.Add() = c }),
		waits: analysis.Waits.Cursor(s.In, int64(s.Index)), segments: analysis.Segments.Cursor(s.In, int64(s.Index)),
		spans: table.NewSorter[usermetric.Span](s.WS), totals: analysis.NewCells(s),
	}
	defer m.close()
	if orders.Loop {
		m.binding.UseLoop(orders.Steps)
	}
	m.open = append(m.open, m.binding.Outside())
	for _, path := range s.Tree[1:] {
		m.open = append(m.open, m.open[path.Parent]|m.binding.Opens(path.Name))
	}
	for _, rank := range s.Ranks {
		if err := m.measure(rank); err != nil {
			return 0, err
		}
	}
	out := cells.StreamWriter(s.Out, s.ToCentral(), streamBytes(s))
	sorter.Drain(func(c *usermetric.Cell) { *out.Add() = *c })
	return m.waiting, nil
}

func streamBytes(s *analysis.Shard) int64 { return s.WS.Memory() / 2 / int64(s.Count) }

func (m *measurer) measure(rank trace.Rank) error {
	var due table.Heap[int]
	if err := m.openStreams(rank, &due); err != nil {
		return err
	}
	m.sortSpans(rank)
	meter := m.binding.Meter(rank)
	meter.Follow(new(steps.Bounds.Cursor(m.shard.In, int64(rank))))
	for len(due) > 0 {
		index := due[0].Value
		due.Pop()
		s, until := m.streams[index], 2*trace.MaxTicks
		if len(due) > 0 {
			until = m.streams[due[0].Value].unread[0].Time
		}
		events := s.take(until)
		meter.Events(index, events)
		if len(s.unread) == 0 {
			m.settle(meter, events[len(events)-1].Time)
			if err := s.refill(); err != nil {
				return err
			}
		}
		if len(s.unread) > 0 {
			due.Push(int64(s.unread[0].Time), int64(index), index)
		} else if index == 0 {
			meter.EndMain()
		}
	}
	m.settle(meter, 2*trace.MaxTicks)
	m.totals.Each(rank, func(c *analysis.Cell) { meter.Total(c.Key.Metric(), m.open[c.Key.Path()], c.Float()) })
	meter.Finish()
	return nil
}

// sortSpans puts a rank's waits and segments in the order of their starts.
func (m *measurer) sortSpans(rank trace.Rank) {
	lanes := m.shard.Lanes
	for w := m.waits.Peek(); w != nil && lanes.Rank(w.Lane) == rank; w = m.waits.Peek() {
		if usermetric.IsSpan(lanes.Thread(m.shard.Weighed(w.Lane)), w.Metric) {
			*m.spans.Add() = usermetric.Span{From: w.Start, To: w.Stop(), Metric: w.Metric, Partner: lanes.Rank(w.Cause), Thread: lanes.Thread(w.Lane)}
			m.waiting += m.shard.InScope(w.Path, w.Start, w.Stop())
		}
		m.waits.Next()
	}
	for s := m.segments.Peek(); s != nil && lanes.Rank(s.Lane) == rank; s = m.segments.Peek() {
		*m.spans.Add() = usermetric.Span{From: s.From, To: s.To, Metric: metric.CriticalPath, Partner: trace.NoRank, Thread: lanes.Thread(s.Lane)}
		m.segments.Next()
	}
	m.spans.Sort()
}

func (m *measurer) settle(meter *usermetric.Meter, until trace.Ticks) {
	m.shard.WS.Poll()
	for span := m.spans.Peek(); span != nil && span.From < until; span = m.spans.Peek() {
		meter.Span(*span)
		m.spans.Next()
	}
	meter.Settle(until)
}

// openStreams lists the rank's streams that have events, by the time of their first.
func (m *measurer) openStreams(rank trace.Rank, due *table.Heap[int]) error {
	process := m.shard.Defs.Processes[rank]
	count := process.Threads + process.Auxiliary
	if count > maxStreams {
		return fmt.Errorf("%s: rank %d has %d threads and other streams, and the limit with a metrics file is %d", m.shard.Defs.Path, rank, count, maxStreams)
	}
	for index := range count {
		if index == len(m.streams) {
			m.streams = append(m.streams, &stream{reader: trace.WithSamples(m.trace.NewReader()), batch: make([]trace.Event, batchEvents)})
		}
		s := m.streams[index]
		if err := s.reader.Open(rank, index); err != nil {
			return err
		}
		if err := s.refill(); err != nil {
			return err
		}
		if len(s.unread) > 0 {
			due.Push(int64(s.unread[0].Time), int64(index), index)
		}
	}
	return nil
}

func (m *measurer) close() {
	for _, s := range m.streams {
		_ = s.reader.Close() // It was only read.
	}
}

const batchEvents = 256

type stream struct {
	reader        trace.Reader
	batch, unread []trace.Event
}

func (s *stream) refill() error {
	n, err := s.reader.Read(s.batch)
	s.unread = s.batch[:n]
	return err
}

// take returns the next event, and those after it in the batch that come before a time.
func (s *stream) take(until trace.Ticks) []trace.Event {
	n := 1
	for n < len(s.unread) && s.unread[n].Time < until {
		n++
	}
	events := s.unread[:n]
	s.unread = s.unread[n:]
	return events
}

// Evaluate returns a result.UserMetrics as JSON, since gob would lose its pointers to zero.
func Evaluate(s *analysis.Shard, orders Orders) ([]byte, error) {
	file, err := usermetric.Parse(orders.Text)
	if err != nil {
		return nil, err
	}
	return json.Marshal(file.Evaluate(s.Defs, orders.Totals, func(visit func(*usermetric.Cell)) {
		sources := make([]table.Source[usermetric.Cell], s.Count)
		for shard := range sources {
			sources[shard] = cells.Stream(s.In, int64(shard), streamBytes(s))
		}
		for merged := table.NewMerger(sources); merged.Peek() != nil; merged.Next() {
			visit(merged.Peek())
		}
	}))
}
