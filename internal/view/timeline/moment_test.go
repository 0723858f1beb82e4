package timeline_test

import (
	"flag"
	"path/filepath"
	"slices"
	"testing"

	"longpole/internal/result"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
	"longpole/internal/view/timeline"
)

var sharedTraces = flag.String("traces", "", "a pattern for the shared traces whose findings are to be shown, such as 'recorded/*-*' (default: one for each kind)")

// named is the rank and the call path that the panel blames at a moment.
func named(t *testing.T, j *timeline.Job, source timeline.Source, m *timeline.Moment, kind string) (trace.Rank, int) {
	at := *m.Chosen
	wait := must(j.WaitOn(at.Rank, at.Thread, m.Time, m.Time))
	if wait == nil {
		f := must(j.Draw(t.Context(), source, timeline.View{From: m.Time, To: m.Time + 1, First: at.Rank, Last: at.Rank, Open: []trace.Rank{at.Rank}}))
		return at.Rank, int(f.Paths[at.Thread])
	}
	if slices.Contains([]string{"late-receiver", "needless-barrier", "message-order"}, kind) {
		return wait.Rank, int(wait.Path)
	}
	chain := must(j.Follow(t.Context(), *wait))
	return chain.Waits[len(chain.Waits)-1].Cause, must(j.Origin(t.Context(), source, chain)).Path
}

func TestEveryFindingShowsItsOwnCulprit(t *testing.T) {
	t.Parallel()
	root := testenv.Shared(t, "traces")
	names := []string{
		"recorded/pipeline-8", "recorded/hidden-cause-8", "recorded/master-bottleneck-8", "recorded/moving-imbalance-8", "awkward/other-anchor-name",
		"awkward/killed-run", "awkward/gpu-location", "awkward/huge-timestamps", "pytorch/sim-needless-sync", "public/otf2/casita-cloverleaf",
	}
	for i, name := range names {
		names[i] = filepath.Join(root, name)
	}
	if *sharedTraces != "" {
		names = must(filepath.Glob(filepath.Join(root, *sharedTraces)))
	}
	for _, path := range names {
		t.Run(filepath.Base(path), func(t *testing.T) {
			j := open(t, path, 1)
			source := reopened(t, j, path)
			for _, f := range j.Summary.Findings {
				checkMoment(t, j, source, &f)
			}
		})
	}
}

func checkMoment(t *testing.T, j *timeline.Job, source timeline.Source, f *result.Finding) {
	m := must(j.Moment(t.Context(), source, f))
	if m.Chosen == nil {
		t.Errorf("%q is not shown", f.Title)
		return
	}
	rank, path := named(t, j, source, m, f.Kind)
	names := j.Tree.Names(path)
	inPlace := len(f.CallPath) == 0 || slices.Contains(names, f.CallPath[len(f.CallPath)-1])
	// A finding about main's own time is not shown by a function that main calls.
	if len(f.CallPath) == 1 && f.Kind == "load-imbalance" {
		inPlace = inPlace && len(names) == 1
	}
	if !slices.Contains(f.Ranks, int(rank)) || !inPlace || rank < m.First || rank > m.Last || m.Time < m.From || m.Time >= m.To {
		t.Errorf("%q is shown by %q on rank %d, in %+v", f.Title, names, rank, m)
	}
}
