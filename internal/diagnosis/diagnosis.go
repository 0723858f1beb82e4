// Package diagnosis turns a job's numbers into a few ranked findings.
//
// A replay is dear, so there is only one. First each rule looks at cheap evidence and proposes
// the scenarios that model its fix. Then all scenarios are replayed together. Last, each proposal
// words its finding from the gains, and findings that share a cause are reduced to one.
// docs/findings.md is the catalogue.
package diagnosis

import (
	"longpole/internal/analysis"
	"longpole/internal/analysis/farm"
	"longpole/internal/analysis/network"
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/reorder"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// Lab runs the stages that a diagnosis may need.
type Lab interface {
	Replay([]replay.Scenario) ([]replay.Outcome, error)
	Tasks(roles []farm.Role) (*farm.Farm, error)
	Schedule(*farm.Question) (farm.Answer, error)
	Reorder([]trace.Rank) ([]reorder.Saving, error)
}

// worthwhile is the least gain that makes a finding, as a share of the run time.
const worthwhile = 0.02

// A rule proposes the findings of one or two kinds.
type rule func(*study) []proposal

// rules is ordered: a rule may explain call paths, which the later ones then leave alone.
var rules = []rule{
	masterBottleneck, unevenTasks, pipelineStage, slowNode, unevenWork, loneWork,
	lateReceiver, messageOrder, smallMessages, needlessBarrier, timeInMPI,
}

// proposal is a finding that awaits its replay.
type proposal struct {
	scenarios []replay.Scenario
	// conclude gets an outcome for each scenario. It may return nil.
	conclude func([]replay.Outcome) *finding
}

// finding is a result.Finding with what is needed to tell whether another has the same cause.
type finding struct {
	result.Finding
	nature nature
	path   int
	// excess is the work that the fix takes off the busiest rank.
	excess float64
	// firm marks what is too large and regular to come from ranks sharing cores.
	firm bool
}

// study is one diagnosis in progress. Times are seconds.
type study struct {
	*profile.Profile
	*Shape
	summary *result.Summary
	network *network.Model

	runtime, waiting float64
	// least is the least gain that is worthwhile, and lost and idle the time that the mean and the busiest rank did not work.
	least, lost, idle float64
	// communicates and explained are indexed by call path.
	communicates, explained []bool
	functions               []*function
	rescheduled             rescheduled
	savings                 []reorder.Saving
	// idealGain is known once the replay has run.
	idealGain float64
	// noise describes a moving imbalance that is too slight to be the program's fault.
	noise string
}

// Diagnose adds to a summary its structure, findings, gain curves and the efficiencies that take a replay.
func Diagnose(p *profile.Profile, shape *Shape, model *network.Model, lab Lab, summary *result.Summary) error {
	s := newStudy(p, shape, model, summary)
	if err := s.reschedule(lab); err != nil {
		return err
	}
	if err := s.measureOrder(lab); err != nil {
		return err
	}
	summary.Structure = s.describe()
	proposals := append([]proposal{s.idealNetwork()}, s.gainCurves()...)
	proposals = append(proposals, threadRules(s)...)
	if p.Ranks > 1 && s.runtime > 0 {
		s.functions = s.surveyFunctions()
		for _, rule := range rules {
			proposals = append(proposals, rule(s)...)
		}
	}
	findings, err := conclude(lab, proposals)
	if err != nil {
		return err
	}
	for _, f := range s.sift(findings) {
		summary.Findings = append(summary.Findings, f.Finding)
	}
	s.judge()
	return nil
}

func newStudy(p *profile.Profile, shape *Shape, model *network.Model, summary *result.Summary) *study {
	mean, greatest := p.Useful()
	runtime := p.Runtime()
	return &study{
		Profile: p, Shape: shape, summary: summary, network: model,
		runtime: runtime, waiting: metric.Waiting(summary.Totals), least: worthwhile * runtime, lost: runtime - mean, idle: runtime - greatest,
		communicates: analysis.InCommunication(p.Tree), explained: make([]bool, len(p.Tree)),
	}
}

// conclude replays the proposals. The rules' own limits keep them within replay.MaxScenarios.
func conclude(lab Lab, proposals []proposal) ([]*finding, error) {
	var scenarios []replay.Scenario
	for _, p := range proposals {
		scenarios = append(scenarios, p.scenarios...)
	}
	outcomes, err := lab.Replay(scenarios)
	if err != nil {
		return nil, err
	}
	var findings []*finding
	for _, p := range proposals {
		if f := p.conclude(outcomes[:len(p.scenarios)]); f != nil {
			findings = append(findings, f)
		}
		outcomes = outcomes[len(p.scenarios):]
	}
	return findings, nil
}

// idealNetwork splits communication efficiency into serialisation and transfer.
func (s *study) idealNetwork() proposal {
	return proposal{[]replay.Scenario{{IdealNetwork: true}}, func(outcomes []replay.Outcome) *finding {
		s.idealGain = outcomes[0].Gains[0]
		ideal := s.runtime - s.idealGain
		_, useful := s.Useful()
		s.summary.Totals[metric.SerialisationEfficiency] = min(1, profile.Ratio(useful, ideal))
		s.summary.Totals[metric.TransferEfficiency] = profile.Ratio(ideal, s.runtime)
		return nil
	}}
}

// propose is for a finding with one scenario, which is worded only if that gains enough.
func (s *study) propose(word func(gain float64) *finding, changes ...replay.Change) []proposal {
	return []proposal{{[]replay.Scenario{{Changes: changes}}, func(outcomes []replay.Outcome) *finding {
		if gain := outcomes[0].Gains[0]; gain >= s.least {
			return word(gain)
		}
		return nil
	}}}
}

// settled is for a finding whose gain needs no scenario.
func settled(word func() *finding) []proposal {
	return []proposal{{conclude: func([]replay.Outcome) *finding { return word() }}}
}
