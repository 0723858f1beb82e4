// Package diff compares two analysed runs, A before and B after, call path by call path.
package diff

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/view/report"
)

const (
	// mostPlaces bounds each list of call paths.
	mostPlaces = 50
	// sameGain is the share of the run time by which a finding's gain may move and count as unchanged.
	sameGain = 0.01
)

// Diff is what `diff --json` prints. Times are seconds, and waiting is a mean per rank.
type Diff struct {
	A       Run  `json:"a"`
	B       Run  `json:"b"`
	Runtime Pair `json:"runtime"`
	// StartUp, ShutDown and Unexplained are set if both jobs have them.
	StartUp      *Pair           `json:"start_up,omitempty"`
	ShutDown     *Pair           `json:"shut_down,omitempty"`
	Unexplained  *Pair           `json:"unexplained,omitempty"`
	Efficiencies map[string]Pair `json:"efficiencies"`
	Waiting      Pair            `json:"waiting"`
	// WaitKinds is keyed by metric.
	WaitKinds map[string]Pair `json:"wait_kinds"`
	// Waits and CriticalPath list the call paths that changed most, the most first.
	Waits        []Change        `json:"waits"`
	CriticalPath []Change        `json:"critical_path"`
	Findings     []FindingChange `json:"findings"`
	// Factors lists the efficiencies that are worth showing.
	Factors []metric.Factor `json:"-"`
}

// Run identifies one side.
type Run struct {
	Job   string `json:"job"`
	Trace string `json:"trace"`
	Ranks int    `json:"ranks"`

	name, scope string
	// rankWord is "rank" in the words of the run's library.
	rankWord string
	// cutShort says that the trace ends before the run did, or lacks part of it.
	cutShort bool
	phase    string
	window   job.Window
	steps    job.StepRange
}

// Pair is a figure in both runs. Change is B less A.
type Pair struct {
	A      float64 `json:"a"`
	B      float64 `json:"b"`
	Change float64 `json:"change"`
}

func pair(a, b float64) Pair { return Pair{a, b, b - a} }

func both(a, b *float64) *Pair {
	if a == nil || b == nil {
		return nil
	}
	return new(pair(*a, *b))
}

// unexplained is a mean per rank, and nil for a job that was stored before such time was measured.
func unexplained(s *result.Summary) *float64 {
	if s.Unexplained != nil {
		return new(s.PerRank(s.Unexplained.Seconds))
	}
	if _, measured := s.Totals[metric.Efficiency]; measured {
		return new(0.0)
	}
	return nil
}

// Part is time beside the run time.
type Part struct {
	Title string
	Pair
}

// Outside lists start-up and shut-down, if both jobs have them.
func (d *Diff) Outside() (parts []Part) {
	if d.StartUp != nil {
		parts = append(parts, Part{"start-up", *d.StartUp})
	}
	if d.ShutDown != nil {
		parts = append(parts, Part{"shut-down", *d.ShutDown})
	}
	return parts
}

// whole is the run time with those.
func (d *Diff) whole() Pair {
	whole := d.Runtime
	for _, part := range d.Outside() {
		whole = pair(whole.A+part.A, whole.B+part.B)
	}
	return whole
}

// Change is a call path's time in both runs. Place is B's, if B has time there.
type Change struct {
	result.Place
	// Metric is the kind of waiting, in a list of waits.
	Metric string `json:"metric,omitempty"`
	Pair
}

// The values of FindingChange.Status.
const (
	statusNew       = "new"
	statusGone      = "gone"
	statusChanged   = "changed"
	statusUnchanged = "unchanged"
)

// FindingChange is a finding of one kind at one call path, in either run or both.
type FindingChange struct {
	Status string          `json:"status"`
	A      *result.Finding `json:"a"`
	B      *result.Finding `json:"b"`
}

// Compare matches two runs, whose rank counts and executables' names may differ.
func Compare(a, b *Profile) *Diff {
	m := &matcher{[2]*Profile{a, b}, programRegions(a, b), map[call]key{}}
	sa, sb := a.Summary, b.Summary
	d := &Diff{
		A: describe(sa), B: describe(sb),
		Runtime:      pair(sa.Runtime, sb.Runtime),
		Efficiencies: map[string]Pair{},
		Waiting:      pair(sa.PerRank(metric.Waiting(sa.Totals)), sb.PerRank(metric.Waiting(sb.Totals))),
		WaitKinds:    map[string]Pair{},
		Waits:        m.changes(metric.ID.IsWait),
		CriticalPath: m.changes(func(id metric.ID) bool { return id == metric.CriticalPath }),
		Findings:     m.findings(),
		Factors:      metric.Factors(sa.Totals, sb.Totals),
	}
	d.StartUp, d.ShutDown, d.Unexplained = both(sa.StartUp, sb.StartUp), both(sa.ShutDown, sb.ShutDown), both(unexplained(sa), unexplained(sb))
	for _, name := range metric.Efficiencies() {
		inA, okA := metric.Value(sa.Totals, name)
		inB, okB := metric.Value(sb.Totals, name)
		if okA && okB {
			d.Efficiencies[name] = pair(inA, inB)
		}
	}
	for id := range metric.Waits {
		if id.IsIn(sa.Totals) || id.IsIn(sb.Totals) {
			d.WaitKinds[id.Name()] = pair(sa.PerRank(sa.Totals[id.Name()]), sb.PerRank(sb.Totals[id.Name()]))
		}
	}
	return d
}

