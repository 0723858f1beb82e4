package conformance

import (
	"cmp"
	"maps"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// A parallelRegion is one execution by a team.
type parallelRegion struct {
	size int
	// shares holds the leader's, and then the members' in the order of their threads.
	shares []*share
	// fork is the leader's Fork, or else its TeamBegin. join is nil if it lacks a Fork or a Join.
	fork, join *record
	base       *callPath
}

// A share is what one thread does in a parallel region.
type share struct {
	region *parallelRegion
	// before is a member's record before its begin, and previous the share that ended there, if any.
	before, begin, end *record
	previous           *share
	frame              *call
	// barriers holds those that it has left, and inBarrier the one that it is in.
	barriers  []*call
	inBarrier *call
}

// teamState is what a walk knows of teams.
type teamState struct {
	// shares holds those that are open, innermost last, and ended is the last that closed.
	shares []*share
	ended  *share
	begun  map[uint64]int
	// last is the latest Fork, Join, TeamBegin or TeamEnd.
	last *record
}

func (t *teamState) isForking() bool { return t.last != nil && t.last.Kind == trace.Fork }

func (t *teamState) isJoining() bool {
	s := t.ended
	return s != nil && s.end == t.last && s == s.region.shares[0] && s.region.fork.Kind == trace.Fork
}

func (w *walk) teamEvent(e trace.Event) {
	switch e.Kind {
	case trace.Acquire, trace.Release:
		rec := w.note(e, nil)
		if c := w.top(); e.Kind == trace.Acquire && c.construct.TakesLock() && !c.locked && len(w.shares) > 0 && !w.isForking() && !w.isJoining() {
			c.locked = true
			rec.call = &call{thread: w.thread, construct: c.construct, path: c.path, first: w.changed}
		}
		return
	case trace.TeamBegin:
		w.beginShare(e)
	case trace.TeamEnd:
		if len(w.shares) == 0 {
			w.note(e, nil)
			return
		}
		w.endShare(e)
	default:
		rec := w.note(e, nil)
		if e.Kind == trace.Join && w.isJoining() {
			w.ended.region.join = rec
		}
	}
	w.last = w.records[len(w.records)-1]
}

// beginShare relies on the threads being walked in order: the first to reach a region leads it.
func (w *walk) beginShare(e trace.Event) {
	p, s := w.process, &share{}
	if w.begun == nil {
		w.begun = map[uint64]int{}
	}
	k := w.begun[e.Request]
	if e.Tag != 1 {
		w.begun[e.Request]++
	}
	if e.Tag != 1 && k < len(p.regions[e.Request]) {
		s.region, s.before, w.isWorker = p.regions[e.Request][k], w.records[len(w.records)-1], true
		if w.ended != nil && w.ended.end == s.before {
			s.previous = w.ended
		}
		s.frame = &call{region: trace.NoRegion, path: s.region.base}
		w.push(s.frame, trace.Event{Kind: trace.Mark, Time: min(max(s.region.fork.Time, s.before.Time), e.Time)})
		s.begin = w.note(e, nil)
	} else {
		s.begin = w.note(e, nil)
		s.region = &parallelRegion{size: int(e.Tag), fork: s.begin, base: w.path()}
		if w.isForking() {
			s.region.fork = w.last
		}
		if e.Tag != 1 {
			p.regions[e.Request] = append(p.regions[e.Request], s.region)
		}
	}
	s.region.shares, w.shares = append(s.region.shares, s), append(w.shares, s)
}

func (w *walk) endShare(e trace.Event) {
	w.ended, w.shares = w.shares[len(w.shares)-1], w.shares[:len(w.shares)-1]
	if depth := slices.Index(w.open, w.ended.frame); depth >= 0 {
		w.closeDownTo(depth, e.Time)
	}
	w.ended.end = w.note(e, nil)
}

// share is the innermost, or one that stands for none.
func (w *walk) share() *share {
	if len(w.shares) == 0 {
		return &share{}
	}
	return w.shares[len(w.shares)-1]
}

// enterBarrier follows an Enter. A barrier belongs to the innermost team, unless it lies inside another of that team.
func (w *walk) enterBarrier(c *call) {
	if s := w.share(); c.construct.IsBarrier() && s.inBarrier == nil {
		s.inBarrier, c.arrival = c, c.first
	}
}

// leaveBarrier follows a Leave, which has closed c and maybe more.
func (w *walk) leaveBarrier(c *call) {
	switch s := w.share(); {
	case s.inBarrier == nil:
	case s.inBarrier.last != nil:
		s.barriers, s.inBarrier = append(s.barriers, s.inBarrier), nil
	case w.top().construct.IsBarrier() && !c.construct.IsBarrier():
		s.inBarrier.arrival = w.changed
	}
}

// synchronises reports whether a thread has any record that can tie it to another.
func (th *thread) synchronises() bool {
	return th.firstCall(trace.Probes) != nil || len(th.posix)+len(th.awaitsTasks)+len(th.givesTasks) > 0 || slices.ContainsFunc(th.records, func(rec *record) bool {
		switch rec.Kind {
		case trace.Enter, trace.Leave, trace.Mark, trace.CollectiveBegin, trace.Fork, trace.Join, trace.TeamEnd, trace.Object:
			return false
		case trace.TeamBegin:
			return rec.Tag != 1
		case trace.Acquire:
			return rec.call != nil
		default:
			return true
		}
	})
}

func (r *reference) threadWaits() {
	for _, p := range r.ranks {
		for _, id := range slices.Sorted(maps.Keys(p.regions)) {
			var team []partner
			for _, region := range p.regions[id] {
				for _, s := range region.shares {
					if th := s.begin.thread; !slices.Contains(team, th.partner(th)) {
						team = append(team, th.partner(th))
					}
				}
			}
			for _, region := range p.regions[id] {
				r.forkWaits(region, team)
				r.barrierWaits(region, team)
				r.joinWait(region, team)
			}
		}
		r.lockWaits(p)
		r.posixWaits(p)
		for _, th := range p.threads[1:] {
			r.startWait(p.main(), th)
		}
	}
}

// waitAt adds a wait at a point, which intervals from there skip.
func (r *reference) waitAt(own *point, kind metric.ID, start, stop trace.Ticks, causing *point) {
	r.addWait(&wait{kind: kind, at: own.at, cause: causing.at, start: start, stop: stop, own: own, causing: causing})
	own.skip = max(0, stop-start)
}

func (r *reference) forkWaits(region *parallelRegion, team []partner) {
	if len(region.shares) < 2 {
		return
	}
	fork := addPoint(region.fork, region.fork, forks, team...)
	for _, s := range region.shares[1:] {
		start := s.before.Time
		if s.previous != nil && s.previous.region.join != nil {
			start = min(start, s.previous.region.join.Time)
		}
		r.waitAt(addPoint(s.begin, s.before, isForked), metric.None, start, min(fork.enter, s.begin.Time), fork)
	}
}

// latestPoint picks the first of those that are reached last.
func latestPoint(points []*point) *point {
	return best(points, func(a, b *point) int { return cmp.Compare(b.enter, a.enter) })
}

func (r *reference) joinWait(region *parallelRegion, team []partner) {
	var ends []*point
	for _, s := range region.shares[1:] {
		if region.join != nil && s.end.Time <= region.join.Time {
			ends = append(ends, addPoint(s.end, s.end, plain, team...))
		}
	}
	if last, end := latestPoint(ends), region.shares[0].end; last != nil {
		r.waitAt(addPoint(region.join, end, joins, team...), metric.None, end.Time, last.enter, last)
	}
}

var waitIn = map[trace.Construct]metric.ID{
	trace.ImplicitBarrier: metric.WaitImplicitBarrier, trace.ExplicitBarrier: metric.WaitExplicitBarrier,
	trace.Critical: metric.WaitCritical, trace.LockCall: metric.WaitLock,
}

func (r *reference) barrierWaits(region *parallelRegion, team []partner) {
	for j := 0; ; j++ {
		present := filter(region.shares, func(s *share) bool { return j < len(s.barriers) })
		if len(present) < max(2, region.size) {
			return
		}
		if len(present) != region.size {
			continue
		}
		var points []*point
		for _, s := range present {
			points = append(points, addPoint(s.barriers[j].last, s.barriers[j].arrival, plain, team...))
		}
		last := latestPoint(points)
		for _, p := range points {
			c := p.at.call
			r.waitAt(p, waitIn[c.construct], p.enter, min(last.enter, c.leave), last)
		}
	}
}

func (r *reference) lockWaits(p *process) {
	type acquisition struct {
		lock   uint64
		number uint32
	}
	releases := map[acquisition]*record{}
	for _, rec := range filter(p.records, func(rec *record) bool { return rec.Kind == trace.Release }) {
		releases[acquisition{rec.Request, rec.Tag}] = rec
	}
	for _, rec := range filter(p.records, func(rec *record) bool { return rec.Kind == trace.Acquire && rec.call != nil }) {
		release := releases[acquisition{rec.Request, rec.Tag - 1}]
		if release == nil || release.thread == rec.thread || min(release.Time, rec.Time) <= rec.call.first.Time {
			continue
		}
		own := addPoint(rec, rec.call.first, plain, rec.thread.partner(release.thread))
		causing := addPoint(release, release, plain, release.thread.partner(rec.thread))
		r.waitAt(own, waitIn[rec.call.construct], own.enter, min(release.Time, rec.Time), causing)
	}
}

// startWait needs no point on thread 0: no interval reaches back over its wait, so there is nothing to explain.
func (r *reference) startWait(main, th *thread) {
	if len(main.records) == 0 || !th.synchronises() {
		return
	}
	// A Mark after the lane's own is a member's frame.
	begin, first := th.records[0], th.records[1]
	if stop := min(first.Time, main.end()); first.Kind != trace.Mark && stop > begin.Time {
		own := addPoint(begin, begin, starts)
		r.addWait(&wait{kind: metric.None, at: begin, cause: main.records[0], start: begin.Time, stop: stop, own: own})
	}
}
