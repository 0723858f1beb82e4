package live

import (
	"cmp"
	"context"
	"fmt"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/pipeline"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
	"longpole/internal/usermetric"
)

// userMetrics applies a metrics file. It holds a rank's events back while the wait of
// one of its calls is unknown, so that the wait counts for the right step. A nil one does nothing.
type userMetrics struct {
	Options
	monitor *usermetric.Monitor
	held    [][]heldEvent
	// loaded is the text that was last tried, and fault what was wrong with it or with reading the file.
	loaded        string
	fault, unread error
}

type heldEvent struct {
	thread int
	event  [1]trace.Event
}

func newUserMetrics(source Source, o Options) *userMetrics {
	return &userMetrics{Options: o, monitor: usermetric.NewMonitor(source), held: make([][]heldEvent, len(source.Definitions().Processes))}
}

func (m *userMetrics) reload() {
	if m == nil {
		return
	}
	var file string
	if file, m.unread = m.Metrics(); m.unread == nil && file != m.loaded {
		m.loaded, m.fault = file, m.monitor.Load(file)
	}
}

func (m *userMetrics) hear(t *thread, e *trace.Event) {
	if m != nil {
		m.held[t.rank.id] = append(m.held[t.rank.id], heldEvent{t.index, [1]trace.Event{*e}})
	}
}

// takeSpans passes on a window's waits and its critical path.
func (m *userMetrics) takeSpans(ctx context.Context, job *pipeline.Job) error {
	if m == nil {
		return nil
	}
	spans := pipeline.Row{Name: "spans", FanOut: pipeline.OnCoordinator, Reads: table.Topics{analysis.Waits, analysis.Segments}}
	return job.Central(ctx, &spans, func(s *analysis.Shard) error {
		analysis.Waits.Each(s.In, 0, func(w *analysis.Wait) {
			if usermetric.IsSpan(s.Lanes.Thread(w.Lane), w.Metric) {
				m.monitor.Span(s.Lanes.Rank(w.Lane), usermetric.Span{From: w.Start, To: w.Stop(), Metric: w.Metric, Partner: s.Lanes.Rank(w.Cause)})
			}
		})
		analysis.Segments.Each(s.In, 0, func(segment *analysis.Segment) {
			from, to := s.Scope.Clip(segment.From), s.Scope.Clip(segment.To)
			m.monitor.Span(s.Lanes.Rank(segment.Lane), usermetric.Span{From: from, To: to, Metric: metric.CriticalPath, Partner: trace.NoRank})
		})
		return nil
	})
}

// advance ends a window. Calls that were entered before overdue hold nothing back.
func (m *userMetrics) advance(ranks []*rank, overdue trace.Ticks, last bool, soFar result.Stretch) result.UserMetrics {
	if m == nil {
		return result.UserMetrics{}
	}
	for id, held := range m.held {
		until := trace.MaxTicks
		if threads := ranks[id].threads; len(threads) > 0 && !last {
			until = threads[0].firstUnready(overdue)
		}
		given := 0
		for ; given < len(held) && held[given].event[0].Time < until; given++ {
			m.monitor.Events(trace.Rank(id), held[given].thread, held[given].event[:])
		}
		m.held[id] = held[:copy(held, held[given:])]
	}
	m.monitor.SetTotal(usermetric.Runtime, soFar.Runtime)
	for _, name := range []string{metric.LoadBalance, metric.CommunicationEfficiency, metric.ParallelEfficiency} {
		m.monitor.SetTotal(name, soFar.Totals[name])
	}
	if last {
		m.monitor.Finish()
	} else {
		m.monitor.Advance()
	}
	return m.monitor.Results()
}

// firstUnready is when the oldest call that has returned but is not ready was entered, of those after a time.
func (t *thread) firstUnready(after trace.Ticks) trace.Ticks {
	for ; len(t.unready) > 0; t.unready = t.unready[1:] {
		if c := t.unready[0]; c.missing > 0 && c.leave > after {
			return c.enter
		}
		t.unready[0] = nil
	}
	return trace.MaxTicks
}

func (m *userMetrics) warnings() (warnings []string) {
	if m == nil {
		return nil
	}
	if fault := cmp.Or(m.unread, m.fault); fault != nil {
		warnings = append(warnings, fmt.Sprintf("%s is not used, and the metrics stay as they were: %v", m.MetricsFile, fault))
	}
	if m.monitor.Late() > 0 {
		warnings = append(warnings, "some values of your metrics are left out, because their steps were over: is a step number used twice?")
	}
	return warnings
}
