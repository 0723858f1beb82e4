package timeline

import (
	"cmp"
	"context"
	"slices"

	"longpole/internal/result"
	"longpole/internal/trace"
)

// Moment is a view that shows a finding.
type Moment struct {
	From, To    trace.Ticks
	First, Last trace.Rank
	Open        []trace.Rank
	// Chosen is the lane whose wait or call at Time is to be explained, or nil.
	Chosen *Lane
	Time   trace.Ticks
}

const (
	// FramedRanks is how many ranks a moment shows, and framedRows how many rows in all, so that they have room for their labels.
	FramedRanks = 24
	framedRows  = 48
	// shownLinks is the longest chain that is chosen to illustrate a delay.
	shownLinks = 6
)

// Moment finds where a finding shows best: a chain of waits that begins with its culprit, or else the culprit's own
// longest call. It never chooses a chain that leads elsewhere, so it may choose nothing.
func (j *Job) Moment(ctx context.Context, source Source, f *result.Finding) (*Moment, error) {
	c, err := j.culpritOf(f)
	if err != nil {
		return nil, err
	}
	var first trace.Rank
	if len(f.Ranks) > 0 && j.hasRank(trace.Rank(f.Ranks[0])) {
		first = trace.Rank(f.Ranks[0])
	}
	if c.showing == hangs {
		return j.frameHang(first), nil
	}
	if j.isWaitedFor(c) {
		if chain, err := j.chainTo(ctx, source, c); err != nil {
			return nil, err
		} else if chain != nil {
			return j.frameChain(ctx, source, chain, c)
		}
	}
	call, err := j.stretchOf(ctx, source, c)
	if call == nil {
		m := j.frameRanks(first, first, nil)
		m.From, m.To = j.Extent()
		return m, err
	}
	m, length := j.frameRanks(call.Rank, call.Rank, []trace.Rank{call.Rank}), call.Leave-call.Enter
	m.From, m.To, m.Chosen, m.Time = call.Enter-length, call.Leave+length, &Lane{call.Rank, call.Thread}, call.Enter+length/2
	return m, nil
}

// frameRanks shows the ranks around one, and another if that is near. Of those that are to be open, the first have the room.
func (j *Job) frameRanks(centre, other trace.Rank, open []trace.Rank) *Moment {
	m, rows := &Moment{}, 0
	for _, rank := range open {
		if lanes := int(j.threads[rank]) - 1; lanes > 0 && !slices.Contains(m.Open, rank) && (rows == 0 || rows+lanes < framedRows-shownLinks) {
			m.Open, rows = append(m.Open, rank), rows+lanes
		}
	}
	slices.Sort(m.Open)
	count := trace.Rank(min(max(framedRows-rows, 1), FramedRanks, j.Summary.Ranks))
	m.First = max(0, min(centre-count/2, trace.Rank(j.Summary.Ranks)-count))
	if low, high := min(centre, other), max(centre, other); high-low < count {
		m.First = min(max(m.First, high-count+1), low)
	}
	m.Last = m.First + count - 1
	return m
}

// frameHang shows the end of the trace, from a little before the ranks got stuck.
func (j *Job) frameHang(rank trace.Rank) *Moment {
	m := j.frameRanks(rank, rank, nil)
	m.From, m.To = j.Extent()
	since := j.Layout.Last
	for _, s := range j.Layout.Stuck {
		if s.Rank >= m.First && s.Rank <= m.Last {
			since = min(since, s.Since)
		}
	}
	if call := j.stuck(rank); call != nil {
		m.From, m.To, m.Chosen, m.Time = since-(j.End()-since)/4, j.End(), &Lane{Rank: rank}, call.Start+call.Length/2
	}
	return m
}

// frameChain shows a chain with some of what led to it, or a longer one that has the same beginning.
func (j *Job) frameChain(ctx context.Context, source Source, chain *Chain, c *culprit) (*Moment, error) {
	m := j.frameLinks(chain, c)
	if c.showing != waitsItself && c.showing != holdsUpThreads {
		longer, err := j.spread(ctx, chain, m.First, m.Last+1)
		if err != nil {
			return nil, err
		}
		if shows, err := j.endsIn(ctx, source, longer, c); err != nil {
			return nil, err
		} else if shows {
			chain, m = longer, j.frameLinks(longer, c)
		}
	}
	wait, last := chain.Waits[0], chain.Waits[len(chain.Waits)-1]
	length := wait.Stop() - min(wait.Start, last.Start)
	from := min(max(chain.Since, wait.Stop()-4*length), wait.Stop()-length)
	margin := max(1, (wait.Stop()-from)/4)
	m.From, m.To, m.Chosen, m.Time = from-margin, wait.Stop()+margin, &Lane{wait.Rank, wait.Thread}, wait.Start+wait.Length/2
	return m, nil
}

// frameLinks shows the ranks around a chain's culprit, and opens its origin, and those through whose further threads or queues it runs.
func (j *Job) frameLinks(chain *Chain, c *culprit) *Moment {
	open := []trace.Rank{chain.Waits[len(chain.Waits)-1].Cause}
	for _, w := range slices.Backward(chain.Waits) {
		if w.Thread > 0 || w.CauseThread > 0 || j.Queues != nil {
			open = append(open, w.Cause, w.Rank)
		}
	}
	waiter, origin := chain.Waits[0].Rank, chain.Waits[len(chain.Waits)-1].Cause
	if c.showing == waitsItself {
		return j.frameRanks(waiter, origin, open)
	}
	return j.frameRanks(origin, waiter, open)
}

// spread shows how far a delay got among the ranks from first up to end. Of the chains that go
// back to the same late moment as the given one, it returns the longest that is still easy to read, and then the nearest.
func (j *Job) spread(ctx context.Context, chain *Chain, first, end trace.Rank) (*Chain, error) {
	start := chain.Waits[len(chain.Waits)-1]
	best, inView := chain, chain.Waits[0].Rank >= first && chain.Waits[0].Rank < end
	distance := func(c *Chain) trace.Rank { return max(c.Waits[0].Rank-start.Cause, start.Cause-c.Waits[0].Rank) }
	for rank := first; rank < end; rank++ {
		wait, err := j.WaitAt(rank, start.Stop()-start.Length/4, start.Stop())
		if err != nil {
			return nil, err
		}
		if wait == nil || 2*wait.Length < start.Length {
			continue
		}
		other, err := j.Follow(ctx, *wait)
		if err != nil {
			return nil, err
		}
		last := other.Waits[len(other.Waits)-1]
		same := last.Cause == start.Cause && max(last.Stop()-start.Stop(), start.Stop()-last.Stop()) <= start.Length/8
		order := cmp.Or(len(other.Waits)-len(best.Waits), int(distance(best)-distance(other)))
		if same && len(other.Waits) <= shownLinks && (!inView || order > 0) {
			best, inView = other, true
		}
	}
	return best, nil
}
