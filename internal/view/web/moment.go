package web

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"longpole/internal/trace"
	"longpole/internal/view/timeline"
)

// moment leads to the view of the timeline that shows a finding best.
func (r *request) moment(of *run) error {
	n, err := strconv.Atoi(r.PathValue("n"))
	if err != nil || n < 1 || n > len(of.Summary.Findings) {
		return refuse(http.StatusNotFound, "the job has no such finding")
	}
	wait, err := of.Moment(r.Context(), &of.Summary.Findings[n-1])
	if err != nil {
		return err
	} else if wait == nil {
		return r.redirect(of.URL("timeline"))
	}
	chain, err := of.Follow(r.Context(), *wait)
	if err != nil {
		return err
	}
	first := of.around(chain)
	if chain, err = of.Spread(r.Context(), chain, first, first+framedRanks); err != nil {
		return err
	}
	return r.redirect(of.URL("timeline") + "?" + of.framing(chain, int(first)).Encode())
}

// framedRanks is how many ranks a moment shows, so that each still has room for its labels.
const framedRanks = 24

// around gives the first of the ranks to show: those around a chain's origin, with its first waiter if that is near.
func (r *run) around(chain *timeline.Chain) trace.Rank {
	waiter, origin := chain.Waits[0].Rank, chain.Waits[len(chain.Waits)-1].Cause
	first := max(0, min(origin-framedRanks/2, trace.Rank(r.Summary.Ranks-framedRanks)))
	if low, high := min(waiter, origin), max(waiter, origin); high-low < framedRanks {
		return min(max(first, high-framedRanks+1), low)
	}
	return first
}

// framing shows a chain with some of what led to it.
func (r *run) framing(chain *timeline.Chain, first int) url.Values {
	wait, last := chain.Waits[0], chain.Waits[len(chain.Waits)-1]
	length := wait.Stop() - min(wait.Start, last.Start)
	from := min(max(chain.Since, wait.Stop()-4*length), wait.Stop()-length)
	margin := max(1, (wait.Stop()-from)/4)
	seconds := func(t trace.Ticks) string { return strconv.FormatFloat(r.Seconds(t), 'f', -1, 64) }
	return url.Values{
		"from": {seconds(from - margin)}, "to": {seconds(wait.Stop() + margin)},
		"ranks": {fmt.Sprintf("%d-%d", first, min(first+framedRanks, r.Summary.Ranks)-1)},
		"at":    {fmt.Sprintf("%d_%s", wait.Rank, seconds(wait.Start+wait.Length/2))},
	}
}
