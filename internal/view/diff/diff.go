// Package diff compares analysed runs, A before and B after, call path by call path. Each side may have several runs.
package diff

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/view/align"
)

// mostPlaces bounds each list of call paths.
const mostPlaces = 50

// Diff is what `diff --json` prints. Times are seconds, and waiting is a mean per rank.
type Diff struct {
	A Side `json:"a"`
	B Side `json:"b"`
	// Notes are sentences on how far the comparison can be trusted.
	Notes []string `json:"notes"`
	// Caveats are the notes of the jobs' own reports.
	Caveats []string `json:"caveats"`
	Runtime Pair     `json:"runtime"`
	// StartUp, ShutDown and Unexplained are set if all jobs have them.
	StartUp      *Pair           `json:"start_up,omitempty"`
	ShutDown     *Pair           `json:"shut_down,omitempty"`
	Unexplained  *Pair           `json:"unexplained,omitempty"`
	Efficiencies map[string]Pair `json:"efficiencies"`
	Waiting      Pair            `json:"waiting"`
	// WaitKinds is keyed by metric.
	WaitKinds map[string]Pair `json:"wait_kinds"`
	// Waits and CriticalPath list the call paths that changed most, the most first. Those within the spread come last.
	Waits        []Change        `json:"waits"`
	CriticalPath []Change        `json:"critical_path"`
	Findings     []FindingChange `json:"findings"`
	// Factors lists the efficiencies that are worth showing.
	Factors []metric.Factor `json:"-"`
	// whole is the run time with start-up and shut-down.
	whole Pair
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

// Outside lists start-up and shut-down, if all jobs have them.
func (d *Diff) Outside() (parts []Part) {
	if d.StartUp != nil {
		parts = append(parts, Part{"start-up", *d.StartUp})
	}
	if d.ShutDown != nil {
		parts = append(parts, Part{"shut-down", *d.ShutDown})
	}
	return parts
}

// Change is a call path's time on both sides. Place is B's, if B has the call path.
type Change struct {
	result.Place
	// Metric is the kind of waiting, in a list of waits.
	Metric string `json:"metric,omitempty"`
	Pair
}

// comparison holds the runs of both sides.
type comparison struct {
	// runs has A's, and from firstB on B's.
	runs   []*Profile
	firstB int
	*align.Union
	// seconds has each run's time.
	seconds map[cell][]float64
}

// cell is a metric at a call path of the united tree.
type cell struct {
	metric metric.ID
	path   int
}

// Compare matches the runs of two sides, whose rank counts and executables' names may differ. It fails for a side without runs, or with one twice.
func Compare(a, b []*Profile) (*Diff, error) {
	sideA, errA := newSide("A", a)
	sideB, errB := newSide("B", b)
	if err := cmp.Or(errA, errB); err != nil {
		return nil, err
	}
	c := newComparison(a, b)
	d := &Diff{
		A: sideA, B: sideB, Notes: []string{},
		Runtime:      c.figure(func(s *result.Summary) float64 { return s.Runtime }),
		StartUp:      c.ifKnown(func(s *result.Summary) *float64 { return s.StartUp }),
		ShutDown:     c.ifKnown(func(s *result.Summary) *float64 { return s.ShutDown }),
		Unexplained:  c.ifKnown(unexplained),
		Waiting:      c.figure(func(s *result.Summary) float64 { return s.PerRank(metric.Waiting(s.Totals)) }),
		Waits:        c.changes(metric.ID.IsWait),
		CriticalPath: c.changes(func(id metric.ID) bool { return id == metric.CriticalPath }),
	}
	d.whole = c.figure(func(s *result.Summary) float64 {
		whole := s.Runtime
		if d.StartUp != nil {
			whole += *s.StartUp
		}
		if d.ShutDown != nil {
			whole += *s.ShutDown
		}
		return whole
	})
	d.Findings = c.findings(d.Runtime)
	d.addTotals(c)
	d.addNotes()
	return d, nil
}

func newComparison(a, b []*Profile) *comparison {
	c := &comparison{runs: slices.Concat(a, b), firstB: len(a), seconds: map[cell][]float64{}}
	c.Union = align.Unite(withoutPrograms(c.runs))
	for run, p := range c.runs {
		for id, totals := range p.Totals {
			for _, t := range totals {
				at := cell{id, c.Paths[run][t.Path]}
				if c.seconds[at] == nil {
					c.seconds[at] = make([]float64, len(c.runs))
				}
				if id.IsWait() {
					t.Sum = p.Summary.PerRank(t.Sum)
				}
				c.seconds[at][run] += t.Sum
			}
		}
	}
	return c
}

func (d *Diff) addTotals(c *comparison) {
	var totals []map[string]float64
	for _, run := range c.runs {
		totals = append(totals, run.Summary.Totals)
	}
	d.Factors, d.Efficiencies, d.WaitKinds = metric.Factors(totals...), map[string]Pair{}, map[string]Pair{}
	for _, name := range metric.Efficiencies() {
		p := c.ifKnown(func(s *result.Summary) *float64 {
			if value, known := metric.Value(s.Totals, name); known {
				return &value
			}
			return nil
		})
		if p != nil {
			d.Efficiencies[name] = *p
		}
	}
	for id := range metric.Waits {
		if slices.ContainsFunc(totals, id.IsIn) {
			d.WaitKinds[id.Name()] = c.figure(func(s *result.Summary) float64 { return s.PerRank(s.Totals[id.Name()]) })
		}
	}
}

func (c *comparison) pair(byRun []float64) Pair { return pair(byRun[:c.firstB], byRun[c.firstB:]) }

func (c *comparison) figure(of func(*result.Summary) float64) Pair {
	byRun := make([]float64, len(c.runs))
	for i, run := range c.runs {
		byRun[i] = of(run.Summary)
	}
	return c.pair(byRun)
}

// ifKnown is nil unless every run has the figure.
func (c *comparison) ifKnown(of func(*result.Summary) *float64) *Pair {
	if slices.ContainsFunc(c.runs, func(run *Profile) bool { return of(run.Summary) == nil }) {
		return nil
	}
	return new(c.figure(func(s *result.Summary) float64 { return *of(s) }))
}

// SlowerByMoreThan reports whether B's run time exceeds A's by more than a share of A's, and beyond any known
// spread, alone or with start-up and shut-down. A long start-up thus hides no regression of the run.
func (d *Diff) SlowerByMoreThan(share float64) bool {
	// A run that is slower by exactly the share must not fail on rounding.
	const rounding = 1e-12
	exceeds := func(p Pair) bool { return !p.WithinSpread() && p.Change > (share+rounding)*p.A }
	return exceeds(d.Runtime) || exceeds(d.whole)
}

func (c *comparison) changes(wanted func(metric.ID) bool) []Change {
	pairs := map[cell]Pair{}
	for at, byRun := range c.seconds {
		if wanted(at.metric) {
			pairs[at] = c.pair(byRun)
		}
	}
	beyond := func(p Pair) float64 {
		if p.WithinSpread() {
			return 0
		}
		return math.Abs(p.Change)
	}
	cells := slices.SortedFunc(maps.Keys(pairs), func(x, y cell) int {
		p, q := pairs[x], pairs[y]
		return cmp.Or(cmp.Compare(beyond(q), beyond(p)), cmp.Compare(math.Abs(q.Change), math.Abs(p.Change)), cmp.Compare(q.B, p.B),
			cmp.Compare(x.path, y.path), cmp.Compare(x.metric.Name(), y.metric.Name()))
	})
	changes := []Change{}
	for _, at := range cells[:min(len(cells), mostPlaces)] {
		change := Change{Place: c.place(at.path), Pair: pairs[at]}
		if at.metric.IsWait() {
			change.Metric = at.metric.Name()
		}
		changes = append(changes, change)
	}
	return changes
}

// place spells out a united call path as the last run that has it does, with its executable's name.
func (c *comparison) place(united int) result.Place {
	place := c.Tree.Place(united)
	for run, paths := range slices.Backward(c.Paths) {
		for path, at := range slices.Backward(paths) {
			if at == united {
				place.CallPath = c.runs[run].Tree.Names(path)
				return place
			}
		}
	}
	return place
}
