package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/text"
)

// disagreements lists where an analysis differs from what the simulation knows.
func disagreements(s *result.Summary, truth sim.Truth) (found []string) {
	compare := func(name string, got, want float64) {
		if !(math.Abs(got-want) <= max(1e-9*math.Abs(want), 1e-12)) {
			found = append(found, fmt.Sprintf("%s is %.12g, not %.12g", name, got, want))
		}
	}
	count := func(name string, got, want int64) {
		if got != want {
			found = append(found, fmt.Sprintf("%s is %d, not %d", name, got, want))
		}
	}
	count("ranks", int64(s.Ranks), int64(truth.Ranks))
	count("events", s.Events, truth.Events)
	// halo.c reports neither of these.
	if truth.Runtime > 0 {
		count("messages", s.Messages, truth.Messages)
		compare("runtime", s.Runtime, truth.Runtime)
	}
	for _, name := range slices.Sorted(maps.Keys(truth.Totals)) {
		compare(name, s.Totals[name], truth.Totals[name])
	}
	for _, w := range s.Warnings {
		if w.Kind != truth.Warning {
			found = append(found, "warns of "+w.Kind)
		}
	}
	if c := truth.Culprit; c != nil {
		planted := describe(strings.Join(c.Kinds, " or "), c.CallPath, c.Ranks)
		if len(s.Findings) == 0 {
			return append(found, "no finding, not "+planted)
		}
		if f := s.Findings[0]; !slices.Contains(c.Kinds, f.Kind) || !slices.Equal(f.CallPath, c.CallPath) || !slices.Equal(f.Ranks, c.Ranks) {
			found = append(found, fmt.Sprintf("first finding is %s, not %s", describe(f.Kind, f.CallPath, f.Ranks), planted))
		}
	}
	return found
}

func describe(kind string, callPath []string, ranks []int) string {
	return fmt.Sprintf("%s in %s on %s", kind, strings.Join(callPath, "/"), text.NamedRanks(ranks))
}
