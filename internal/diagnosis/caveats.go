package diagnosis

import (
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

const (
	// tolerableBlindness is the share of the time that may go unanalysed in a run that gets the all-clear.
	tolerableBlindness = 0.05
	// goodEfficiency is the least parallel efficiency of such a run.
	goodEfficiency = 0.9
)

// addCaveats adds those, and for a run without faults the sentence that says so.
func (s *study) addCaveats() {
	if s.runtime == 0 {
		s.summary.Verdict = "There is no run time to examine."
		return
	}
	if s.summary.Teams != nil {
		s.noteThreadLosses()
	}
	disturbances := s.measurementErrors()
	s.note(disturbances...)
	if s.Ranks < len(s.RankInfos) {
		s.note("Nothing was recorded of " + s.ranks(s.summary.Unrecorded) + ". The efficiencies and findings are those of the others.")
	}
	s.note(s.noise, s.crowdedCores(), s.unprovenSlowGPUs())
	s.note(s.causedOutsidePhase())
	var blind float64
	for _, b := range s.summary.NotAnalysed {
		blind += b.Share
	}
	var unexplained float64
	if u := s.summary.Unexplained; u != nil {
		unexplained = u.Share
	}
	if len(s.summary.Faults()) > 0 {
		s.note(s.mayHaveHung)
		if blind > tolerableBlindness {
			s.note(text.Percent(blind) + " of the time was not analysed, and may hide other causes.")
		}
		if s.incomplete() {
			s.note("The trace is incomplete. The gains ignore the dependencies that it lacks, and may be too high.")
		}
		return
	}
	none, hot := "No single fix was found that gains 2%", len(s.summary.Findings) > 0
	if hot {
		none = "No single fix to the balance or the communication was found that gains 2%"
	}
	who, efficiency := s.say("ranks"), 1-s.lost/s.runtime
	if s.hasGPUs() {
		who = "GPUs"
	} else if s.Farm != nil {
		// A master that has little to do is as it should be.
		who, efficiency = "the workers", 1-s.workerIdle()
	}
	working := min(1, efficiency*profile.Ratio(metric.Headline(s.summary.Totals), s.summary.Totals[metric.ParallelEfficiency]))
	switch {
	case s.mayHaveHung != "":
		s.summary.Verdict = s.mayHaveHung
		return
	case blind > tolerableBlindness:
		s.summary.Verdict = s.sayf("%s, but %s of the time was not analysed, and may hide what slows the run.", none, text.Percent(blind))
	case s.incomplete() || s.Ranks < len(s.RankInfos):
		s.summary.Verdict = none + ", but the trace is incomplete, and what is missing may hide what slows the run."
	case unexplained > tolerableBlindness:
		s.summary.Verdict = s.sayf("%s, but %s of the time is unexplained, and may hide what slows the run.", none, text.Percent(unexplained))
	case efficiency < goodEfficiency:
		s.summary.Verdict = none + ", but the run is not efficient."
	case s.summary.Teams != nil && s.summary.Totals[metric.ThreadEfficiency] < goodEfficiency:
		s.summary.Verdict = none + ", but the threads are not used well: OpenMP's efficiency is " + text.Percent(s.summary.Totals[metric.ThreadEfficiency]) + "."
	case working < goodEfficiency && s.hasGPUs():
		s.summary.Verdict = s.sayf("%s, but GPUs compute for only %s of the run.", none, text.Percent(working))
	case working < goodEfficiency:
		s.summary.Verdict = s.sayf("%s, but only %s of the time is work: much of that outside MPI goes to threads, files or other blocking calls.", none, text.Percent(working))
	case metric.ThreadWaiting(s.summary.Totals) > notableLoss*s.Sum(metric.Time):
		s.summary.Verdict = none + ", but threads wait for each other for " + text.Percent(metric.ThreadWaiting(s.summary.Totals)/s.Sum(metric.Time)) + " of their time."
	case len(disturbances) > 0:
		s.summary.Verdict = none + ", but the measurement is too disturbed to rule one out."
	case s.Ranks == 1:
		s.summary.Verdict = s.say("With one rank nothing waits, so there is nothing worth fixing in the communication. Only faster code shortens the run.")
	case hot:
		s.summary.Verdict = s.sayf("The run is healthy as a parallel program: %s work for %s of it, and there is nothing worth fixing in their balance or communication. Only faster code shortens it.", who, text.Percent(working))
	default:
		s.summary.Verdict = s.sayf("There is nothing worth fixing: %s work for %s of the run, and no fault in their balance or communication was found that costs 2%%.", who, text.Percent(working))
	}
	if efficiency < goodEfficiency {
		s.summary.Verdict = sentences(s.summary.Verdict, s.whereTimeGoes())
	}
}

// note adds the caveats that are not empty.
func (s *study) note(caveats ...string) {
	s.summary.Caveats = append(s.summary.Caveats, nonEmpty(caveats)...)
}

// discountCuts leaves out the findings that may measure some ranks against nothing but truncated files, and says so.
// Only in a profiler's trace does a file stand for a rank.
func (s *study) discountCuts(findings []*finding) []*finding {
	at := slices.IndexFunc(s.summary.Warnings, func(w result.Warning) bool { return w.Kind == "truncated-file" })
	if at < 0 || !s.Defs.Excerpt {
		return findings
	}
	count := len(findings)
	findings = slices.DeleteFunc(findings, func(f *finding) bool {
		others := int64(s.Ranks - len(f.Ranks))
		return f.is(changesWork) && others > 0 && others <= s.summary.Warnings[at].Count
	})
	if len(findings) < count {
		s.note(s.say("Ranks seem to have uneven work. That is no finding here, since one whose file is truncated seems to do less."))
	}
	return findings
}

// causedOutsidePhase says so if much of a phase's waiting is inherited, since no finding can then name its cause.
func (s *study) causedOutsidePhase() string {
	outside := s.Sum(metric.DelayUnexplained) - s.Sum(metric.WaitFinalize)
	if s.summary.Request.Phase == "" || outside < 0.25*s.waiting || outside < s.minGain*float64(s.Ranks) {
		return ""
	}
	return text.Percent(outside/s.waiting) + s.say(" of the waiting in this phase has no cause inside it. Analyse without --phase to see what makes ranks late for it.")
}

func (s *study) incomplete() bool {
	return slices.ContainsFunc(s.summary.Warnings, func(w result.Warning) bool {
		return w.Kind != "clock-violations" && w.Kind != "clocks-not-corrected" && w.Kind != trace.FlawedCommunicator
	})
}

func (s *study) whereTimeGoes() string {
	switch {
	case s.Farm != nil:
		return s.sayf("Workers are idle for %s of the run, with %s for %s.", text.Percent(s.workerIdle()),
			text.Plural(s.Farm.Total().Tasks, s.say("task")), text.Plural(len(s.Farm.Workers), "worker"))
	case s.pipeline != nil && s.filling() >= 0.5*s.lost:
		return s.sayf("Filling and draining the pipeline takes about %s of it: more and smaller items would shorten that.", s.share(s.filling()))
	}
	lost := s.sayf("The mean rank does no work for %s of the run", s.share(s.lost))
	calls := s.where(func(path int) bool { return s.communicates[path] && !s.Tree[path].Traits.Has(trace.Init) })
	if len(calls) == 0 {
		return lost + "."
	}
	// Shutdown itself lies after the run, but waiting for it does not.
	within := func(path int) float64 {
		if s.Tree[path].Traits.Has(trace.Finalize) {
			return s.Over([]int{path}, waitMetrics...)
		}
		return s.At(metric.Time, path).Sum
	}
	path := greatest(calls, within)
	lost += s.sayf(", and spends %s in %s.", s.share(within(path)/float64(s.Ranks)), s.call(path))
	if causes := s.OwnedPeaks(metric.DelayShortTerm, metric.DelayLongTerm); len(causes) > 0 && s.isWork(causes[0].Path) && causes[0].Sum >= 0.1*s.waiting {
		lost += s.sayf(" The largest cause of waiting is %s, with %s.", s.located(causes[0].Path), text.Percent(causes[0].Sum/s.waiting))
	}
	return lost
}

// measurementErrors names the errors of measurement that are as large as the smallest gain.
func (s *study) measurementErrors() (caveats []string) {
	smallest := s.minGain
	if findings := s.summary.Faults(); len(findings) > 0 {
		smallest = findings[len(findings)-1].Gain
	}
	flushes := s.where(func(path int) bool { return s.Tree[path].Paradigm == trace.Flush })
	if s.Over(flushes, metric.Time) >= smallest {
		if flushed := max(slices.Max(s.byRank(flushes, metric.Time)), s.Over(flushes, metric.CriticalPath)); flushed >= smallest {
			caveats = append(caveats, s.sayf("Trace buffer flushes held up the run for as much as %s, %s. Record again with a larger buffer or fewer functions.",
				text.Seconds(flushed), s.asLargeAs(flushed)))
		}
	}
	if clocks := s.summary.Clocks; clocks != nil {
		worst := max(clocks.Worst, clocks.EarlyWorst)
		if skew := max(worst, (clocks.Sum+clocks.EarlySum)/float64(s.Ranks)); skew >= smallest {
			caveat := s.sayf("Clocks disagree by up to %s. The errors add up on a rank to a time %s.", text.Seconds(worst), s.asLargeAs(skew))
			if !s.summary.Request.CorrectClocks {
				caveat += " Analyse again with --correct-clocks."
			}
			caveats = append(caveats, caveat)
		}
	}
	// NCCL's kernels end together. A clock can be off by less than its ranks wait, and then breaks no bound.
	if apart := s.Sum(metric.NxNCompletion) / float64(s.Ranks); s.hasGPUs() && !s.hostsCommunicate() && apart >= tolerableBlindness*s.runtime {
		caveats = append(caveats, sentences(s.sayf("The mean rank stays in collectives for %s after another has left, %s of the run.", text.Seconds(apart), s.share(apart)),
			s.say("If ranks ran on several hosts, their clocks may disagree. Waiting then passes for transfer, and the gain from a late rank comes out too low.")))
	}
	return caveats
}

// asLargeAs says which gains an error reaches.
func (s *study) asLargeAs(seconds float64) string {
	switch at := slices.IndexFunc(s.summary.Faults(), func(f result.Finding) bool { return f.Gain <= seconds }); at {
	case -1:
		return "which is as large as a gain worth reporting"
	case 0:
		return "which is as large as any gain here"
	default:
		return s.sayf("which is as large as the gains from finding %d on", at+1)
	}
}
