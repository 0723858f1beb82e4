package diff

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

func TestOnlyWhatLiesBeyondTheSpreadIsAChange(t *testing.T) {
	run := func(solve, io float64) *Profile {
		return profile(2, map[string]float64{"main/solve": solve, "main/io": io})
	}
	d := compare(t, run(5, 1), run(7, 1.01), run(9, 1.02), run(6, 1.5), run(8, 1.51), run(10, 1.52))
	if !d.Runtime.WithinSpread() || d.SlowerByMoreThan(0.05) || d.Runtime.Spread.A != [2]float64{6, 10.02} {
		t.Errorf("the run time is %+v, with the spread %+v", d.Runtime, d.Runtime.Spread)
	}
	_, places, _ := strings.Cut(d.Render(text.Style{}), "Where the critical path changed")
	if !strings.Contains(places, "+500 ms  io") || strings.Contains(places, "solve") || d.CriticalPath[0].WithinSpread() || len(d.Notes) > 0 {
		t.Errorf("got:\n%s", d.Render(text.Style{}))
	}
}

func TestSpread(t *testing.T) {
	for name, c := range map[string]struct {
		a, b     []float64
		exceeded bool
	}{
		"far apart":                  {[]float64{10, 10.1, 10.2}, []float64{12, 12.1, 12.3}, true},
		"one run was disturbed":      {[]float64{10, 10.1, 10.2}, []float64{12, 12.1, 25}, true},
		"the ranges overlap":         {[]float64{10, 10, 13}, []float64{12, 12, 12}, false},
		"they barely lie apart":      {[]float64{10, 11, 12}, []float64{12.1, 13, 14}, false},
		"one run, near the others":   {[]float64{10, 11, 12}, []float64{15}, false},
		"one run, far from the rest": {[]float64{10, 10.1, 10.2}, []float64{9}, true},
		"nothing varies":             {[]float64{1, 1}, []float64{1, 1}, false},
	} {
		if p := pair(c.a, c.b); p.Spread.Exceeded != c.exceeded {
			t.Errorf("%s: got %+v", name, p.Spread)
		}
	}
}

// The documentation gives these rates.
func TestChanceSeldomPassesForAChange(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for runs, most := range map[int]float64{2: 0.07, 3: 0.045, 5: 0.003} {
		const trials = 20000
		changes := 0
		for range trials {
			values := make([]float64, 2*runs)
			for i := range values {
				values[i] = random.NormFloat64()
			}
			if !pair(values[:runs], values[runs:]).WithinSpread() {
				changes++
			}
		}
		if rate := float64(changes) / trials; rate > most {
			t.Errorf("with %d runs a side, %.3f of equal sides differ", runs, rate)
		}
	}
}

func statuses(d *Diff) string {
	var all []string
	for _, f := range d.Findings {
		all = append(all, f.Status)
	}
	return strings.Join(all, " ")
}

