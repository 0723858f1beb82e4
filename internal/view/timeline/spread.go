package timeline

import (
	"cmp"
	"context"

	"longpole/internal/trace"
)

// shownLinks is the longest chain that is chosen to illustrate a delay.
const shownLinks = 6

// Spread shows how far a delay got among the ranks from first up to end. Of the chains that go
// back to the same late moment as the given one, it returns the longest that is still easy to read, and then the nearest.
func (j *Job) Spread(ctx context.Context, chain *Chain, first, end trace.Rank) (*Chain, error) {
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
