package pipeline

import (
	"context"
	"math"
	"slices"
	"testing"

	"longpole/internal/cluster/scratch"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// countingWorkers note the stages that they run. Like real ones, they name a new blob each time.
type countingWorkers struct {
	Workers
	ran []string
}

func (w *countingWorkers) Run(_ context.Context, tasks []Assignment, done func(Outcome) error) error {
	w.ran = append(w.ran, tasks[0].Stage)
	reply, err := encode(&answer[None]{Output: output{Blob: blobName(tasks[0].Stage, 0)}})
	if err != nil {
		return err
	}
	return done(Outcome{Answer: reply})
}

func TestACheckpointHoldsWhileAllThatItsRunDependedOnDoes(t *testing.T) {
	store := scratch.NewMemory(math.MaxInt64, nil)
	draw := &Stage[result.Grid, None]{Row: Row{Name: "draw", FanOut: Single, Writes: Overview.Writes[:1]}}
	use := &Stage[None, None]{Row: Row{Name: "use", FanOut: Single, Reads: draw.Writes}}
	apart := &Stage[None, None]{Row: Row{Name: "apart", FanOut: Single}}
	coordinate := func(resume, classic bool, size int64, first ...*Stage[result.Grid, None]) ([]string, error) {
		workers := &countingWorkers{}
		j := &Job{TaskEnv: TaskEnv{Scratch: store}, ID: "job", Workers: workers, Defs: &trace.Definitions{}, Settings: Settings{Shards: 1, Classic: classic}}
		j.Checkpoints = &Checkpoints{Resume: resume, Taken: func(string) {}}
		if err := j.Pin("sizes", size); err != nil {
			return nil, err
		}
		err := j.Publish()
		for _, stage := range first {
			_, err = stage.Run(t.Context(), j, result.Grid{})
		}
		for _, stage := range []*Stage[None, None]{use, apart} {
			_, err = stage.Run(t.Context(), j, None{})
		}
		return workers.ran, err
	}
	for _, c := range []struct {
		name            string
		resume, classic bool
		draws           int
		want            []string
	}{
		{"the first coordinator", false, false, 1, []string{"draw", "use", "apart"}},
		{"the second", true, false, 1, nil},
		{"a second run of a stage", true, false, 2, []string{"draw", "use"}},
		{"other settings", true, true, 1, []string{"draw", "use", "apart"}},
	} {
		if ran, err := coordinate(c.resume, c.classic, 1, slices.Repeat([]*Stage[result.Grid, None]{draw}, c.draws)...); err != nil || !slices.Equal(ran, c.want) {
			t.Errorf("%s ran %v, want %v: %v", c.name, ran, c.want, err)
		}
	}
	if _, err := coordinate(true, false, 2); err == nil {
		t.Error("a pinned value has changed unnoticed")
	}
}

func TestOnlyEqualValuesHashAlike(t *testing.T) {
	type pair struct{ A, B []int }
	many := func() map[int]float64 { return map[int]float64{1: math.NaN(), 2: math.Inf(1), 3: 0, 4: 1, 5: 2} }
	if hashOf(many(), &pair{A: []int{}}) != hashOf(many(), &pair{}) {
		t.Error("equal values hash differently")
	}
	seen := map[uint64]any{}
	for _, value := range []any{pair{A: []int{1}}, pair{B: []int{1}}, pair{B: []int{2}}, "\xff", "\xfe", true, false, 0.5, map[int]int{1: 2}, map[int]int{2: 1}, &pair{}} {
		if other, taken := seen[hashOf(value)]; taken {
			t.Errorf("%#v and %#v hash alike", value, other)
		}
		seen[hashOf(value)] = value
	}
}
