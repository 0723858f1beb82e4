package conformance

import (
	"flag"
	"fmt"
	"maps"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

var (
	programs  = flag.Int("programs", 48, "how many random programs go through the pipeline")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first random program")
)

// eachProgram runs a subtest, named after its seed, on each of some random programs.
func eachProgram(t *testing.T, count int, test func(*testing.T, *program, recipe)) {
	for i := range uint64(count) {
		seed := *firstSeed + i
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			p, made := generate(seed)
			t.Log(made)
			test(t, p, made)
		})
	}
}

// inBothModes runs a subtest with all kinds of wait, and one with the classic ones.
func inBothModes(t *testing.T, test func(t *testing.T, waits string)) {
	for _, waits := range []string{job.AllWaits, job.ClassicWaits} {
		t.Run(waits, func(t *testing.T) { test(t, waits) })
	}
}

func referenceOf(t *testing.T, source trace.Trace, waits string) (result *outcome, window float64) {
	t.Helper()
	if waits == job.ClassicWaits {
		source = withoutStreams(source)
	}
	result, window, err := analyse(source, waits)
	must(t, err)
	return result, window
}

func atMost(got, limit float64) bool { return got <= limit || nearly(got, limit) }

func checkInvariants(t *testing.T, o *outcome, window float64) {
	t.Helper()
	of := func(ids ...metric.ID) cells {
		var names []string
		for _, id := range ids {
			names = append(names, id.Name())
		}
		return o.sum(names...)
	}
	for _, name := range allMetrics {
		sameCells(t, name+" is not negative", cells{}, o.cells[name], func(zero, value float64) bool { return value >= zero })
		if sum := o.cells[name].total(); !nearly(sum, o.totals[name]) {
			t.Errorf("the cells of %s add up to %v, but its total is %v", name, sum, o.totals[name])
		}
	}
	if length := of(metric.CriticalPath).total(); !nearly(length, window) {
		t.Errorf("the critical path adds up to %v, but its window is %v long", length, window)
	}
	waits := metricNames(metric.ID.IsWait)
	if costs, waiting := of(metric.DelayShortTerm, metric.DelayLongTerm, metric.DelayUnexplained).total(), o.sum(waits...).total(); !nearly(costs, waiting) {
		t.Errorf("the delay costs add up to %v, but the waiting to %v", costs, waiting)
	}
	// Outside every region, only thread 0 has time.
	timed := of(metric.CriticalPath)
	maps.DeleteFunc(timed, func(at cell, _ float64) bool { return at.path == "" && at.thread > 0 })
	sameCells(t, "critical path within time", timed, of(metric.Time), atMost)
	sameCells(t, "imbalance within critical path", of(metric.CriticalPathImbalance), of(metric.CriticalPath), atMost)
	sameCells(t, "wrong order within late sender", of(metric.LateSenderWrongOrder), of(metric.LateSender), atMost)
	sameCells(t, "direct and indirect", of(metric.WaitDirect, metric.WaitIndirect), of(metric.LateSender, metric.LateReceiver), nearly)
	sameCells(t, "propagating and terminal", of(metric.WaitPropagating, metric.WaitTerminal), of(metric.LateSender, metric.LateReceiver), nearly)

	lost := o.sum(append(waits, metric.BarrierCompletion.Name(), metric.NxNCompletion.Name(), metric.InitCompletion.Name())...)
	inclusive := cells{}
	for at := range lost {
		for inner, spent := range o.cells[metric.Time.Name()] {
			if inner.rank == at.rank && inner.thread == at.thread && strings.HasPrefix(inner.path, at.path) {
				inclusive[at] += spent
			}
		}
	}
	sameCells(t, "waiting and completion within the call", lost, inclusive, atMost)
	if product := o.totals[metric.LoadBalance] * o.totals[metric.CommunicationEfficiency]; !nearly(product, o.totals[metric.ParallelEfficiency]) {
		t.Errorf("parallel efficiency is %v, but its factors give %v", o.totals[metric.ParallelEfficiency], product)
	}
}

func TestReferenceKeepsInvariants(t *testing.T) {
	eachProgram(t, 4**programs, func(t *testing.T, p *program, _ recipe) {
		inBothModes(t, func(t *testing.T, waits string) {
			result, window := referenceOf(t, p, waits)
			checkInvariants(t, result, window)
		})
	})
}

// A generator that made only broken or trivial programs would leave the other tests passing.
func TestRandomProgramsAreValidAndVaried(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(64) {
		p, made := generate(seed)
		result, _ := referenceOf(t, p, job.AllWaits)
		for name, total := range result.totals {
			if total > 0 {
				seen[name]++
			}
		}
		faults := []metric.ID{metric.UnmatchedSends, metric.UnmatchedReceives, metric.IncompleteCollectives}
		if !made.skewed {
			faults = append(faults, metric.ClockViolations)
		}
		for _, fault := range faults {
			if total := result.totals[fault.Name()]; total > 0 && !made.damaged {
				t.Errorf("%v: %s is %v", made, fault.Name(), total)
			}
		}
	}
	for _, name := range allMetrics {
		if seen[name] < 5 {
			t.Errorf("only %d programs have any %s", seen[name], name)
		}
	}
}
