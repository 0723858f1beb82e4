package paraver_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"longpole/internal/analysis/analysistest"
	"longpole/internal/analysis/profile"
	"longpole/internal/format/paraver"
	"longpole/internal/format/split"
	. "longpole/internal/format/split/splittest" //nolint:revive // The tests read better.
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// record is a state if it has no events.
type record struct {
	task, thread    int
	from, to, state int64
	events          []int64
}

// wait is known from how a program was made.
type wait struct {
	metric   metric.ID
	from, to int64
}

// program is a trace as Extrae writes it, with its true waits. Its communicators are 1 for all tasks, and 2 for tasks 2 and 1.
type program struct {
	tasks, threads int
	records        []record
	waits          []wait
	// now is how far each task has come.
	now []int64
}

func (p *program) state(task, thread int, from, to, state int64) {
	p.records = append(p.records, record{task: task, thread: thread, from: from, to: to, state: state})
}

func (p *program) event(task, thread int, at int64, events ...int64) {
	p.records = append(p.records, record{task: task, thread: thread, from: at, to: at, events: events})
}

func (p *program) spend(task int, time, state int64) {
	p.state(task, 0, p.now[task], p.now[task]+time, state)
	p.now[task] += time
}

func (p *program) call(task int, until int64, events ...int64) {
	p.event(task, 0, p.now[task], events...)
	p.spend(task, until-p.now[task], map[int64]int64{50000001: 8, 50000002: 13, 50000003: 15}[events[0]])
	p.event(task, 0, until, events[0], 0)
}

func (p *program) allreduce(comm int64, members ...int) {
	var last int64
	for _, task := range members {
		last = max(last, p.now[task])
	}
	for _, task := range members {
		p.waits = append(p.waits, wait{metric.WaitNxN, p.now[task], last})
		p.call(task, last+20+int64(task), 50000002, 10, 50100001, 8, 50100002, 8, 50100004, comm)
	}
}

func (p *program) broadcast(root int) {
	sent := p.now[root]
	for task := range p.tasks {
		if task == root {
			p.call(task, sent+10, 50000002, 7, 50100001, 8, 50100002, 0, 50100004, 1, 50100003, 1)
			continue
		}
		p.waits = append(p.waits, wait{metric.LateBroadcast, p.now[task], sent})
		p.call(task, max(sent, p.now[task])+15, 50000002, 7, 50100001, 0, 50100002, 8, 50100004, 1)
	}
}

func (p *program) reduce(root int) {
	last := slices.Max(p.now)
	p.waits = append(p.waits, wait{metric.EarlyReduce, p.now[root], last})
	for task := range p.tasks {
		if task == root {
			p.call(task, last+15, 50000002, 9, 50100001, 0, 50100002, 8, 50100004, 1, 50100003, 1)
		} else {
			p.call(task, p.now[task]+10, 50000002, 9, 50100001, 8, 50100002, 0, 50100004, 1)
		}
	}
}

// steps makes a program in which task 2 is slow. between, if set, follows each step.
func steps(count int, between func(p *program, step int)) *program {
	p, random := &program{tasks: 4, threads: 1, now: make([]int64, 4)}, rand.New(rand.NewPCG(1, 2))
	work := func(usual, slow int64) {
		for task := range p.tasks {
			p.spend(task, map[bool]int64{false: usual, true: slow}[task == 2]+random.Int64N(usual/5), 1)
		}
	}
	for task := range p.tasks {
		p.call(task, 100, 50000003, 31)
	}
	for step := range count {
		work(1000, 3000)
		p.allreduce(1, 0, 1, 2, 3)
		work(300, 300)
		p.broadcast(step % p.tasks)
		work(200, 500)
		p.allreduce(2, 2, 1)
		if between != nil {
			between(p, step)
		}
	}
	work(50, 50)
	end := slices.Max(p.now) + 10
	for task := range p.tasks {
		p.call(task, end, 50000003, 32)
	}
	return p
}