func TestOneCauseIsNeverBothNewAndGone(t *testing.T) {
	paths := map[string]float64{"main/step/force": 3, "main/step/force/pair": 3, "main/step/lists": 3, "main/setup/force": 1, "main/io": 1}
	before := finding("load-imbalance", "main/step/force", 1, 2)
	for name, c := range map[string]struct {
		after result.Finding
		want  string
	}{
		"another kind of its family":   {finding("moving-imbalance", "main/step/force", 1, 0, 1, 2, 3), "changed"},
		"in its callee":                {finding("load-imbalance", "main/step/force/pair", 1, 2), "changed"},
		"in its caller":                {finding("serialization", "main/step", 1, 2), "changed"},
		"under another caller":         {finding("load-imbalance", "main/setup/force", 1, 2), "changed"},
		"beside it, on the same ranks": {finding("load-imbalance", "main/step/lists", 1, 2), "changed"},
		"beside it, on other ranks":    {finding("load-imbalance", "main/step/lists", 1, 0), "new gone"},
		"far from it":                  {finding("load-imbalance", "main/io", 1, 2), "new gone"},
		"of another family":            {finding("small-io", "main/step/force", 1, 2), "new gone"},
	} {
		if got := statuses(compare(t, profile(4, paths, before), profile(4, paths, c.after))); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
	fixed := profile(4, map[string]float64{"main/step/force": 1, "main/step/lists": 3}, finding("load-imbalance", "main/step/lists", 1, 2))
	if got := statuses(compare(t, profile(4, paths, before), fixed)); got != "new gone" {
		t.Errorf("a fix that brings out the next function gives %s", got)
	}
	renamed := profile(4, map[string]float64{"main/step/forces": 3}, finding("load-imbalance", "main/step/forces", 1, 2))
	if got := statuses(compare(t, profile(4, paths, before), renamed)); got != "changed" {
		t.Errorf("a new name gives %s", got)
	}
}

func TestFindingsOfSeveralRuns(t *testing.T) {
	for want, gains := range map[string][]float64{
		"unchanged": {1, 2, 3, 2, 3, 4}, "changed": {3, 3.1, 3.2, 1, 1.1, 1.2},
		"new": {0, 0, 0, 1, 2, 3}, "gone": {1, 2, 3, 0, 0, 0}, "intermittent": {0, 0, 0, 0, 1, 1},
	} {
		var runs []*Profile
		for _, gain := range gains {
			run := profile(4, map[string]float64{"main/solve": 10})
			if runs = append(runs, run); gain > 0 {
				run.Summary.Findings = []result.Finding{finding("load-imbalance", "main/solve", gain, 2)}
			}
		}
		if got := statuses(compare(t, runs...)); got != want {
			t.Errorf("gains of %v give %s, want %s", gains, got, want)
		}
	}
}

func TestCallSitesStayApartWhenLinesMove(t *testing.T) {
	run := func(shift int, first, second float64) *Profile {
		p := profile(1, map[string]float64{"main/MPI_1": first, "main/MPI_2": second})
		for i, line := range []int{413, 476} {
			p.Tree[2+i].Region = &trace.Region{Name: "MPI_Waitall", File: "halo.c", Line: line + shift, Code: trace.Code{CallSite: true}}
			p.Summary.Findings = append(p.Summary.Findings, result.Finding{Kind: "late-receiver", Place: p.Tree.Place(2 + i), Gain: []float64{first, second}[i]})
		}
		return p
	}
	d := compare(t, run(0, 1, 4), run(63, 1, 2))
	if len(d.Waits) != 2 || d.Waits[0].Source != "halo.c:539" || d.Waits[0].Change != -2 || d.Waits[1].Change != 0 || statuses(d) != "unchanged changed" {
		t.Errorf("the waits are %+v, and the findings %s", d.Waits, statuses(d))
	}
}

func TestNotesSayWhatLimitsTrust(t *testing.T) {
	for want, spoil := range map[string]func(*result.Summary){
		"job job2 of A cover only a part": func(s *result.Summary) { s.Warnings = []result.Warning{{Kind: "truncated-file"}} },
		"(A: 2 ranks or 8 ranks; B: 2":    func(s *result.Summary) { s.Ranks = 8 },
		"the whole run or inside io":      func(s *result.Summary) { s.Request.Phase = "io" },
		"job0 and job2 analyse the same":  func(s *result.Summary) { s.Fingerprint = "0" },
	} {
		var runs []*Profile
		for i := range 6 {
			runs = append(runs, profile(2, map[string]float64{"main": 1}))
			runs[i].Summary.Fingerprint = text.Count(i)
		}
		spoil(runs[2].Summary)
		if notes := compare(t, runs...).Notes; len(notes) != 1 || !strings.Contains(notes[0], want) {
			t.Errorf("the notes are %q, want one with %q", notes, want)
		}
	}
}

func TestExpand(t *testing.T) {
	done := func(id, name, trace string) job.Status {
		return job.Status{ID: id, Ticket: job.Ticket{Name: name}, Result: &job.Headline{Fingerprint: trace}}
	}
	jobs := []job.Status{{ID: "queued", Ticket: job.Ticket{Name: "old"}}, done("c", "old", "2"), done("b", "old", "2"), done("a", "old", "1"), done("d", "x,y", "3")}
	for arg, want := range map[string][]string{"old": {"a", "c"}, "x,y": {"d"}, "old,last,k3": {"a", "c", "last", "k3"}, "a,": nil} {
		if got, err := Expand(arg, jobs); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%q stands for %q (%v), want %q", arg, got, err, want)
		}
	}
}

func TestAFixDoesNotMakeItsFunctionANewHotSpot(t *testing.T) {
	paths := map[string]float64{"main/react": 3, "main/output": 1}
	uneven := profile(2, paths, finding("load-imbalance", "main/react", 1, 1))
	even := profile(2, paths, finding(result.HotSpot, "main/react", 1.5, 0, 1), finding(result.HotSpot, "main/output", 0.5, 0, 1))
	if d := compare(t, uneven, even); statuses(d) != "new gone" || !slices.Contains(d.Findings[0].B.CallPath, "output") {
		t.Errorf("the fix gives %s", statuses(d))
	}
	if got := statuses(compare(t, even, uneven)); got != "new gone" {
		t.Errorf("undoing it gives %s", got)
	}
}
