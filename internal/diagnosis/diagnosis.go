// Package diagnosis turns a job's numbers into a few ranked findings.
//
// A replay is dear, so each rule first looks at cheap evidence and proposes the scenarios that model its fix.
// Those that could gain enough are replayed together. Then each proposal words its finding from the gains, and
// findings that share a cause are reduced to one. rules.go has the tables, and docs/findings.md the catalogue.
package diagnosis

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/farm"
	"longpole/internal/analysis/network"
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/reorder"
	"longpole/internal/analysis/replay"
	"longpole/internal/diagnosis/whatif"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// Stages runs those that a diagnosis may need.
type Stages interface {
	// Replay takes any number of scenarios.
	Replay([]replay.Scenario) ([]replay.Outcome, error)
	Tasks(roles []farm.Role) (*farm.Farm, error)
	Schedule(*farm.Question) (farm.Answer, error)
	Reorder([]trace.Rank) ([]reorder.Saving, error)
}

// worthwhile is the least gain that makes a finding, as a share of the run time.
const worthwhile = 0.02

// proposal is a finding that awaits its replay.
type proposal struct {
	scenarios []replay.Scenario
	// conclude gets an outcome for each scenario. It may return nil.
	conclude func([]replay.Outcome) *finding
}

// finding is a result.Finding with what is needed to tell whether another has the same cause.
type finding struct {
	result.Finding
	class class
	path  int
	// paths is the work that it is about, if any. change is what gives its gain.
	paths  []int
	change replay.Scenario
	// limit is a last sentence of evidence, on what keeps the gain from being greater.
	limit string
	// excess is the work that the fix takes off the busiest rank.
	excess float64
	// despiteStalls marks what is too large and regular to come from ranks sharing cores.
	despiteStalls bool
	// workless marks the finding about ranks without work, and withCallees one about all that a function calls.
	workless, withCallees bool
}

// by notes the changes that give a finding's gain. f may be nil.
func (f *finding) by(changes ...replay.Change) *finding {
	if f == nil {
		return nil
	}
	f.change.Changes = changes
	for _, c := range changes {
		if c.Kind == replay.ScaleWork || c.Kind == replay.Balance {
			f.paths = append(f.paths, c.Paths...)
		}
	}
	slices.Sort(f.paths)
	f.paths = slices.Compact(f.paths)
	return f
}

func scaling(paths []int, keep float64) replay.Change {
	return replay.Change{Kind: replay.ScaleWork, Paths: paths, Keep: keep}
}

// study is one diagnosis in progress. Times are seconds.
type study struct {
	*profile.Profile
	*Shape
	summary *result.Summary
	network *network.Model
	stages  Stages

	runtime, waiting float64
	// minGain is the least gain that is worthwhile, and lost and idle the time that the mean and the busiest rank did not work.
	minGain, lost, idle float64
	// communicates and claimed are indexed by call path. claimed is what the rule at work leaves to others, and claims what it takes.
	communicates, claimed []bool
	claims                []int
	functions             []*function
	rescheduled           rescheduled
	// runnerLists holds the distinct runners of functions.
	runnerLists [][]int
	// reordered is the work with which a rank could have filled its waits in the wrong order.
	reordered float64
	// idealGain is known once the replay has run.
	idealGain float64
	// noise describes a moving imbalance that is too slight to be the program's fault.
	noise string
	// blamedCores is set once a finding has the evidence that ranks shared cores.
	blamedCores bool
	// mayHaveHung is a sentence for a trace that ends with all ranks stuck, if no finding says that the run hung.
	mayHaveHung string
}

// Diagnose adds to a summary its structure, findings, gain curves and the efficiencies that take a replay.
func Diagnose(p *profile.Profile, shape *Shape, model *network.Model, stages Stages, summary *result.Summary) error {
	mean, greatest := p.Useful()
	runtime := p.Runtime()
	s := &study{
		Profile: p, Shape: shape, summary: summary, network: model, stages: stages, communicates: analysis.InCommunication(p.Tree),
		runtime: runtime, waiting: metric.Waiting(summary.Totals), minGain: worthwhile * runtime, lost: runtime - mean, idle: runtime - greatest,
	}
	if err := s.reschedule(); err != nil {
		return err
	}
	summary.Structure = s.describe()
	proposals, err := s.applyRules()
	if err != nil {
		return err
	}
	// The figures are shown whatever they come to. They go first, as findings quote them.
	findings, err := s.conclude(slices.Concat([]proposal{s.idealNetwork()}, s.gainCurves(), slices.DeleteFunc(proposals, s.gainsTooLittle)))
	if err != nil {
		return err
	}
	paths := whatif.NewPaths(p.Tree, p.Defs.Path)
	for _, f := range s.discountStuck(s.rankFindings(s.discountCuts(findings))) {
		if s.markOneOff(f); f.WhatIf == nil {
			changes := paths.Express(f.change, func(path int) bool { return s.At(metric.Time, path).Sum > 0 })
			f.WhatIf = changes.Arguments()
		}
		summary.Findings = append(summary.Findings, f.Finding)
	}
	s.addCaveats()
	return nil
}

