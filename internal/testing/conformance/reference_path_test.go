package conformance

import (
	"cmp"
	"slices"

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

// present lists, for each rank with any record, the threads that speak for it: thread 0, or failing that the others.
func (r *reference) present() [][]*thread {
	var ranks [][]*thread
	for _, p := range r.ranks {
		threads := filter(p.threads, func(th *thread) bool {
			return len(th.records) > 0 && (th.number == 0 || len(p.main().records) == 0)
		})
		if len(threads) > 0 {
			ranks = append(ranks, threads)
		}
	}
	return ranks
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
			r.values.add(metric.CriticalPath.Name(), on.cell(path), float64(spent))
		}
		now = from
	}
	followed := map[*wait]bool{}
	for {
		var next *wait
		for _, w := range on.waits {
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
	if init := on.firstCall(trace.Init); init != nil && on.number == 0 {
		runBackTo(init.enter)
	} else {
		runBackTo(on.start())
	}
	r.window = finish - now
	r.imbalance()
}

func (r *reference) imbalance() {
	waiting := r.values.sum(metricNames(metric.ID.IsWait)...)
	var threaded []bool
	for _, p := range r.ranks {
		threaded = append(threaded, slices.ContainsFunc(p.threads[1:], (*thread).synchronises))
	}
	busiest := cells{}
	for at, spent := range r.values.cells[metric.Time.Name()] {
		if ofRank := (cell{at.path, at.rank, 0}); at.thread == 0 || threaded[at.rank] {
			busiest[ofRank] = max(busiest[ofRank], spent-waiting[at])
		}
	}
	onPath, busy := map[string]float64{}, map[string]float64{}
	for at, spent := range busiest {
		busy[at.path] += spent
	}
	path := r.values.cells[metric.CriticalPath.Name()]
	for at, spent := range path {
		onPath[at.path] += spent
	}
	for at, spent := range path {
		excess := max(0, onPath[at.path]-busy[at.path]/float64(len(r.present())))
		r.values.add(metric.CriticalPathImbalance.Name(), at, excess*spent/onPath[at.path])
	}
}

func (r *reference) efficiencies() {
	var sum, greatest trace.Ticks
	earliest, last := trace.MaxTicks, -trace.MaxTicks
	for _, threads := range r.present() {
		var useful trace.Ticks
		for _, th := range threads {
			from, to := th.run()
			useful = max(useful, th.useful(from, to))
			earliest, last = min(earliest, from), max(last, to)
		}
		sum, greatest = sum+useful, max(greatest, useful)
	}
	mean, runtime := ratio(float64(sum), float64(len(r.present()))), max(0, last-earliest)
	r.values.runtime = r.defs.Seconds(runtime)
	r.values.totals[metric.LoadBalance] = ratio(mean, float64(greatest))
	r.values.totals[metric.CommunicationEfficiency] = ratio(float64(greatest), float64(runtime))
	r.values.totals[metric.ParallelEfficiency] = ratio(mean, float64(runtime))
}

func (th *thread) run() (from, to trace.Ticks) {
	from, to = th.start(), th.end()
	if init := th.firstCall(trace.Init); init != nil && th.number == 0 {
		from = init.leave
	}
	if finalize := th.firstCall(trace.Finalize); finalize != nil && th.number == 0 {
		to = finalize.enter
	}
	return from, to
}

func (th *thread) useful(from, to trace.Ticks) (sum trace.Ticks) {
	for path, spent := range th.busy(from, to) {
		if !path.inMPI {
			sum += spent
		}
	}
	return sum
}

// ratio is 0 if the divisor is.
func ratio(dividend, divisor float64) float64 {
	if divisor == 0 {
		return 0
	}
	return dividend / divisor
}
