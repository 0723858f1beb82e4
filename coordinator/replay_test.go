package coordinator

import (
	"reflect"
	"slices"
	"testing"

	"longpole/internal/analysis/replay"
)

func TestNoScenarioIsReplayedTwice(t *testing.T) {
	remove := func(path int) []replay.Change { return []replay.Change{{Kind: replay.ScaleWork, Paths: []int{path}}} }
	distinct, places := mergeScenarios([]replay.Scenario{
		{Changes: remove(1), Strengths: []float64{0.5, 0.5, 1}},
		{Changes: remove(2)},
		{Changes: remove(1), Strengths: []float64{0.1, 0.5, 1}, Traced: true},
		{Changes: remove(2), IdealNetwork: true},
		{Changes: remove(2)},
	})
	want := []replay.Scenario{
		{Changes: remove(1), Strengths: []float64{0.5, 0.1, 1}, Traced: true},
		{Changes: remove(2), Strengths: []float64{1}},
		{Changes: remove(2), Strengths: []float64{1}, IdealNetwork: true},
	}
	if !reflect.DeepEqual(distinct, want) || !slices.Equal(places, []int{0, 1, 0, 2, 1}) {
		t.Errorf("got %+v at %v", distinct, places)
	}
}
