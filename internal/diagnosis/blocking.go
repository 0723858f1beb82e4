package diagnosis

import (
	"cmp"
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/diagnosis/whatif"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// lateReceiver lets the sends that blocked return at once. That gains nothing if the receiver is
// late because it has more work, as the run then still waits for that work.
func lateReceiver(s *study) []proposal {
	blocked := s.Sum(metric.LateReceiver)
	paths := s.where(func(path int) bool { return s.At(metric.LateReceiver, path).Sum >= 0.02*blocked })
	if blocked < s.minGain || s.idle < s.minGain || len(paths) == 0 {
		return nil
	}
	return s.propose(func(gain float64) *finding {
		path := s.top(paths, metric.LateReceiver)
		found := s.newFinding("late-receiver", blocking, path, profile.Bearers(s.byRank(paths, metric.LateReceiver)))
		found.Gain, found.Cost, found.Fix = gain, s.Over(paths, metric.LateReceiver), "Letting these sends return at once"
		found.Title = s.sayf("%s blocks on %s until the receive is posted", s.call(path), s.on(found.Ranks))
		reason, advice := s.whyBlocked(path)
		found.Evidence = sentences(reason, s.sayf("Over the run, all senders together wait %s, %s of all waiting%s.",
			text.Seconds(found.Cost), text.Percent(found.Cost/s.waiting), elsewhere(paths)))
		found.Advice = advice
		return found
	}, replay.Change{Kind: replay.CutSends, Paths: paths})
}

func (s *study) whyBlocked(path int) (reason, advice string) {
	bytes := profile.Ratio(s.At(metric.BytesSent, path).Sum, s.At(metric.Visits, path).Sum)
	switch {
	case s.Tree[path].Traits.Has(trace.Synchronous):
		return "A synchronous send always waits for its receiver.",
			"Use MPI_Isend and wait for it later, or have the receiver post MPI_Irecv before its own work."
	case bytes > 0:
		return s.sayf("Its messages, of %s on average, are too large to be sent eagerly.", text.Bytes(bytes)),
			"Have the receiver post MPI_Irecv before its own work, or use MPI_Isend and wait only when the buffer is needed again."
	}
	return "It waits for sends that cannot finish without their receiver.",
		"Post the receives earlier, or put off this wait until the send buffers are needed again."
}

// elsewhere counts the call paths beside the one that a finding names.
func elsewhere(paths []int) string {
	if len(paths) < 2 {
		return ""
	}
	return ", counting " + text.Plural(len(paths)-1, "more call path")
}

// examinedRanks is how many of the ranks with the most waiting in the wrong order are looked at closely.
const examinedRanks = 4

func (s *study) outOfOrder() []int {
	all := s.Sum(metric.LateSenderWrongOrder)
	return s.where(func(path int) bool { return s.At(metric.LateSenderWrongOrder, path).Sum > 0.05*all })
}

// measureOrder runs only if some rank waits long enough in the wrong order.
func measureOrder(s *study) (err error) {
	if paths := s.outOfOrder(); s.mostOnARank(paths, metric.LateSenderWrongOrder) >= s.minGain && s.idle >= s.minGain {
		s.reordered, err = Reordered(s.Profile, paths, s.stages)
	}
	return err
}

// Reordered is the most that taking messages as they arrive can gain: the work with which a rank
// could have filled its waits. It examines the ranks that wait longest in the wrong order at some calls.
func Reordered(p *profile.Profile, calls []int, stages Stages) (seconds float64, err error) {
	waited := p.ByRank(profile.Selection{Metrics: []metric.ID{metric.LateSenderWrongOrder}, Paths: calls})[0]
	var ranks []trace.Rank
	for rank, seconds := range waited {
		if seconds > 0 {
			ranks = append(ranks, trace.Rank(rank))
		}
	}
	if len(ranks) == 0 {
		return 0, nil
	}
	slices.SortStableFunc(ranks, func(a, b trace.Rank) int { return cmp.Compare(waited[b], waited[a]) })
	savings, err := stages.Reorder(ranks[:min(len(ranks), examinedRanks)])
	for _, saving := range savings {
		seconds = max(seconds, p.Defs.Seconds(saving.Ticks))
	}
	return seconds, err
}

// messageOrder looks for ranks that wait for one message while they could be working on another.
func messageOrder(s *study) []proposal {
	paths := s.outOfOrder()
	if len(paths) > 0 && s.Farm != nil && s.rescheduled.freeGain >= max(s.minGain, 0.05*s.farmTime()) {
		return withoutReplay(func() *finding {
			found := s.wrongOrder(paths, s.rescheduled.freeGain)
			found.class, found.Fix = fixedOrder, s.say("Giving each task to the first free worker")
			found.WhatIf = (&job.WhatIf{FirstFree: true}).Arguments()
			found.Advice = "The master asks its workers in a fixed order. Receive " + s.inMPI("with MPI_ANY_SOURCE", "from any source") + ", and answer whichever worker is done."
			return found
		})
	}
	saved := s.reordered
	if saved < s.minGain {
		return nil
	}
	return s.propose(func(gain float64) *finding {
		found := s.wrongOrder(paths, min(gain, saved))
		found.Fix, found.UpperBound = "Taking messages as they arrive", true
		found.Evidence += s.sayf(" Work on the messages that were there could have filled %s on one rank.", text.Seconds(saved))
		found.Advice = s.inMPI("Post all the receives first and take them with MPI_Waitany, or receive with MPI_ANY_SOURCE and MPI_ANY_TAG.",
			"Receive from any source and with any tag, and take the messages as they come.")
		return found
	}, replay.Change{Kind: replay.CutReceives, Paths: paths})
}

func (s *study) wrongOrder(paths []int, gain float64) *finding {
	path := s.top(paths, metric.LateSenderWrongOrder)
	found := s.newFinding("message-order", blocking, path, profile.Bearers(s.byRank(paths, metric.LateSenderWrongOrder)))
	found.Gain, found.Cost = gain, s.Over(paths, metric.LateSenderWrongOrder)
	found.Title = s.sayf("%s on %s waits for one message while earlier ones lie unread", s.call(path), s.on(found.Ranks))
	found.Evidence = s.sayf("Over the run and all ranks, such waits take %s, %s of all waiting%s.", text.Seconds(found.Cost), text.Percent(found.Cost/s.waiting), elsewhere(paths))
	return found
}

var barrierMetrics = []metric.ID{metric.WaitBarrier, metric.BarrierCompletion}

// needlessBarrier removes barriers. Messages carry their own order, so a barrier is needed only for what
// they do not show, such as one-sided access. One in front of another collective gains nothing, and is not reported.
func needlessBarrier(s *study) []proposal {
	oneSided := s.Over(s.where(func(path int) bool { return s.Tree[path].Paradigm == trace.OneSided }), metric.Time, metric.Visits) > 0
	paths := s.where(func(path int) bool {
		return s.Over([]int{path}, barrierMetrics...) > 0 && s.At(metric.Time, path).Max >= slight*s.runtime
	})
	if oneSided || s.mostOnARank(paths, metric.Time) < s.minGain || s.idle < s.minGain || s.sharesFiles() {
		return nil
	}
	// Barriers cover for each other, so the worst is tried both alone and with the rest.
	worst := s.top(paths, metric.Time)
	scenarios := []replay.Scenario{withoutBarriers([]int{worst})}
	// One that follows another closely takes no time, until the other is gone.
	paths = s.where(func(path int) bool {
		return has(paths, path) || s.Tree[path].Name == s.Tree[worst].Name && 2*s.visits(path) >= s.visits(worst)
	})
	if len(paths) > 1 {
		scenarios = append(scenarios, withoutBarriers(paths))
	}
	return []proposal{{scenarios, func(outcomes []replay.Outcome) *finding {
		removed, gain := []int{worst}, outcomes[0].Gains[0]
		if all := outcomes[len(outcomes)-1].Gains[0]; gain < nearlyAll*all {
			removed, gain = paths, all
		}
		if gain < s.minGain {
			return nil
		}
		return s.barrierFinding(worst, removed, gain).by(whatif.Removing(removed)...)
	}}}
}

func withoutBarriers(paths []int) replay.Scenario {
	return replay.Scenario{Changes: whatif.Removing(paths)}
}

func (s *study) barrierFinding(worst int, removed []int, gain float64) *finding {
	found := s.newFinding("needless-barrier", barrier, worst, profile.Bearers(s.byRank(removed, metric.Time)))
	found.Gain, found.Cost, found.Fix = gain, s.Over(removed, metric.WaitBarrier), "Removing it"
	if len(removed) > 1 {
		found.Fix = "Removing it and " + text.Plural(len(removed)-1, "other barrier")
	}
	found.Title = s.call(worst) + s.say(" holds back ranks that could go on")
	found.Evidence = s.sayf("A rank passes it %s. All those together take %s on the mean rank%s. The messages and the other collectives keep their order without it.",
		howOften(s.visits(worst)), text.Seconds(s.Over(removed, metric.Time)/float64(s.Ranks)), elsewhere(removed))
	found.Advice = "Remove it, unless it guards something that the trace does not show, such as a shared file, a timer or a receive from any source."
	return found
}
