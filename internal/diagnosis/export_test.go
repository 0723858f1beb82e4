package diagnosis

import (
	"math/rand/v2"
	"slices"
	"testing"

	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/result"
)

// Kinds lists those of all rules.
func Kinds() (kinds []string) {
	for _, r := range rules {
		kinds = append(kinds, r.kinds...)
	}
	return slices.Compact(slices.Sorted(slices.Values(kinds)))
}

// copyTables lets a test change the tables until it ends.
func copyTables(t *testing.T) {
	ownRules, ownSuppressions := rules, suppressions
	rules, suppressions = slices.Clone(rules), slices.Clone(suppressions)
	t.Cleanup(func() { rules, suppressions = ownRules, ownSuppressions })
}

// Shuffle reorders the tables. Seed 0 reverses them, which swaps every two rows.
func Shuffle(t *testing.T, seed uint64) {
	copyTables(t)
	slices.Reverse(rules)
	slices.Reverse(suppressions)
	if random := rand.New(rand.NewPCG(seed, 1)); seed > 0 {
		random.Shuffle(len(rules), func(i, j int) { rules[i], rules[j] = rules[j], rules[i] })
		random.Shuffle(len(suppressions), func(i, j int) { suppressions[i], suppressions[j] = suppressions[j], suppressions[i] })
	}
}

// CheckRules has every proposal replayed, however little it may gain. It checks each gain
// against its bound, and each finding against its rule's row.
func CheckRules(t *testing.T) {
	copyTables(t)
	for i, r := range rules {
		rules[i].propose = func(s *study) (checked []proposal) {
			for _, p := range r.propose(s) {
				checked = append(checked, proposal{append(slices.Clone(p.scenarios), replay.Scenario{IdealNetwork: true}), func(outcomes []replay.Outcome) *finding {
					for n, scenario := range p.scenarios {
						if gain, bound := slices.Max(outcomes[n].Gains), s.mostGain(scenario); gain > bound+1e-6*s.runtime {
							t.Errorf("%s gains %g s, above its bound of %g s", r.name, gain, bound)
						}
					}
					f := p.conclude(outcomes[:len(p.scenarios)])
					if f != nil && (!slices.Contains(r.kinds, f.Kind) || f.class == 0 || slices.Contains([]string{f.Title, f.Evidence, f.Fix, f.Advice}, "")) {
						t.Errorf("%s gives %+v", r.name, f)
					}
					return f
				}})
			}
			return checked
		}
	}
}

// ProposeScalings adds a rule that proposes, one by one, to keep each share of the critical path's top call path.
// gains holds what came back for each, and nothing for one that was not replayed.
func ProposeScalings(t *testing.T, keeps []float64) (gains map[int]float64) {
	copyTables(t)
	gains = map[int]float64{}
	rules = append(rules, rule{name: "scalings", propose: func(s *study) (proposals []proposal) {
		for i, keep := range keeps {
			change := replay.Change{Kind: replay.ScaleWork, Paths: []int{s.Peaks(metric.CriticalPath)[0].Path}, Keep: keep}
			proposals = append(proposals, proposal{[]replay.Scenario{{Changes: []replay.Change{change}}}, func(outcomes []replay.Outcome) *finding {
				gains[i] = outcomes[0].Gains[0]
				return nil
			}})
		}
		return proposals
	}})
	return gains
}

func TestRulesNameOnlyOthersAndNoCycle(t *testing.T) {
	byName := map[string]rule{}
	for _, r := range rules {
		if _, taken := byName[r.name]; taken || r.name == "" || r.propose == nil || len(r.kinds) == 0 {
			t.Errorf("the row of %q is incomplete, or not the only one", r.name)
		}
		byName[r.name] = r
	}
	var follow func(chain ...string)
	follow = func(chain ...string) {
		for _, name := range byName[chain[0]].after {
			if _, known := byName[name]; !known || slices.Contains(chain, name) {
				t.Fatalf("%q, which comes before %q, is no rule or closes a cycle", name, chain)
			}
			follow(append([]string{name}, chain...)...)
		}
	}
	for name := range byName {
		follow(name)
	}
}

func TestFindingsInOneFunctionNameTheirCallers(t *testing.T) {
	under := func(caller string) *finding {
		return &finding{Finding: result.Finding{Title: "lag is slow", Place: result.Place{CallPath: []string{"main", caller, "wait", "lag"}}}}
	}
	findings := []*finding{under("shift"), under("reduce")}
	if new(study).tellApart(findings); findings[0].Title != "lag is slow, chiefly under shift" || findings[1].Title != "lag is slow, chiefly under reduce" {
		t.Errorf("the titles are %q and %q", findings[0].Title, findings[1].Title)
	}
}