// SlowerByMoreThan reports whether B's run time exceeds A's by more than a share of A's, alone or
// with start-up and shut-down. A long start-up thus hides no regression of the run.
func (d *Diff) SlowerByMoreThan(share float64) bool {
	// A run that is slower by exactly the share must not fail on rounding.
	const rounding = 1e-12
	exceeds := func(p Pair) bool { return p.Change > (share+rounding)*p.A }
	return exceeds(d.Runtime) || exceeds(d.whole())
}

// Comparable returns why the run times cannot show whether B is a regression, or nil.
func (d *Diff) Comparable() error {
	switch {
	case d.A.Job == d.B.Job:
		return fmt.Errorf("A and B are both job %s", d.A.Job) //nolint:staticcheck // A is a name.
	case d.A.phase != d.B.phase || d.A.window != d.B.window || d.A.steps != d.B.steps:
		const whole = "the whole run"
		return fmt.Errorf("the jobs cover different parts of their runs (A: %s; B: %s)", cmp.Or(d.A.scope, whole), cmp.Or(d.B.scope, whole))
	case d.A.cutShort:
		return errors.New("the trace of A is cut short")
	case d.B.cutShort:
		return errors.New("the trace of B is cut short")
	}
	return nil
}

func describe(s *result.Summary) Run {
	cutShort := slices.ContainsFunc(s.Warnings, func(w result.Warning) bool {
		return slices.Contains([]string{"unfinished-run", "truncated-file", "missing-file", "corrupt-file"}, w.Kind)
	})
	return Run{s.Job, s.Trace, s.Ranks, report.TraceName(s), report.Scope(s), s.Say("rank"), cutShort, s.Request.Phase, *cmp.Or(s.Request.Window, &job.Window{}), *cmp.Or(s.Request.Steps, &job.StepRange{})}
}

func (m *matcher) changes(wanted func(metric.ID) bool) []Change {
	type cell struct {
		id   metric.ID
		path key
	}
	type row struct {
		id        metric.ID
		seconds   [2]float64
		run, node int
	}
	var rows []*row
	byCell := map[cell]*row{}
	for run, p := range m.runs {
		keys := m.treeKeys(run)
		for id := range metric.All {
			if !wanted(id) {
				continue
			}
			for _, t := range p.Totals[id] {
				r := byCell[cell{id, keys[t.Path]}]
				if r == nil {
					r = &row{id: id}
					byCell[cell{id, keys[t.Path]}], rows = r, append(rows, r)
				}
				if id.IsWait() {
					t.Sum = p.Summary.PerRank(t.Sum)
				}
				r.seconds[run] += t.Sum
				r.run, r.node = run, int(t.Path)
			}
		}
	}
	size := func(r *row) float64 { return math.Abs(r.seconds[1] - r.seconds[0]) }
	slices.SortStableFunc(rows, func(x, y *row) int {
		return cmp.Or(cmp.Compare(size(y), size(x)), cmp.Compare(y.seconds[1], x.seconds[1]))
	})
	changes := []Change{}
	for _, r := range rows[:min(len(rows), mostPlaces)] {
		c := Change{Place: m.runs[r.run].Tree.Place(r.node), Pair: pair(r.seconds[0], r.seconds[1])}
		if r.id.IsWait() {
			c.Metric = r.id.Name()
		}
		changes = append(changes, c)
	}
	return changes
}

// findings lists B's in their order, then those that only A has.
func (m *matcher) findings() []FindingChange {
	a, b := m.runs[0].Summary, m.runs[1].Summary
	unmatched := slices.Clone(a.Findings)
	changes := []FindingChange{}
	for _, after := range b.Findings {
		at := slices.IndexFunc(unmatched, func(before result.Finding) bool {
			return before.Kind == after.Kind && m.pathKey(0, before.CallPath) == m.pathKey(1, after.CallPath)
		})
		if at < 0 {
			changes = append(changes, FindingChange{statusNew, nil, &after})
			continue
		}
		before, status := unmatched[at], statusChanged
		unmatched = slices.Delete(unmatched, at, at+1)
		if math.Abs(after.Gain-before.Gain) <= sameGain*max(a.Runtime, b.Runtime) && slices.Equal(before.Ranks, after.Ranks) {
			status = statusUnchanged
		}
		changes = append(changes, FindingChange{status, &before, &after})
	}
	for _, before := range unmatched {
		changes = append(changes, FindingChange{statusGone, &before, nil})
	}
	return changes
}
