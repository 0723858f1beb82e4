package window

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// The topics that Progress reads and writes.
var (
	ProgressReads  = table.Topics{stalls, gaps}
	ProgressWrites = analysis.RecorderWrites.With(analysis.Offers)
)

// One thing follows soon after another if the time between them is this many times shorter than the wait before.
const soon = 4

// stall is a long call of an origin that may have needed its target.
type stall struct {
	Target trace.Rank
	Site   site
	// Path is in the numbering of the origin's shard.
	Path analysis.PathID
}

// explained is the Path of a row which says that its call waited for something else.
const explained analysis.PathID = -1

// gap is a long time outside communication calls. It ends at an operation.
type gap struct {
	To, From trace.Ticks
	Record   analysis.RecordKey
	Row      int64
}

type orderedStall struct {
	Order analysis.RecordKey
	Stall stall
}

// heldCall is a stall that ended just after a gap.
type heldCall struct {
	Reader, Cause site
	Path          analysis.PathID
}

type callSite struct {
	lane trace.Lane
	path analysis.PathID
}

// Progress finds the calls that waited for the shard's ranks to enter MPI. A transfer that needs no target may
// end at such a moment by chance. So they count only at a call path whose long calls end there more often than while the target works.
func Progress(s *analysis.Shard) {
	l, rows, absences := newLinker(s), stalls.Sorted(s.In), gaps.Table(s.In)
	byCall, found, votes := table.NewSorter[orderedStall](s.WS), table.NewSpill[heldCall](s.WS), map[callSite]int{}
	for row := rows.Peek(); row != nil; {
		absences.Open(int64(row.Target))
		for target := row.Target; row != nil && row.Target == target; row = rows.Peek() {
			order := analysis.KeyOf(row.Site.Record.Lane(), row.Site.Row)
			if row.Path != explained {
				order++
			}
			*byCall.Add() = orderedStall{order, *row}
			rows.Next()
		}
		lastExplained := analysis.NoNode
		byCall.Drain(func(o *orderedStall) {
			if o.Stall.Path == explained {
				lastExplained = o.Order
			} else if o.Order != lastExplained+1 || lastExplained == analysis.NoNode {
				cause, vote := awaited(absences, &o.Stall.Site)
				if votes[callSite{o.Order.Lane(), o.Stall.Path}] += vote; vote > 0 {
					*found.Add() = heldCall{o.Stall.Site, cause, o.Stall.Path}
				}
			}
		})
		for i := range found.Len() {
			if h := found.At(i); votes[callSite{h.Reader.Record.Lane(), h.Path}] > 0 {
				l.link(&h.Reader, &h.Cause, metric.WaitProgress)
			}
		}
		found.Reset()
		clear(votes)
	}
	l.finish()
}

// awaited votes 1, with the gap's end, if a call spent most of its time in one gap of its target and ended soon
// after it. It votes -1 if the call ended during a gap in which it had spent half its time.
func awaited(absences *table.Table[gap], call *site) (cause site, vote int) {
	var longest trace.Ticks
	for i := absences.Search(int64(call.Enter)); i < absences.Len(); i++ {
		g := absences.At(i)
		overlap := min(g.To, call.Leave()) - max(g.From, call.Enter)
		if g.To > call.Leave() {
			if vote == 0 && 2*overlap >= call.Length {
				vote = -1
			}
			break
		}
		if overlap > longest && overlap/soon >= call.Leave()-g.To && 2*overlap >= call.Length {
			cause, vote, longest = site{g.Record, analysis.Call{Enter: g.To, Row: g.Row}}, 1, overlap
		}
	}
	return cause, vote
}
