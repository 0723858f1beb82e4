package conformance

import (
	"cmp"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// recorded lists the first threads that have any record.
func (r *reference) recorded() []*thread {
	var threads []*thread
	for _, p := range r.ranks {
		if len(p.main().records) > 0 {
			threads = append(threads, p.main())
		}
	}
	return threads
}

func (r *reference) criticalPath() {
	on := best(r.recorded(), func(a, b *thread) int { return cmp.Compare(b.end(), a.end()) })
	if on == nil {
		return
	}
	now := on.end()
	if last := latest(r.everyRanksFirst(trace.Finalize)); last != nil {
		on, now = last.done.thread, last.begin
	}
	finish := now
	runBackTo := func(from trace.Ticks) {
		from = min(from, now)
		for path, spent := range on.exclusive(from, now) {
			r.values.add(metric.CriticalPath.Name(), cell{path.text, on.rank, 0}, float64(spent))
		}
		now = from
	}
	followed := map[*wait]bool{}
	for {
		var next *wait
		for _, w := range r.ranks[on.rank].linked {
			if w.start < now && (next == nil || w.start > next.start) && !followed[w] {
				next = w
			}
		}
		if next == nil {
			break
		}
		followed[next] = true
		runBackTo(next.stop)
		on = next.cause.thread
	}
	if init := on.firstCall(trace.Init); init != nil {
		runBackTo(init.enter)
	} else {
		runBackTo(on.start())
	}
	r.window = finish - now
	r.imbalance()
}

func (r *reference) imbalance() {
	waiting := r.values.sum(metricNames(metric.ID.IsWait)...)
	onPath, busy := map[string]float64{}, map[string]float64{}
	for at, spent := range r.values.cells[metric.Time.Name()] {
		if at.thread == 0 {
			busy[at.path] += max(0, spent-waiting[at])
		}
	}
	path := r.values.cells[metric.CriticalPath.Name()]
	for at, spent := range path {
		onPath[at.path] += spent
	}
	for at, spent := range path {
		excess := max(0, onPath[at.path]-busy[at.path]/float64(len(r.recorded())))
		r.values.add(metric.CriticalPathImbalance.Name(), at, excess*spent/onPath[at.path])
	}
}

func (r *reference) efficiencies() {
	var sum, greatest trace.Ticks
	earliest, last := trace.MaxTicks, -trace.MaxTicks
	for _, th := range r.recorded() {
		from, to := th.start(), th.end()
		if init := th.firstCall(trace.Init); init != nil {
			from = init.leave
		}
		if finalize := th.firstCall(trace.Finalize); finalize != nil {
			to = finalize.enter
		}
		var useful trace.Ticks
		for path, spent := range th.exclusive(from, to) {
			if !path.inMPI {
				useful += spent
			}
		}
		sum, greatest = sum+useful, max(greatest, useful)
		earliest, last = min(earliest, from), max(last, to)
	}
	mean, runtime := ratio(float64(sum), float64(len(r.recorded()))), max(0, last-earliest)
	r.values.runtime = r.defs.Seconds(runtime)
	r.values.totals[metric.LoadBalance] = ratio(mean, float64(greatest))
	r.values.totals[metric.CommunicationEfficiency] = ratio(float64(greatest), float64(runtime))
	r.values.totals[metric.ParallelEfficiency] = ratio(mean, float64(runtime))
}

// ratio is 0 if the divisor is.
func ratio(dividend, divisor float64) float64 {
	if divisor == 0 {
		return 0
	}
	return dividend / divisor
}
