package live

import (
	"cmp"
	"slices"

	"longpole/internal/trace"
)

// An excerpt is a window as a trace. It has the records of only those messages and collectives that
// a ready call needs, at all their ends, so that they match as they do in the whole run.
//
// Each region has two ids. The odd one is for calls that must not wait here, because they
// have been analysed or are not ready: it passes them off as polls.
type excerpt struct {
	source     Source
	ranks      []*rank
	operations []*operation
}

func newExcerpt(source Source, ranks []*rank, ready []*call) *excerpt {
	x := &excerpt{source: source, ranks: ranks}
	for _, c := range ready {
		// A probe whose receive has no send would take the next one in the excerpt for its own.
		c.waits = !c.traits.Has(trace.Probes) || c.needs[0].group != nil
		c.include()
		for _, o := range c.needs {
			x.include(o)
		}
		c.needs = nil
	}
	return x
}

func (c *call) include() {
	if !c.inWindow {
		c.inWindow, c.thread.earlier = true, append(c.thread.earlier, c)
	}
}

func (x *excerpt) include(o *operation) {
	if o.inWindow {
		return
	}
	for _, member := range o.group {
		member.inWindow, x.operations = true, append(x.operations, member)
		for i := range member.records[:member.count] {
			r := &member.records[i]
			r.call.include()
			r.call.records = append(r.call.records, r)
		}
	}
}

// forget clears the window's marks, and lets go of all that no pending operation refers to.
func (x *excerpt) forget() {
	for _, o := range x.operations {
		o.inWindow = false
	}
	for _, r := range x.ranks {
		for _, t := range r.threads {
			for _, c := range t.earlier {
				c.inWindow, c.waits, c.records = false, false, nil
			}
			for _, s := range t.steps {
				if c := s.call; c != nil {
					c.inWindow, c.waits, c.records = false, false, nil
				}
			}
			clear(t.steps)
			t.steps, t.earlier = t.steps[:0], nil
		}
	}
}

func (x *excerpt) Definitions() *trace.Definitions { return x.source.Definitions() }
func (x *excerpt) Size(trace.Rank) int64           { return 0 }
func (x *excerpt) NewReader() trace.Reader         { return &excerptReader{excerpt: x} }

func (x *excerpt) Region(id trace.RegionID) trace.Region {
	region := x.source.Region(id / 2)
	// The loops have been joined already.
	if region.Traits &^= trace.Repeats; id%2 == 1 {
		region.Traits = trace.Communication | trace.Polls
	}
	return region
}

type excerptReader struct {
	*excerpt
	events []trace.Event
	read   int
	place  *frame
}

func (r *excerptReader) Open(id trace.Rank, stream int) error {
	if r.events, r.read, r.place = r.events[:0], 0, nil; stream >= len(r.ranks[id].threads) {
		return nil
	}
	t := r.ranks[id].threads[stream]
	slices.SortFunc(t.earlier, func(a, b *call) int { return cmp.Compare(a.number, b.number) })
	for _, c := range t.earlier {
		r.step(step{at: c.enter, place: c.place, call: c})
	}
	for i, s := range t.steps {
		// Time outside all regions counts only between records.
		if r.step(s); s.call == nil && (i == 0 || i == len(t.steps)-1) {
			r.events = append(r.events, trace.Event{Time: s.at, Kind: trace.Mark})
		}
	}
	return nil
}

func (r *excerptReader) step(s step) {
	r.moveTo(s.at, s.place)
	if s.meeting != nil {
		r.events = append(r.events, *s.meeting)
	}
	c := s.call
	if c == nil {
		return
	}
	region := 2*c.region + 1
	if c.waits {
		region--
	}
	r.events = append(r.events, trace.Event{Time: c.enter, Kind: trace.Enter, Region: region})
	if c.waits && c.polled {
		r.events = append(r.events, trace.Event{Time: c.enter, Kind: trace.Polled})
	}
	slices.SortFunc(c.records, func(a, b *record) int { return cmp.Compare(a.number, b.number) })
	for _, record := range c.records {
		r.events = append(r.events, record.event)
	}
	r.events = append(r.events, trace.Event{Time: c.leave, Kind: trace.Leave, Region: region})
}

func (r *excerptReader) moveTo(at trace.Ticks, place *frame) {
	switch {
	case place == r.place:
	case r.place.level() >= place.level():
		r.events, r.place = append(r.events, trace.Event{Time: at, Kind: trace.Leave, Region: 2 * r.place.region}), r.place.outer
		r.moveTo(at, place)
	default:
		r.moveTo(at, place.outer)
		r.events, r.place = append(r.events, trace.Event{Time: at, Kind: trace.Enter, Region: 2 * place.region}), place
	}
}

func (r *excerptReader) Read(batch []trace.Event) (int, error) {
	n := copy(batch, r.events[r.read:])
	r.read += n
	return n, nil
}

func (r *excerptReader) Tally() trace.Tally { return trace.Tally{} }
func (r *excerptReader) Close() error       { return nil }