func (p *program) text(records []record, duration int64, comment string) string {
	var b strings.Builder
	tasks := strings.Repeat(fmt.Sprintf(",%d:1", p.threads), p.tasks)[1:]
	fmt.Fprintf(&b, "#Paraver (01/02/2026 at 10:00):%d_ns:1(16):1:%d(%s),2\n", duration, p.tasks, tasks)
	if p.tasks == 4 {
		b.WriteString("c:1:1:4:1:2:3:4\nc:1:2:2:3:2\n")
	}
	b.WriteString(comment)
	slices.SortStableFunc(records, func(a, b record) int { return cmp.Compare(a.from, b.from) })
	for _, r := range records {
		kind, rest := 2, r.events
		if r.events == nil {
			kind, rest = 1, []int64{r.to, r.state}
		}
		fmt.Fprintf(&b, "%d:1:1:%d:%d:%d", kind, r.task+1, r.thread+1, r.from)
		for _, field := range rest {
			fmt.Fprintf(&b, ":%d", field)
		}
		b.WriteByte('\n')
	}
	return b.String()
}

func (p *program) end() int64 { return slices.Max(p.now) }

// filtered is the whole program, less the records that fail a test.
func (p *program) filtered(keep func(r *record) bool) string {
	var kept []record
	for _, r := range p.records {
		if keep(&r) {
			kept = append(kept, r)
		}
	}
	return p.text(kept, p.end(), "")
}

// cutter has the options of Paraver's.
type cutter struct{ breakStates, removeEdges, originalTime bool }

func (c cutter) cut(p *program, from, to int64) string {
	var kept []record
	open := map[[3]int64]int{}
	first, last := to, from
	slices.SortStableFunc(p.records, func(a, b record) int { return cmp.Compare(a.from, b.from) })
	for _, r := range p.records {
		isState := r.events == nil
		if r.from > to || r.to < from || isState && (r.to == from || c.removeEdges && (r.from < from || r.to > to)) {
			continue
		}
		if c.breakStates {
			r.from, r.to = max(r.from, from), min(r.to, to)
		}
		for pair := range slices.Chunk(r.events, 2) {
			key := [3]int64{int64(r.task), int64(r.thread), pair[0]}
			open[key] = max(0, open[key]+2*int(min(pair[1], 1))-1)
		}
		kept, first, last = append(kept, r), min(first, r.from), max(last, r.to)
	}
	var closing []record
	for key, count := range open {
		if count > 0 {
			closing = append(closing, record{task: int(key[0]), thread: int(key[1]), from: last, to: last, events: []int64{key[2], 0}})
		}
	}
	slices.SortFunc(closing, func(a, b record) int { return cmp.Compare(b.events[0], a.events[0]) })
	duration := last - first
	if kept = append(kept, closing...); c.originalTime {
		first, duration = 0, p.end()
	}
	for i := range kept {
		kept[i].from, kept[i].to = kept[i].from-first, kept[i].to-first
	}
	return p.text(kept, duration, fmt.Sprintf("#20260201100000:CUTTER:WXPARAVER:\"whole.prv\":%d:%d:%d\n", first, from, to))
}

// waited is the true waiting within a span. It can leave out waits that reach beyond that.
func (p *program) waited(m metric.ID, from, to int64, wholeOnly bool) (sum float64) {
	for _, w := range p.waits {
		if w.metric == m && (!wholeOnly || from <= w.from && w.to <= to) {
			sum += float64(max(0, min(w.to, to)-max(w.from, from)))
		}
	}
	return sum
}

// totalsOf is in ticks. It demands a trace without faults.
func totalsOf(t *testing.T, text string) map[metric.ID]float64 {
	t.Helper()
	tr, err := Split(t, paraver.Split, split.Limits{}, text, nil)
	Must(t, err)
	Listing(t, tr)
	totals := map[metric.ID]float64{}
	Must(t, analysistest.Analyse(t, tr, 1, 1<<20).WithProfile(t.Context(), func(p *profile.Profile) error {
		for m := range metric.All {
			totals[m] = p.Sum(m)
			if m.Info().Unit == metric.Seconds {
				totals[m] = math.Round(p.Sum(m) * float64(p.Defs.TicksPerSecond))
			}
		}
		return nil
	}))
	if damage := tr.Definitions().Damage; damage != nil || totals[metric.IncompleteCollectives] > 0 {
		t.Errorf("%v, and %g incomplete collectives", damage, totals[metric.IncompleteCollectives])
	}
	return totals
}

