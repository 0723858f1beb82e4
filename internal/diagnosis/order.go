package diagnosis

import (
	"cmp"
	"fmt"
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/reorder"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// examinedRanks is how many of the ranks with the most waiting in the wrong order are looked at closely.
const examinedRanks = 4

func (s *study) outOfOrder() []int {
	all := s.Sum(metric.LateSenderWrongOrder)
	return s.where(func(path int) bool { return s.At(metric.LateSenderWrongOrder, path).Sum > 0.05*all })
}

// measureOrder runs only if some rank waits long enough in the wrong order.
func (s *study) measureOrder(lab Lab) (err error) {
	paths := s.outOfOrder()
	var most float64
	for _, path := range paths {
		most += s.At(metric.LateSenderWrongOrder, path).Max
	}
	if most == 0 || most < s.least || s.idle < s.least {
		return nil
	}
	waited := s.byRank(paths, metric.LateSenderWrongOrder)
	var ranks []trace.Rank
	for rank, seconds := range waited {
		if seconds >= s.least {
			ranks = append(ranks, trace.Rank(rank))
		}
	}
	slices.SortStableFunc(ranks, func(a, b trace.Rank) int { return cmp.Compare(waited[b], waited[a]) })
	if len(ranks) > 0 {
		s.savings, err = lab.Reorder(ranks[:min(len(ranks), examinedRanks)])
	}
	return err
}

// messageOrder looks for ranks that wait for one message while they could be working on another.
func messageOrder(s *study) []proposal {
	paths := s.outOfOrder()
	if len(paths) == 0 {
		return nil
	}
	if s.Farm != nil && s.rescheduled.freeGain >= max(s.least, 0.05*s.farmTime()) {
		return settled(func() *finding {
			found := s.wrongOrder(paths, s.rescheduled.freeGain)
			found.nature, found.Fix = structural, "Giving each task to the first free worker"
			found.Advice = "The master asks its workers in a fixed order. Receive " + s.inMPI("with MPI_ANY_SOURCE", "from any source") + ", and answer whichever worker is done."
			return found
		})
	}
	if len(s.savings) == 0 {
		return nil
	}
	saved := s.Defs.Seconds(greatest(s.savings, func(r reorder.Saving) float64 { return float64(r.Ticks) }).Ticks)
	if saved < s.least {
		return nil
	}
	return s.propose(func(gain float64) *finding {
		found := s.wrongOrder(paths, min(gain, saved))
		found.Fix, found.UpperBound = "Taking messages as they arrive", true
		found.Evidence += fmt.Sprintf(" Work on the messages that were there could have filled %s on one rank.", text.Seconds(saved))
		found.Advice = s.inMPI("Post all the receives first and take them with MPI_Waitany, or receive with MPI_ANY_SOURCE and MPI_ANY_TAG.",
			"Receive from any source and with any tag, and take the messages as they come.")
		return found
	}, replay.Change{Kind: replay.CutReceives, Paths: paths})
}

func (s *study) wrongOrder(paths []int, gain float64) *finding {
	path := s.top(paths, metric.LateSenderWrongOrder)
	found := s.found("message-order", blocking, path, profile.Bearers(s.byRank(paths, metric.LateSenderWrongOrder)))
	found.Gain, found.Cost = gain, s.sum(paths, metric.LateSenderWrongOrder)
	found.Title = fmt.Sprintf("%s on %s waits for one message while earlier ones lie unread", s.call(path), s.on(found.Ranks))
	found.Evidence = fmt.Sprintf("Such waits take %s, %s of all waiting%s.", text.Seconds(found.Cost), text.Percent(found.Cost/s.waiting), elsewhere(paths))
	return found
}
