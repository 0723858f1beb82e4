package timeline

import (
	"cmp"
	"context"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// Chain is a wait and those behind it.
type Chain struct {
	// Each of Waits held up the cause of the one before.
	Waits []result.Wait
	// Cut is set if the chain goes on beyond maxLinks.
	Cut bool
	// Since is when the last wait's two threads had last been in step. What its cause did from then on started the chain.
	Since trace.Ticks
}

const (
	maxLinks = 128
	// lookBack is how many pages of a rank's earlier waits are searched.
	lookBack = 3
)

// WaitAt finds the wait that fills most of a span of the time of a rank's first thread and its queues, or nil.
func (j *Job) WaitAt(rank trace.Rank, from, to trace.Ticks) (*result.Wait, error) {
	return j.WaitOn(rank, MainAndQueues, from, to)
}

// WaitOn is WaitAt for one thread, or for MainAndQueues. The wait's metric may be Stuck.
func (j *Job) WaitOn(rank trace.Rank, thread int64, from, to trace.Ticks) (*result.Wait, error) {
	if !j.hasRank(rank) {
		return nil, nil
	}
	var found *result.Wait
	var most trace.Ticks
	to = max(to, from+1)
	err := j.eachShownWait(Window{from, to, []trace.Rank{rank}}, thread, func(_ int, w *result.Wait) {
		if part := min(w.Stop(), to) - max(w.Start, from); part > most {
			found, most = new(*w), part
		}
	})
	return found, err
}

// Follow goes from a wait to the thread that caused it, and on from there for as long as that
// thread's own waiting, since the two were last in step, explains half of the wait or more.
func (j *Job) Follow(ctx context.Context, wait result.Wait) (*Chain, error) {
	chain := &Chain{}
	for ctx.Err() == nil {
		if chain.Waits = append(chain.Waits, wait); wait.Metric == Stuck {
			return chain, nil
		}
		own, err := j.waitsUntil(wait.Rank, wait.Thread, wait.Start)
		if err != nil {
			return nil, err
		}
		causes, err := j.waitsUntil(wait.Cause, wait.CauseThread, wait.Stop())
		if err != nil {
			return nil, err
		}
		chain.Since = max(j.Layout.From, lastMeeting(&wait, own, causes))
		shared := j.sharedRegion(&wait)
		for _, w := range causes {
			if !j.isUnder(int(w.Path), shared) {
				chain.Since = max(chain.Since, w.Stop())
			}
		}
		// Waiting for its own threads makes a rank late only as far as the other does less of it.
		if wait.Rank != wait.Cause && 2*(forThreads(causes, chain.Since)-forThreads(own, chain.Since)) < wait.Length {
			causes = slices.DeleteFunc(causes, func(w result.Wait) bool { return w.Metric.IsThreadLoss() })
		}
		var longest result.Wait
		var sum trace.Ticks
		for _, inner := range slices.Backward(causes) {
			if inner.Stop() <= chain.Since || sum >= wait.Length {
				break
			}
			if sum += inner.Length; inner.Length > longest.Length {
				longest = inner
			}
		}
		// Skewed clocks can make waits look like a cycle.
		if 2*sum < wait.Length || sum == 0 || slices.Contains(chain.Waits, longest) {
			return chain, nil
		}
		if chain.Cut = len(chain.Waits) == maxLinks; chain.Cut {
			return chain, nil
		}
		wait = longest
	}
	return nil, ctx.Err()
}

func forThreads(waits []result.Wait, since trace.Ticks) (sum trace.Ticks) {
	for _, w := range waits {
		if w.Metric.IsThreadLoss() && w.Stop() > since {
			sum += w.Length
		}
	}
	return sum
}

// waitsUntil returns a thread's latest waits that had ended by some time, in the order of their ends.
// Those of a first thread and its queues go together.
func (j *Job) waitsUntil(rank trace.Rank, thread int64, until trace.Ticks) ([]result.Wait, error) {
	thread = j.side(rank, thread)
	zones := j.zonesOf(Window{-trace.MaxTicks, until, []trace.Rank{rank}}, thread)
	var waits []result.Wait
	err := j.eachWaitPage(zones[max(0, len(zones)-lookBack):], func(page []result.Wait) {
		for _, w := range page {
			if w.Rank == rank && j.isAmong(rank, w.Thread, thread) && w.Stop() <= until {
				waits = append(waits, w)
			}
		}
	})
	slices.SortStableFunc(waits, func(a, b result.Wait) int { return cmp.Compare(a.Stop(), b.Stop()) })
	return waits, err
}

// sharedRegion is the call path of the parallel region in which threads waited for each other, and 0 for
// any other wait. The fork put them in step, so nothing outside that region can explain the wait.
func (j *Job) sharedRegion(wait *result.Wait) int {
	if !wait.Metric.IsThreadLoss() {
		return 0
	}
	path := int(wait.Path)
	for path > 0 && j.Tree[path].Construct != trace.Parallel {
		path = j.Tree[path].Parent
	}
	return path
}

func (j *Job) isUnder(path, top int) bool {
	for top > 0 && path > top {
		path = j.Tree[path].Parent
	}
	return top == 0 || path == top
}

// lastMeeting is when one of a wait's two sides last waited for the other, or both for a third in one collective.
func lastMeeting(wait *result.Wait, own, causes []result.Wait) trace.Ticks {
	type release struct {
		rank   trace.Rank
		thread int64
		at     trace.Ticks
		metric metric.ID
	}
	// Any thread of another rank stands for that rank.
	isFor := func(w result.Wait, rank trace.Rank, thread int64) bool {
		return w.Cause == rank && (w.Rank != rank || w.CauseThread == thread)
	}
	met, shared := -trace.MaxTicks, map[release]bool{}
	for _, w := range own {
		if isFor(w, wait.Cause, wait.CauseThread) {
			met = max(met, w.Stop())
		} else if !w.Metric.IsPairwise() {
			shared[release{w.Cause, w.CauseThread, w.Stop(), w.Metric}] = true
		}
	}
	for _, w := range causes {
		if isFor(w, wait.Rank, wait.Thread) || shared[release{w.Cause, w.CauseThread, w.Stop(), w.Metric}] {
			met = max(met, w.Stop())
		}
	}
	return met
}

// Work is a call path's time on the two sides of a wait.
type Work struct {
	Path          int
	Cause, Waiter trace.Ticks
	// Thread is the cause's that did it.
	Thread int64
}

// Origin finds the computation that started a chain: the call path in which the last cause's thread spent most
// time beyond its waiter's. It is communication only if no computation comes near, and nil if nothing took longer.
// It is also nil if the cause is a worker whose work explains less than half of the wait, as when it was forked late.
func (j *Job) Origin(ctx context.Context, source Source, chain *Chain) (*Work, error) {
	last := chain.Waits[len(chain.Waits)-1]
	if last.Metric == Stuck {
		return nil, nil
	}
	if j.Queues != nil && j.side(last.Cause, last.CauseThread) == MainAndQueues && last.Rank != last.Cause {
		return j.originOnQueues(ctx, source, chain)
	}
	profile := func(rank trace.Rank, thread int64, until trace.Ticks) ([]trace.Ticks, error) {
		return j.profile(ctx, source, Lane{rank, thread}, chain.Since, until)
	}
	cause, err := profile(last.Cause, last.CauseThread, last.Stop())
	if err != nil {
		return nil, err
	}
	waiter, err := profile(last.Rank, last.Thread, last.Start)
	if err != nil {
		return nil, err
	}
	if last.Thread > 0 && last.Rank != last.Cause {
		// What its master did before the fork held the waiter back too.
		master, err := profile(last.Rank, 0, last.Start)
		if err != nil {
			return nil, err
		}
		for path, time := range master {
			waiter[path] = cmp.Or(waiter[path], time)
		}
	}
	var origin *Work
	var most, explained, idle trace.Ticks
	shared := j.sharedRegion(&last)
	for path, communicates := range j.Tree.InCommunication() {
		excess := cause[path] - waiter[path]
		if excess <= 0 || !j.isUnder(path, shared) {
			continue
		}
		explained += excess
		if j.awaitsThreads(path) {
			idle += excess
		}
		if communicates || j.awaitsThreads(path) {
			excess /= 4
		}
		if excess > most {
			origin, most = &Work{path, cause[path], waiter[path], last.CauseThread}, excess
		}
	}
	if last.Rank != last.Cause && 2*idle >= last.Length {
		if work, err := j.originOnWorkers(ctx, source, chain); err != nil || work != nil && work.Cause-work.Waiter > most {
			return work, err
		}
	}
	if last.CauseThread > 0 && 2*explained < last.Length {
		return nil, nil
	}
	return origin, nil
}

func (j *Job) awaitsThreads(path int) bool {
	construct := j.Tree[path].Construct
	return construct.IsBarrier() || construct == trace.LockCall || construct == trace.TaskWait || construct.IsPOSIX()
}

// comparedThreads is how many of a rank's threads are searched for an origin.
const comparedThreads = 64

// originOnWorkers is for a cause that was idle for its own threads, as in a join. It compares each of those with the waiter's of the same number.
func (j *Job) originOnWorkers(ctx context.Context, source Source, chain *Chain) (origin *Work, err error) {
	last, communicates := chain.Waits[len(chain.Waits)-1], j.Tree.InCommunication()
	for thread := range int64(min(j.threads[last.Cause], comparedThreads)) {
		cause, err := j.profile(ctx, source, Lane{last.Cause, thread}, chain.Since, last.Stop())
		waiter := make([]trace.Ticks, len(j.Tree))
		if err == nil && thread < int64(j.threads[last.Rank]) {
			waiter, err = j.profile(ctx, source, Lane{last.Rank, thread}, chain.Since, last.Start)
		}
		if err != nil {
			return nil, err
		}
		for path := range cause {
			if w := (Work{path, cause[path], waiter[path], thread}); w.Cause > w.Waiter && !communicates[path] && !j.awaitsThreads(path) &&
				(origin == nil || w.Cause-w.Waiter > origin.Cause-origin.Waiter) {
				origin = &w
			}
		}
	}
	return origin, nil
}

// profile is a lane's time in each call path.
func (j *Job) profile(ctx context.Context, source Source, lane Lane, from, to trace.Ticks) ([]trace.Ticks, error) {
	d, err := j.read(ctx, source, Query{Window: Window{min(from, to), to, []trace.Rank{lane.Rank}}, Profile: true, Thread: lane.Thread})
	if err != nil {
		return nil, err
	}
	if lane.Thread > 0 {
		d.Profile[0] = 0 // A worker is idle there.
	}
	return d.Profile, nil
}

// originOnQueues compares two ranks with all their queues. The host runs beside its GPU, so it is blamed only if the GPU's work explains less than half of the wait.
func (j *Job) originOnQueues(ctx context.Context, source Source, chain *Chain) (*Work, error) {
	last := chain.Waits[len(chain.Waits)-1]
	works, most := make([]Work, len(j.Tree)), make([]trace.Ticks, len(j.Tree))
	for _, rank := range []trace.Rank{last.Cause, last.Rank} {
		until := last.Start
		if rank == last.Cause {
			until = last.Stop()
		}
		for _, lane := range append(j.queuesOf(rank), Lane{Rank: rank}) {
			times, err := j.profile(ctx, source, lane, chain.Since, until)
			if err != nil {
				return nil, err
			}
			for path, time := range times {
				if w := &works[path]; rank != last.Cause {
					w.Waiter += time
				} else if w.Path, w.Cause = path, w.Cause+time; time > most[path] {
					w.Thread, most[path] = lane.Thread, time
				}
			}
		}
	}
	var onGPU, onHost Work
	var explained trace.Ticks
	for path, communicates := range j.Tree.InCommunication() {
		w, best := works[path], &onHost
		if communicates || j.Tree[path].Paradigm == trace.GPU {
			continue
		}
		if kind := j.Tree[path].Paradigm; kind == trace.Kernel || kind == trace.Copy {
			best, explained = &onGPU, explained+w.Cause-w.Waiter
		}
		if w.Cause-w.Waiter > best.Cause-best.Waiter {
			*best = w
		}
	}
	switch {
	case onGPU.Cause > 0 && (2*explained >= last.Length || onHost.Cause == 0):
		return &onGPU, nil
	case onHost.Cause > 0:
		return &onHost, nil
	}
	return nil, nil
}