// within demands no waiting that is not true, and all that lies a margin away from a cut's ends.
func (p *program) within(t *testing.T, totals map[metric.ID]float64, m metric.ID, from, to, inner, outer int64) {
	t.Helper()
	least, most := p.waited(m, from+inner, to-inner, inner > 0), p.waited(m, from-outer, to+outer, false)
	if got := totals[m]; got < least || got > most {
		t.Errorf("from %d to %d, %s is %g, want %g to %g", from, to, m.Name(), got, least, most)
	}
}

func TestCutsKeepTheirWaits(t *testing.T) {
	const step = 4400
	p := steps(8, func(p *program, _ int) { p.reduce(0) })
	for name, c := range map[string]cutter{
		"states broken": {breakStates: true}, "states whole": {}, "states removed": {removeEdges: true}, "original time": {originalTime: true},
	} {
		t.Run(name, func(t *testing.T) {
			for from := int64(0); from < 2*step; from += 211 {
				to := from + 4*step + from*7%step
				totals := totalsOf(t, c.cut(p, from, to))
				if c.breakStates {
					p.within(t, totals, metric.WaitNxN, from, to, 0, 0)
				}
				p.within(t, totals, metric.WaitNxN, from, to, step/2, step)
				p.within(t, totals, metric.LateBroadcast, from, to, step/4, step)
				p.within(t, totals, metric.EarlyReduce, from, to, step/4, step)
			}
		})
	}
}

// Task 1 lags behind the root by most of a step, so a cut may begin after the root has left a broadcast and before that task comes.
func TestCutsWithNothingButBroadcasts(t *testing.T) {
	p := &program{tasks: 4, threads: 1, now: make([]int64, 4)}
	p.spend(1, 800, 1)
	for range 10 {
		for task, work := range []int64{1005, 1000, 400, 500} {
			p.spend(task, work, 1)
		}
		p.broadcast(0)
	}
	for from := int64(0); from < 3000; from += 67 {
		p.within(t, totalsOf(t, cutter{breakStates: true}.cut(p, from, from+6000)), metric.LateBroadcast, from, from+6000, 1000, 0)
	}
}

func analyse(t *testing.T, text string) *result.Summary {
	t.Helper()
	return Analyse(t, job.Request{Trace: Save(t, "run.prv", text)})
}

func blamesTask2(t *testing.T, s *result.Summary) {
	t.Helper()
	if len(s.Findings) == 0 || s.Findings[0].Kind != "load-imbalance" || !slices.Equal(s.Findings[0].Ranks, []int{2}) || len(s.Warnings) > 0 {
		t.Errorf("got %+v, %q and %v", s.Findings, s.Verdict, s.Warnings)
	}
}

func TestACutFindsTheSlowTask(t *testing.T) {
	p := steps(12, nil)
	for _, c := range []cutter{{breakStates: true}, {}} {
		s := analyse(t, c.cut(p, 6500, 41_000))
		if blamesTask2(t, s); s.Clocks != nil {
			t.Errorf("the cut makes the clocks seem wrong: %+v", s.Clocks)
		}
	}
}

func TestACutWithClocksThatDisagree(t *testing.T) {
	p := steps(12, nil)
	for i := range p.records {
		if r := &p.records[i]; r.task == 2 {
			r.from, r.to = r.from+60, r.to+60
		}
	}
	blamesTask2(t, Analyse(t, job.Request{Trace: Save(t, "run.prv", cutter{breakStates: true}.cut(p, 6500, 41_000)), CorrectClocks: true}))
}

