package delay

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// chain is what Link needs on the main lane of a rank with queues, whose history is that of analysis.Chains.
type chain struct {
	// threads is indexed by local path, and empty on any other lane.
	threads []int64
	// start is that of an excerpt's run.
	start      trace.Ticks
	overlapped *table.Table[int64]
	waits      *table.Writer[movedWait]
}

func (c *chain) thread(path analysis.LocalPath) int64 {
	if int(path) >= len(c.threads) {
		return 0
	}
	return c.threads[path]
}

func (c *chain) isOverlapped(p *analysis.Point) bool {
	return p.Flags.Has(analysis.Moved) && p.Flags.Thread() > 0 && holds(c.overlapped, -p.Row)
}

func (l *linker) openChain(lane trace.Lane) {
	c, s := &l.chain, l.shard
	if c.threads, c.start = c.threads[:0], -trace.MaxTicks; lane != l.parties.main || !s.OnChain(lane) {
		return
	}
	analysis.ChainThreads.EachBlock(s.In, int64(s.Lanes.Rank(lane)), func(threads []int64) { c.threads = append(c.threads, threads...) })
	if c.overlapped.Open(int64(s.Lanes.Rank(lane))); s.Defs.Excerpt {
		c.start = s.Info(lane).Start
	}
}

func (l *linker) passUnweighed(p *analysis.Point) {
	switch {
	case p.Flags.Has(analysis.Caused):
		l.observer.Caused(p.Partner.Lane(), p.Stop)
	case p.Flags.Has(analysis.Waited):
		*l.intervals.Add() = interval{Flags: unweighed}
		w := l.waits.Add()
		*w = l.waitAt(p, p.Record.Lane())
		l.observer.Waited(w)
	}
}

func (l *linker) waitAt(p *analysis.Point, lane trace.Lane) analysis.Wait {
	return analysis.Wait{Lane: lane, Start: p.Stop - p.Length, Length: p.Length, Cause: p.Partner.Lane(), Metric: p.Flags.Metric(), Path: l.shard.Paths[p.Flags.Path()]}
}

// visitMoved leaves the history where the lanes part, and returns the part of that row which lies before.
func (l *linker) visitMoved(p *analysis.Point) (skip trace.Ticks) {
	l.history.seekTime(trace.Ticks(p.Row))
	switch {
	case p.Flags.Has(analysis.Caused):
		l.reply(p)
	case p.Flags.Has(analysis.Waited):
		l.waitOnChain(p)
	}
	return l.history.seekTime(p.Skip)
}

// waitOnChain counts a wait in the history only as far as the chain runs through it. The rest was hidden behind other work.
func (l *linker) waitOnChain(p *analysis.Point) {
	l.describeWaiter(p, moved)
	w := movedWait{Wait: l.waitAt(p, l.parties.main+trace.Lane(p.Flags.Thread()))}
	var local analysis.LocalPath
	analysis.EachSpan(l.history.timeline, w.Start, w.Stop(), func(path analysis.LocalPath, from, to trace.Ticks) {
		if l.paths[path] == w.Path {
			local, w.Held = path, w.Held+to-from
		}
	})
	if l.history.addWait(p.Stop, w.Held, local); w.Start < l.chain.start {
		w.Early = min(w.Length, l.chain.start-w.Start)
		w.Start, w.Length = w.Start+w.Early, w.Length-w.Early
	}
	if since, _ := l.since(w.Cause); since.serial > 0 {
		w.Before = max(0, min(l.history.timeline.At(since.row).Time+since.skip-w.Start, w.Length-1))
	}
	*l.chain.waits.Add() = w
}
