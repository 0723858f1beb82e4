package paraver

import (
	"cmp"
	"slices"

	"longpole/internal/format/split"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// previewer goes through the marks of a task: the few items, of all its threads, whose meaning depends on other
// threads or tasks. It turns those of OpenMP into items, collectives into visits, and times with tracing off into edges.
// A mark has its thread in more.
type previewer struct {
	*run
	items  *split.Poster[item]
	visits *split.Poster[visit]
	edges  *split.Poster[edge]
	teams  teamFinder

	// of is the task's rank in the file.
	of      trace.Rank
	task    *task
	instant []item
	// open has each thread's visit that has not ended, if its eventType is set, and counts the visits by communicator.
	open   []visit
	counts map[trace.CommID]int64
	// offSince is set from an event that switches tracing off. offUntil is how long it is known to stay so.
	offSince, offUntil trace.Ticks
	operations         map[[2]int64]trace.Collective
}

const never trace.Ticks = -1

func (r *run) preview(*trace.Definitions) error {
	return r.marks.Collect(func(ws *table.Workspace) split.Collector[item] {
		p := &previewer{
			run: r, items: r.items.NewPoster(ws), visits: r.visits.NewPoster(ws), edges: r.edges.NewPoster(ws),
			counts: map[trace.CommID]int64{}, operations: map[[2]int64]trace.Collective{},
		}
		p.teams = teamFinder{names: r.names, items: p.items}
		return p
	})
}

func (p *previewer) Finish() {
	p.items.Finish()
	p.visits.Finish()
	p.edges.Finish()
}

func (p *previewer) Collect(stream split.Stream, turn int64, marks *table.Sorter[item]) {
	p.items.Turn(previewTurn + turn)
	p.visits.Turn(turn)
	p.of, p.task, p.offSince, p.offUntil = stream.Rank(), &p.tasks[stream.Rank()], never, 0
	if !p.task.recorded {
		return
	}
	threads := p.processes[p.of].Threads
	p.open = append(p.open[:0], make([]visit, threads)...)
	p.teams.start(p.of, threads, min(p.task.first, marks.Peek().time))
	for batch := marks.Batch(); len(batch) > 0; batch = marks.Batch() {
		for _, mark := range batch {
			if mark.time = min(mark.time, p.task.end); len(p.instant) == longestInstant || len(p.instant) > 0 && mark.time != p.instant[0].time {
				p.takeInstant()
			}
			p.instant = append(p.instant, mark)
		}
	}
	p.takeInstant()
	p.switchOn(p.task.end)
	p.teams.finish(min(p.task.end, p.horizon))
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for id, count := range p.counts {
		c := &p.comms[id]
		if c.callers++; c.callers == 1 || count < c.fewest {
			c.fewest = count
		}
		c.most = max(c.most, count)
	}
	clear(p.counts)
}

func (p *previewer) takeInstant() {
	slices.SortStableFunc(p.instant, func(a, b item) int { return cmp.Compare(a.more, b.more) })
	p.teams.take(p.instant)
	for rest := p.instant; len(rest) > 0; {
		marks := ofOneThread(rest)
		rest = rest[len(marks):]
		p.followTracing(marks)
		p.followCalls(marks)
	}
	p.instant = p.instant[:0]
}

// ofOneThread returns the marks at the start that have the same thread.
func ofOneThread(marks []item) []item {
	n := 1
	for n < len(marks) && marks[n].more == marks[0].more {
		n++
	}
	return marks[:n]
}

func (p *previewer) followCalls(marks []item) {
	now, thread := marks[0].time, marks[0].more
	open, first := &p.open[thread], true
	for i, mark := range marks {
		if mark.kind != callItem {
			continue
		}
		if open.eventType != 0 && (mark.value != 0 || mark.which == open.eventType) {
			p.endVisit(open, now)
		} else if mark.value == 0 && thread == 0 && first && now <= p.task.firstCall && p.task.unentered.eventType == 0 {
			p.task.unentered.eventType, p.task.unentered.exit = mark.which, now
		}
		if mark.value == 0 {
			continue
		}
		if op := p.operation(&mark); op != trace.OtherCollective {
			e := p.describeCollective(p.of, op, detailsOf(marks, i, first))
			*open = visit{
				begin: now, stream: split.StreamOf(p.of, int(thread)), eventType: mark.which, call: mark.value,
				op: int64(op), comm: int64(e.Comm), bytes: max(e.Bytes, e.Received), root: trace.Rank(e.Peer),
			}
		}
		first = false
	}
}

func (p *previewer) operation(call *item) trace.Collective {
	key := [2]int64{call.which, call.value}
	op, known := p.operations[key]
	if !known {
		op = p.names.call(call.which, call.value).collective
		p.operations[key] = op
	}
	return op
}

func (p *previewer) endVisit(v *visit, at trace.Ticks) {
	if v.end = at; v.comm != int64(trace.NoComm) && len(p.comms[v.comm].members) > 1 {
		p.visits.Post(split.Stream(v.comm), *v)
		p.counts[trace.CommID(v.comm)]++
	}
	if p.seen.has&(hasOffStates|hasOffEvents) != 0 && v.stream.Thread() == 0 {
		postSpan(p.edges, max(v.begin, p.offUntil), v.end, 0)
	}
	v.eventType = 0
}

// followTracing goes by the states, or by the events if a filter has left only those.
func (p *previewer) followTracing(marks []item) {
	for _, mark := range marks {
		switch switches := mark.kind == detailItem && mark.which == tracing; {
		case mark.kind == stateItem:
			postSpan(p.edges, max(mark.time, p.offUntil), trace.Ticks(mark.value), 1)
			p.offUntil = max(p.offUntil, trace.Ticks(mark.value))
		case p.seen.has&hasOffStates != 0:
		case switches && mark.value == 0 && p.offSince == never:
			p.offSince = mark.time
		case mark.value != 0 && (switches || mark.kind == callItem):
			p.switchOn(mark.time)
		}
	}
}

func (p *previewer) switchOn(at trace.Ticks) {
	if p.offSince != never && at > p.offSince {
		postSpan(p.edges, p.offSince, at, 1)
		p.items.Post(split.StreamOf(p.of, 0), item{time: p.offSince, kind: stateItem, which: tracingOff, value: int64(at)})
		p.offUntil = at
	}
	p.offSince = never
}