func TestTimeWithTracingOffIsLeftOut(t *testing.T) {
	want := analyse(t, steps(8, nil).filtered(func(*record) bool { return true }))
	p := steps(8, func(p *program, step int) {
		for task := 0; task < p.tasks && step%3 == 0; task++ {
			p.event(task, 0, p.now[task], 40000012, 0)
			p.spend(task, 1e6+int64(task/3)*1e5, 14)
			p.event(task, 0, p.now[task], 40000012, 1)
		}
	})
	for name, keep := range map[string]func(*record) bool{
		"states": func(*record) bool { return true }, "only events": func(r *record) bool { return r.state != 14 },
	} {
		s := analyse(t, p.filtered(keep))
		blamesTask2(t, s)
		Near(t, name+": load balance", s.Totals["load_balance"], want.Totals["load_balance"], 1e-9)
		Near(t, name+": the run time", s.Runtime, want.Runtime, 0.35*want.Runtime)
		if !strings.Contains(strings.Join(s.Caveats, " "), "Tracing was off for 3.2") {
			t.Errorf("%s: the caveats are %q", name, s.Caveats)
		}
	}
}

func TestFilteredTraces(t *testing.T) {
	p := steps(8, nil)
	whole := analyse(t, p.filtered(func(*record) bool { return true }))
	t.Run("no states", func(t *testing.T) {
		s := analyse(t, p.filtered(func(r *record) bool { return r.events != nil }))
		blamesTask2(t, s)
		Near(t, "wait_nxn", s.Totals["wait_nxn"], whole.Totals["wait_nxn"], 1e-15)
	})
	t.Run("no communicators", func(t *testing.T) {
		s := analyse(t, p.filtered(func(r *record) bool { r.events = r.events[:min(len(r.events), 2)]; return true }))
		if got := s.Totals["wait_nxn"]; got < 0.7*whole.Totals["wait_nxn"] || got > whole.Totals["wait_nxn"] || s.Clocks != nil {
			t.Errorf("wait_nxn is %g of %g, and the clocks %+v", got, whole.Totals["wait_nxn"], s.Clocks)
		}
	})
	t.Run("only long calls", func(t *testing.T) {
		short := map[[2]int64]bool{}
		for _, r := range p.records {
			// The slow task comes last, and so has the shortest calls. It loses those of three steps in eight.
			if r.state == 13 && r.to-r.from < 30 && r.from > 10_000 && r.to < 20_000 {
				short[[2]int64{int64(r.task), r.from}], short[[2]int64{int64(r.task), r.to}] = true, true
			}
		}
		s := analyse(t, p.filtered(func(r *record) bool { return r.events == nil || !short[[2]int64{int64(r.task), r.from}] }))
		if got := s.Totals["wait_nxn"]; got < 0.6*whole.Totals["wait_nxn"] || got > whole.Totals["wait_nxn"] || len(s.Warnings) != 1 || s.Warnings[0].Kind != "missing-calls" {
			t.Errorf("wait_nxn is %g of %g, with %v", got, whole.Totals["wait_nxn"], s.Warnings)
		}
	})
	t.Run("some tasks", func(t *testing.T) {
		s := analyse(t, p.filtered(func(r *record) bool { return r.task > 0 }))
		blamesTask2(t, s)
	})
	// These show that time is lost, but not to whom.
	for name, keep := range map[string]func(*record) bool{
		"burst mode":       func(r *record) bool { return r.state == 1 || r.state == 15 },
		"long bursts":      func(r *record) bool { return r.state == 1 && r.to-r.from > 900 },
		"no events":        func(r *record) bool { return r.events == nil },
		"not the slow one": func(r *record) bool { return r.task != 2 },
	} {
		t.Run(name, func(t *testing.T) {
			s := analyse(t, p.filtered(keep))
			if len(s.NotAnalysed) != 1 || s.NotAnalysed[0].Kind != trace.Omitted.String() || s.NotAnalysed[0].Share < 0.3 || len(s.Warnings) > 0 ||
				strings.Contains(s.Structure.Description, "no communication") || slices.ContainsFunc(s.Faults(), func(f result.Finding) bool { return !slices.Equal(f.Ranks, []int{2}) }) {
				t.Errorf("got %+v, %q and %+v", s.NotAnalysed, s.Structure.Description, s.Findings)
			}
		})
	}
}
