package diagnosis_test

import (
	"encoding/json"
	"errors"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"longpole/internal/result"
	"longpole/internal/testing/testenv"
	"longpole/internal/text"
)

// command runs longpole as a user would. It returns nil if the input is refused.
func command(t *testing.T, store string, args ...string) *result.Summary {
	t.Helper()
	output, err := exec.Command(testenv.Longpole(t), append(args, "--json", "--store", store)...).Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Logf("%q: %s", args, failed.Stderr)
		return nil
	}
	var s result.Summary
	must(t, errors.Join(err, json.Unmarshal(output, &s)))
	return &s
}

// reproduce runs the what-if of each finding, and compares its figures with the tables'.
func reproduce(t *testing.T, trace string, flags ...string) (kinds []string) {
	store := t.TempDir()
	s := command(t, store, append([]string{"analyze", trace}, flags...)...)
	if s == nil {
		return nil
	}
	for i, f := range s.Findings {
		kinds = append(kinds, f.Kind)
		p := command(t, store, append([]string{"whatif", s.Job}, f.WhatIf...)...)
		if p == nil || len(f.WhatIf) == 0 {
			t.Fatalf("%s has the what-if %q", f.Title, f.WhatIf)
		}
		if gain := p.Runtime - p.Predicted; math.Abs(gain-f.Gain) > 1e-6*s.Runtime+2/float64(s.TicksPerSecond) {
			t.Errorf("%s gains %.9g s, but %q gains %.9g s", f.Title, f.Gain, f.WhatIf, gain)
		}
		if (f.Kind == result.HotSpot) != (i >= len(s.Faults())) {
			t.Errorf("%s comes after a hot spot", f.Title)
		}
		if at := slices.IndexFunc(s.NearCritical, func(c result.GainCurve) bool { return c.Same(f.Place) }); at >= 0 {
			agreesWithCurve(t, s, f, s.NearCritical[at])
		}
	}
	return kinds
}

func agreesWithCurve(t *testing.T, s *result.Summary, f result.Finding, curve result.GainCurve) {
	if most := curve.Points[len(curve.Points)-1].Gain; strings.Contains(f.Evidence, "No change to it alone") {
		if mentions(t, f.Evidence, "more than "+text.Percent(most/s.Runtime)); f.Gain > most {
			t.Errorf("%s gains %g s, above its own limit of %g s", f.Title, f.Gain, most)
		}
	}
	if f.Kind == result.HotSpot && !strings.Contains(f.Evidence, "call paths") {
		mentions(t, f.Evidence, text.Seconds(curve.OnPath))
		near(t, "the gain of halving "+f.Title, f.Gain, curve.Points[1].Gain, 1e-6)
	}
}

func TestEveryKindOfFindingHasItsWhatIf(t *testing.T) {
	for name, trace := range examples(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if len(reproduce(t, trace)) == 0 && name == "team" {
				t.Error("there are no findings")
			}
		})
	}
}

func TestEveryFindingOfTheSharedTracesHasItsWhatIf(t *testing.T) {
	for _, folder := range []string{"recorded", "awkward", "pvm", "public/otf2", "public/paraver", "pytorch", "public/gpu/kineto", "public/gpu/nsys", "public/gpu/otf2"} {
		traces, err := filepath.Glob(filepath.Join(testenv.Shared(t, "traces", folder), "*"))
		must(t, err)
		t.Run(folder, func(t *testing.T) {
			t.Parallel()
			var kinds []string
			for _, trace := range traces {
				if !strings.HasSuffix(trace, ".md") {
					t.Run(filepath.Base(trace), func(t *testing.T) { kinds = append(kinds, reproduce(t, trace)...) })
				}
			}
			if len(kinds) == 0 {
				t.Error("there are no findings")
			}
		})
	}
}

func TestFindingsInAScopeHaveTheirWhatIfs(t *testing.T) {
	trace := filepath.Join(testenv.Root(t), "examples", "hidden-cause-8")
	for _, scope := range [][]string{{"--window", "1s:3s"}, {"--phase", "TIME_ST"}} {
		if len(reproduce(t, trace, scope...)) == 0 {
			t.Errorf("%q has no findings", scope)
		}
	}
}
