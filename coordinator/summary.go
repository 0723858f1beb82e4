package coordinator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"longpole/internal/analysis/profile"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/pipeline"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/internal/trace/mpi"
)

// summarise fills in all of the summary that needs no replay, but for its hotspots.
func (r *run) summarise(p *profile.Profile) {
	s := r.summary
	r.identify()
	s.RankWord, s.Library, s.RankNames = r.Defs.RankWord, r.Defs.Library, r.Defs.RankNames
	// A profiler's trace may have several libraries, such as NCCL and gloo, or none.
	if r.Defs.Excerpt && !slices.ContainsFunc(r.Tree, func(node result.CallPath) bool { return mpi.IsCall(node.Name) }) {
		s.RankWord, s.Library = "rank", "communication"
	}
	s.Trace, s.Format, s.Ranks, s.Shards = r.Defs.Path, r.Defs.Format, len(r.Defs.Processes), r.Shards
	s.Events, s.Messages, s.CrossShard = r.Events, r.Messages, profile.Ratio(float64(r.Crossing), float64(r.Messages))
	r.config.Log.Debug("ranks split", zap.Int("shards", s.Shards), zap.Float64("cross_shard_share", s.CrossShard))
	s.Threads, s.TicksPerSecond, s.Fingerprint = r.Defs.LaneCount(), r.Defs.TicksPerSecond, r.Defs.Fingerprint
	for _, process := range r.Defs.Processes {
		if process.Spawned {
			s.Spawned++
		}
	}
	for rank := range r.RankInfos {
		if !r.RankInfos[rank].Present() {
			s.Unrecorded = append(s.Unrecorded, rank)
		}
	}
	s.Runtime, s.Totals, s.NotAnalysed = p.Runtime(), p.Totals(), p.NotAnalysed()
	s.Teams, s.Outside, s.Cores, s.Unexplained = p.Teams(), p.Outside(), p.Cores(), p.Unexplained()
	s.PeakMemory, s.UsefulCounts, s.GPUs = result.SumUpMemory(p.PeakMemory()), p.UsefulCounts(), p.GPUs()
	s.NearCritical, s.Findings = []result.GainCurve{}, []result.Finding{}
	s.Warnings = append(s.Warnings, damageWarnings(r.Damage)...)
	s.Caveats = append(s.Caveats, r.Defs.Caveats...)
	r.warnUnfinished()
	r.warnUnmatched(p)
	r.warnClocks()
}

// listHotspots comes after the replay, which needs the memory: each of thirty lists may hold every rank.
func (r *run) listHotspots(p *profile.Profile) error {
	return r.Timed(&pipeline.Summarise, func() error {
		r.summary.Waits, r.summary.Causes, r.summary.CriticalPath = p.Hotspots()
		return nil
	})
}

// identify takes the run's command and name from the trace, which anyone may have written.
func (r *run) identify() {
	r.summary.Command = job.StoredCommand(r.Defs.Command)
	// A what-if would make the name of its analysis ambiguous.
	if name, err := job.ParseName(r.Defs.Name); err == nil && r.request.WhatIf == nil {
		r.summary.Name = name
	}
}

func (r *run) warn(kind string, count int64, format string, arguments ...any) {
	r.summary.Warnings = append(r.summary.Warnings, result.Warning{Kind: kind, Count: count, Message: r.summary.Sayf(format, arguments...)})
}

// damageWarnings gives one warning for each kind of damage, naming the first few files.
func damageWarnings(damage []trace.Damage) []result.Warning {
	const named = 3
	// Shorter first puts 2.evt before 10.evt.
	slices.SortFunc(damage, func(a, b trace.Damage) int {
		return cmp.Or(strings.Compare(a.Kind, b.Kind), cmp.Compare(len(a.Message), len(b.Message)), strings.Compare(a.Message, b.Message))
	})
	var warnings []result.Warning
	for len(damage) > 0 {
		count := 0
		var messages []string
		for ; count < len(damage) && damage[count].Kind == damage[0].Kind; count++ {
			if count < named {
				messages = append(messages, damage[count].Message)
			}
		}
		if count > named {
			messages = append(messages, fmt.Sprintf("and %s more like these", text.Count(count-named)))
		}
		warnings = append(warnings, result.Warning{Kind: damage[0].Kind, Count: int64(count), Message: strings.Join(messages, "; ")})
		damage = damage[count:]
	}
	return warnings
}

func (r *run) warnUnfinished() {
	var ranks []int
	for rank := range r.RankInfos {
		if f := &r.RankInfos[rank]; f.Initialises && !f.Finalizes {
			ranks = append(ranks, rank)
		}
	}
	if len(ranks) > 0 {
		r.warn("unfinished-run", int64(len(ranks)), "the trace ends before the program does on %s, as when a run is killed or a buffer fills; what was recorded is analysed",
			r.summary.Say(text.NamedRanks(ranks)))
	}
}

func (r *run) warnUnmatched(p *profile.Profile) {
	// example names the place with most of the metrics' count.
	example := func(metrics ...metric.ID) string {
		path := p.Peaks(metrics...)[0].Path
		most := p.At(metrics[0], path)
		for _, m := range metrics[1:] {
			if total := p.At(m, path); total.Max > most.Max {
				most = total
			}
		}
		return r.summary.Sayf("%s on rank %d", text.CallPath(p.Tree.Names(path), 2), most.MaxRank)
	}
	if sends, receives := int64(p.Sum(metric.UnmatchedSends)), int64(p.Sum(metric.UnmatchedReceives)); sends+receives > 0 {
		var lone []string
		if sends > 0 {
			lone = append(lone, text.Plural(sends, "send")+" without a receive")
		}
		if receives > 0 {
			lone = append(lone, text.Plural(receives, "receive")+" without a send")
		}
		r.warn("unmatched-messages", sends+receives, "unmatched messages: %s, as in %s; waiting for them is not counted",
			strings.Join(lone, " and "), example(metric.UnmatchedSends, metric.UnmatchedReceives))
	}
	if count := int64(p.Sum(metric.IncompleteCollectives)); count > 0 {
		r.warn("incomplete-collectives", count, "%s with a member missing or at odds with the others, as in %s; waiting in them is not counted",
			text.Plural(count, "collective"), example(metric.IncompleteCollectives))
	}
}