// applyRules runs each rule once, after those whose claims it leaves alone.
func (s *study) applyRules() (proposals []proposal, err error) {
	if s.runtime == 0 {
		return nil, nil
	}
	s.functions = s.surveyFunctions()
	claims := map[string][]int{}
	for waiting := slices.Clone(rules); len(waiting) > 0; {
		at := slices.IndexFunc(waiting, func(r rule) bool {
			return !slices.ContainsFunc(waiting, func(other rule) bool { return slices.Contains(r.after, other.name) })
		})
		r := waiting[at]
		if waiting = slices.Delete(waiting, at, at+1); !s.applies(&r) {
			continue
		}
		if r.measure != nil {
			if err := r.measure(s); err != nil {
				return nil, err
			}
		}
		s.claims, s.claimed = nil, make([]bool, len(s.Tree))
		for _, name := range r.after {
			for _, path := range claims[name] {
				s.claimed[path] = true
			}
		}
		proposals = append(proposals, r.propose(s)...)
		claims[r.name] = s.claims
	}
	return proposals, nil
}

func (s *study) applies(r *rule) bool {
	switch {
	case r.ofThreads:
		return s.hasThreads()
	case !r.alone && s.Ranks < 2:
		return false
	case r.ofGPUs:
		return s.hasGPUs()
	}
	return r.anyRun || !s.hasGPUs() || s.hostsCommunicate()
}

func (s *study) claim(paths []int) { s.claims = append(s.claims, paths...) }

// gainsTooLittle reports whether a proposal has scenarios, and none can gain enough for a finding.
func (s *study) gainsTooLittle(p proposal) bool {
	return len(p.scenarios) > 0 && !slices.ContainsFunc(p.scenarios, func(scenario replay.Scenario) bool { return s.mostGain(scenario) >= s.minGain })
}

// mostGain is the time that a scenario takes off the critical path, as the run lasts no less than what is left of
// that. The path's time in communication counts too: the replay may take it for waiting, which any change can
// shorten. Cutting a dependency breaks the path, and so do clocks that disagree, so those have no bound.
func (s *study) mostGain(scenario replay.Scenario) (removed float64) {
	if c := s.summary.Clocks; scenario.IdealNetwork || c != nil && c.Violations+c.EarlyCalls > 0 {
		return s.runtime
	}
	var selections []profile.Selection
	for _, c := range scenario.Changes {
		if c.Kind != replay.ScaleWork && c.Kind != replay.Instant && c.Kind != replay.Balance {
			return s.runtime
		}
		selections = append(selections, profile.Selection{Metrics: []metric.ID{metric.CriticalPath}, Paths: c.Paths})
	}
	for i, onPath := range s.ByRank(selections...) {
		spans, share := scenario.Changes[i].Ranks, max(0, 1-scenario.Changes[i].Keep) // Keep is 0 in a Balance.
		if len(spans) == 0 {
			spans = []job.RankRange{{Last: len(onPath) - 1}}
		}
		for _, span := range spans {
			for _, seconds := range onPath[span.First : span.Last+1] {
				removed += share * seconds
			}
		}
	}
	return removed + s.Over(s.where(s.communicatesInRun), metric.CriticalPath)
}

// conclude replays the proposals, and gives each its outcomes in turn.
func (s *study) conclude(proposals []proposal) ([]*finding, error) {
	var scenarios []replay.Scenario
	for _, p := range proposals {
		for _, scenario := range p.scenarios {
			scenarios = append(scenarios, rounded(scenario))
		}
	}
	outcomes, err := s.stages.Replay(scenarios)
	if err != nil {
		return nil, err
	}
	var findings []*finding
	for _, p := range proposals {
		if f := p.conclude(outcomes[:len(p.scenarios)]); f != nil {
			f.Evidence = sentences(f.Evidence, f.limit)
			findings = append(findings, f)
		}
		outcomes = outcomes[len(p.scenarios):]
	}
	return findings, nil
}

// rounded makes a scenario one that a user can type. One with strengths stands for others, and its rule must round those.
func rounded(scenario replay.Scenario) replay.Scenario {
	scenario.Changes = slices.Clone(scenario.Changes)
	for i := range scenario.Changes {
		if c := &scenario.Changes[i]; c.Kind == replay.ScaleWork && scenario.Strengths == nil {
			c.Keep = whatif.Round(c.Keep)
		}
	}
	return scenario
}

// propose is for a finding with one scenario, which is worded only if that gains enough.
func (s *study) propose(word func(gain float64) *finding, changes ...replay.Change) []proposal {
	return []proposal{{[]replay.Scenario{{Changes: changes}}, func(outcomes []replay.Outcome) *finding {
		if gain := outcomes[0].Gains[0]; gain >= s.minGain {
			return word(gain).by(changes...)
		}
		return nil
	}}}
}

// withoutReplay is for a finding whose gain needs no scenario.
func withoutReplay(word func() *finding) []proposal {
	return []proposal{{conclude: func([]replay.Outcome) *finding { return word() }}}
}
