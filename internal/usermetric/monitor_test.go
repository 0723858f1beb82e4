package usermetric

import (
	"strings"
	"testing"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// play gives a monitor the events from one time up to another, in windows, with each wait once it is over.
func (s *script) play(m *Monitor, from, to, window trace.Ticks) {
	for ; from < to; from += window {
		scope := analysis.Scope{From: from, To: min(from+window, to)}
		for rank, events := range s.events {
			for i := range events {
				if scope.Holds(events[i].Time) {
					m.Events(trace.Rank(rank), 0, events[i:i+1])
				}
			}
			for _, span := range s.spans[rank] {
				if scope.Holds(span.To) {
					m.Span(trace.Rank(rank), span)
				}
			}
		}
		m.Advance()
	}
}

func load(t *testing.T, m *Monitor, text string) {
	t.Helper()
	if err := m.Load(text); err != nil {
		t.Fatal(err)
	}
}

func TestWindowsGiveThePostMortemValues(t *testing.T) {
	s := solver(3)
	for text, want := range solverValues {
		if strings.Contains(text, "mean(waiting, steps)") {
			continue // It is used by step, and so covers only the windows before.
		}
		for _, window := range []trace.Ticks{1, 7, 50} {
			m := NewMonitor(s)
			m.SetTotal(Runtime, 30)
			load(t, m, text)
			s.play(m, 0, 50, window)
			m.Finish()
			if got := outline(m.Results()); got != want || m.Late() != 0 {
				t.Errorf("in windows of %d,\n%s\ngives %q with %d late, want %q", window, text, got, m.Late(), want)
			}
		}
	}
}

func TestMetricsComeAndGoWhileTheProgramRuns(t *testing.T) {
	const first, second = "per time_step\nw = sum(waiting, ranks)\n", "per time_step\nb = bytes_sent.inside(\"time_step\").on(0)\n"
	s := solver(5)
	m := NewMonitor(s)
	expect := func(want string, metrics int) {
		t.Helper()
		if results := m.Results(); len(results.Metrics) != metrics || metrics > 0 && outline(results) != want {
			t.Errorf("got %+v, want %d metrics and %q", results, metrics, want)
		}
	}
	load(t, m, first)
	s.play(m, 0, 25, 1)
	expect("1:30 s", 1)
	if m.Load("x = (") == nil {
		t.Error("a mistake was loaded")
	}
	load(t, m, second+strings.Replace(first, "w =", "renamed =", 1))
	s.play(m, 25, 45, 1)
	expect("1:30 2:20 3:10 s", 2)
	load(t, m, second)
	s.play(m, 45, 55, 1)
	expect("3:308 4:408 B", 1)
	if len(m.groups) != 1 {
		t.Errorf("%d groups are still measured", len(m.groups))
	}
	load(t, m, "")
	expect("", 0)
}

func TestAMonitorHoldsNoMoreAsTheRunGoesOn(t *testing.T) {
	s := solver(200)
	m := NewMonitor(s)
	load(t, m, "a = at(\"refine_mesh\")\nw = waiting\nper time_step\nx = waiting\nper end of residual\ny = time\nper 3s\nz = waiting")
	s.play(m, 0, 2000, 20)
	held := 0
	for _, q := range m.groups[0].queues {
		held += q.cells
	}
	for _, meter := range m.groups[0].meters {
		held += len(meter.history) + len(meter.closed) + len(meter.spans)
	}
	if results := m.Results(); held > 100 || results.Metrics[0].Count != 199 || results.Metrics[2].Count != 6*198 {
		t.Errorf("it holds %d things, and has %d and %d values", held, results.Metrics[0].Count, results.Metrics[2].Count)
	}
}
