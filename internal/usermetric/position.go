package usermetric

import (
	"math/bits"

	"longpole/internal/trace"
)

// A position is what a new Meter must know of a rank's past.
type position struct {
	started bool
	now     trace.Ticks
	stacks  []trace.Stack[visit]
	// regions counts the main thread's visits, and samples those of each counter.
	regions map[trace.RegionID]*visitCount
	samples map[trace.CounterID]int64
}

type visit struct {
	region trace.RegionID
	enter  trace.Ticks
}

type visitCount struct{ outermost, depth int64 }

func (p *position) follow(stream int, events []trace.Event) {
	if len(events) == 0 {
		return
	}
	if !p.started {
		*p = position{started: true, now: events[0].Time, regions: map[trace.RegionID]*visitCount{}, samples: map[trace.CounterID]int64{}}
	}
	for stream >= len(p.stacks) {
		p.stacks = append(p.stacks, trace.Stack[visit]{})
		p.stacks[len(p.stacks)-1].Reset(visit{})
	}
	p.now = max(p.now, events[len(events)-1].Time)
	for i := range events {
		switch e := &events[i]; e.Kind {
		case trace.Enter:
			p.enter(stream, e)
		case trace.Leave:
			p.leave(stream, e.Region)
		case trace.Sample:
			p.samples[e.Counter]++
		}
	}
}

func (p *position) enter(stream int, e *trace.Event) {
	if p.stacks[stream].Enter(e.Region, visit{e.Region, e.Time}); stream > 0 {
		return
	}
	count := p.regions[e.Region]
	if count == nil {
		count = &visitCount{}
		p.regions[e.Region] = count
	}
	if count.depth++; count.depth == 1 {
		count.outermost++
	}
}

func (p *position) leave(stream int, region trace.RegionID) {
	stack := &p.stacks[stream]
	for range stack.Closes(region) {
		if stream == 0 {
			p.regions[stack.Top().region].depth--
		}
		stack.Pop()
	}
}

// resume brings a new Meter to a position. No step that is under way is measured, but for slices of time.
func (m *Meter) resume(p *position) {
	count := func(marks Regions, n int64) {
		for ; marks != 0; marks &= marks - 1 {
			m.marks[bits.TrailingZeros64(uint64(marks))] += n
		}
	}
	for region, visits := range p.regions {
		count(m.region(region).marks, visits.outermost)
	}
	for counter, n := range p.samples {
		count(m.counter(counter), n)
	}
	for stream, stack := range p.stacks {
		for depth := range stack.Depth() {
			v := stack.At(depth + 1)
			m.push(m.thread(stream), v.region, v.enter)
		}
	}
	m.advance(p.now)
	m.setOpen(m.threads[0].Top())
	m.running, m.charged = true, m.now
	m.cutSlices()
}
