package kineto

import (
	"cmp"
	"slices"

	"longpole/internal/table"
	"longpole/internal/trace"
)

const (
	// maxTies bounds how many spans with one start are put in order together, and maxDepth how many may be open.
	maxTies, maxDepth = 1 << 12, 1 << 14
	// maxTicks leaves room for the ranks' origins to differ.
	maxTicks = trace.MaxTicks / 4
)

// layOut fills the file's spans.
func (f *file) layOut() {
	byTime := table.NewSorter[span](f.ws)
	var ties []span
	flush := func() {
		// Of two that last as long, the frame or the annotation encloses the operator, and that the call.
		slices.SortStableFunc(ties, func(a, b span) int {
			return cmp.Or(cmp.Compare(b.To, a.To), cmp.Compare(f.meanings[a.meaning].role, f.meanings[b.meaning].role))
		})
		f.spans.Append(ties)
		ties = ties[:0]
	}
	f.byLane.Sort()
	for s := f.byLane.Peek(); s != nil; {
		id := s.lane
		for ; s != nil && s.lane == id; s = f.byLane.Peek() {
			if s.From >= f.zero && s.From-f.zero < maxTicks && s.To-s.From < maxTicks {
				s.From, s.To = s.From-f.zero, s.To-f.zero
				s.key = int64(s.From)
				*byTime.Add() = *s
			} else {
				f.unusable++
			}
			f.byLane.Next()
		}
		l := f.lanes[id]
		l.first = f.spans.Len()
		byTime.Drain(func(s *span) {
			if len(ties) > 0 && (ties[0].From != s.From || len(ties) == maxTies) {
				flush()
			}
			ties = append(ties, *s)
		})
		flush()
		l.end = f.spans.Len()
	}
}

func (f *file) roleOf(s *span) role { return f.meanings[s.meaning].role }

// firmness says which of two spans that cross keeps its times. Python frames cross the steps and annotations that they start and end.
func (r role) firmness() int {
	switch {
	case r.isFrame():
		return 0
	case r == step:
		return 2
	}
	return 1
}

// nest shortens the spans of a thread that cross.
func (f *file) nest(l *lane) {
	type opened struct {
		index    int64
		end      trace.Ticks
		firmness int
	}
	var open []opened
	for i := l.first; i < l.end; i++ {
		s := *f.spans.At(i)
		if s.flags&dropped != 0 {
			continue
		}
		firmness := f.roleOf(&s).firmness()
		for ; len(open) > 0; open = open[:len(open)-1] {
			outer := open[len(open)-1]
			if outer.end <= s.From {
				continue
			}
			if outer.end >= s.To {
				break
			}
			// Between equals, the one gives way that loses less by it.
			if cmp.Or(outer.firmness-firmness, cmp.Compare(outer.end-s.From, s.To-outer.end)) >= 0 {
				s.To, f.spans.Edit(i).To = outer.end, outer.end
				break
			}
			f.spans.Edit(outer.index).To = s.From
		}
		if len(open) < maxDepth {
			open = append(open, opened{i, s.To, firmness})
		} else {
			f.spans.Edit(i).To = s.From
		}
	}
}

// A visitor is told where a thread's spans start and end. open has those around the span, from the outermost.
type visitor interface {
	enter(s *span, open []span)
	leave(s *span, open []span)
}

// walk visits the spans of a thread that nest has been through. Their key is then their position.
func (f *file) walk(l *lane, v visitor) {
	var open []span
	leaveUntil := func(at trace.Ticks) {
		for last := len(open) - 1; last >= 0 && open[last].To <= at; last-- {
			v.leave(&open[last], open[:last])
			open = open[:last]
		}
	}
	for i := l.first; i < l.end; i++ {
		if s := *f.spans.At(i); s.flags&dropped == 0 {
			leaveUntil(s.From)
			s.key = i
			open = append(open, s)
			v.enter(&open[len(open)-1], open[:len(open)-1])
		}
	}
	leaveUntil(trace.MaxTicks)
}
