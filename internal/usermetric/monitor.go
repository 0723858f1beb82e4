package usermetric

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// A Monitor measures a run in progress. It is for one goroutine.
//
// Its final results are those of File.Evaluate, except as follows. An aggregate over steps that is
// used by step covers only the windows before. Step numbers must not fall: see Late. The metrics
// that only a whole run has, such as delay costs, are 0, and totals are those given to SetTotal.
//
// A step is evaluated once each rank that has had such steps has passed it. So one that stops
// having them holds the later ones back, until Finish or until a million cells are waiting.
type Monitor struct {
	run       Run
	totals    map[string]float64
	positions []position
	// groups holds the metrics that were added together, and shown all of them in the file's order.
	groups []*group
	shown  []shownOutput
}

type shownOutput struct {
	*output
	group *group
	// series is the place of its original among the group's outputs.
	series int
}

// shortestLiveSlice is in seconds.
const shortestLiveSlice = 0.001

// NewMonitor starts with no metrics. It must see all events, to number the steps of metrics that come later.
func NewMonitor(run Run) *Monitor {
	return &Monitor{run: run, totals: map[string]float64{}, positions: make([]position, len(run.Definitions().Processes))}
}

// Load replaces the metrics file. Metrics whose meaning is unchanged keep their values, and others start
// with their next step. An empty text removes all. After an error nothing has changed. Names are not
// checked, as the program may have yet to reach them.
func (m *Monitor) Load(text string) error {
	outputs, mentions, err := compile(text)
	if err != nil {
		return err
	}
	if _, err := link(outputs, mentions); err != nil {
		return err
	}
	for _, mention := range mentions {
		if mention.slice > 0 && mention.slice < shortestLiveSlice {
			return &Error{mention.line, "the slices are too short to follow while the program runs", "make them 1ms or longer"}
		}
	}
	shown, fresh := m.place(outputs)
	for _, c := range fresh {
		file, err := link(c.outputs, nil)
		if err != nil {
			return err
		}
		c.start(m, file)
	}
	m.shown, m.groups = shown, slices.DeleteFunc(append(m.groups, fresh...), func(c *group) bool {
		return !slices.ContainsFunc(shown, func(s shownOutput) bool { return s.group == c })
	})
	return nil
}

// place finds each output's group, and returns those that are new.
func (m *Monitor) place(outputs []*output) (shown []shownOutput, fresh []*group) {
	common := &group{}
	for _, out := range outputs {
		same := func(s shownOutput) bool { return s.root.key == out.root.key && (s.shown == nil) == (out.shown == nil) }
		if old := slices.IndexFunc(m.shown, same); old >= 0 {
			shown = append(shown, shownOutput{out, m.shown[old].group, m.shown[old].series})
			continue
		}
		c := common
		if out.root.hasProbeNumbers {
			c = &group{} // Its steps must not wait for another metric's probes, which may count at another pace.
		}
		if shown = append(shown, shownOutput{out, c, len(c.outputs)}); c.outputs == nil {
			fresh = append(fresh, c)
		}
		c.outputs = append(c.outputs, out)
	}
	return shown, fresh
}

// SetTotal gives the value so far of Runtime or of an efficiency.
func (m *Monitor) SetTotal(name string, value float64) { m.totals[name] = finite(value) }

// Events is Meter.Events for a rank.
func (m *Monitor) Events(rank trace.Rank, stream int, events []trace.Event) {
	m.positions[rank].follow(stream, events)
	for _, c := range m.groups {
		c.meters[rank].Events(stream, events)
	}
}

// Span is Meter.Span for a rank. Give a wait in the window in which its call returns, or earlier.
func (m *Monitor) Span(rank trace.Rank, span Span) {
	for _, c := range m.groups {
		c.meters[rank].Span(Span{max(span.From, c.since[rank]), span.To, span.Metric, span.Partner, span.Thread})
	}
}

// Advance ends a window, and evaluates the steps that all their ranks have completed.
func (m *Monitor) Advance() {
	for _, c := range m.groups {
		for _, meter := range c.meters {
			meter.settleWindow()
		}
		c.evaluate(false)
	}
}

// Finish ends the run, and evaluates all that is left. Only Results and Late may follow it.
func (m *Monitor) Finish() {
	for _, c := range m.groups {
		for _, meter := range c.meters {
			meter.Finish()
		}
		c.evaluate(true)
	}
}

// Results describes the run so far. The caller may keep it.
func (m *Monitor) Results() (results result.UserMetrics) {
	for _, c := range m.groups {
		c.evaluator.recordWhole()
	}
	for _, s := range m.shown {
		renamed := *s.group.evaluator.series[s.series]
		renamed.output = s.output
		renamed.report(&results)
	}
	return results
}

// Late counts the cells that were left out because their step had been evaluated already. That
// happens when a program uses a step number again, or a rank joins in long after the others.
func (m *Monitor) Late() (cells int64) {
	for _, c := range m.groups {
		cells += c.late
	}
	return cells
}

// settleWindow settles up to the call in progress, whose wait is not known yet, and emits the run's sums so far.
func (m *Meter) settleWindow() {
	until := m.now
	for depth := m.threads[0].Depth(); depth > 0; depth-- {
		if f := m.threads[0].At(depth); f.inMPI {
			until = min(until, f.enter)
		}
	}
	m.chargeTime()
	m.Settle(until)
	if whole := m.latest().steps[0]; whole != nil {
		whole.to = m.now
		m.emitStep(whole)
	}
}

func (c *group) start(m *Monitor, file *File) {
	c.evaluator = newEvaluator(file, m.run.Definitions(), m.totals)
	c.evaluator.pass = everyPass
	c.queues = make([]stepQueue, len(file.axes))
	binding := file.Bind(m.run, analysis.WholeRun, c.take)
	for rank := range m.positions {
		meter, since := binding.Meter(trace.Rank(rank)), -trace.MaxTicks
		if p := &m.positions[rank]; p.started {
			meter.resume(p)
			since = p.now
		}
		c.meters, c.since = append(c.meters, meter), append(c.since, since)
	}
}
