package web_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/testenv"
)

// fill chooses a change for a row of the what-if form, which count from 1, and types into the fields that then show.
func (b *tab) fill(row int, flag string, values ...string) {
	b.Helper()
	b.until(fmt.Sprintf("document.querySelectorAll('.change').length >= %d", row))
	shown := evaluate[int](b, fmt.Sprintf(`{
		const row = document.querySelectorAll('.change')[%d], kind = row.querySelector('select');
		kind.value = %q; kind.dispatchEvent(new Event('change', {bubbles: true}));
		const fields = [...row.querySelectorAll('input')].filter((e) => e.checkVisibility());
		%q.split('|').forEach((value, i) => { if (fields[i]) fields[i].value = value }); fields.length }`, row-1, flag, strings.Join(values, "|")))
	if shown != len(values) {
		b.Fatalf("--%s shows %d fields, want %d", flag, shown, len(values))
	}
}

func (b *tab) hasChanges(want string) {
	b.Helper()
	got := evaluate[string](b, `[...document.querySelectorAll('.change :is(select, input)')].filter((e) => e.checkVisibility()).map((e) => e.value).join('|')`)
	if got != want {
		b.Errorf("the form holds %s, want %s", got, want)
	}
}

func TestWhatIfTakesSeveralChangesAndKeepsThem(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	overview := jobs.analyze(relay(t, 80))
	b := newTab(jobs.start("view"), "network")
	b.open(overview + "/whatif")
	offered := evaluate[[]string](b, "[...document.querySelector('.change select').options].map((o) => o.value)")
	if !slices.EqualFunc(offered, job.Changes, func(flag string, c job.Change) bool { return flag == c.Flag }) {
		t.Errorf("the form offers %q", offered)
	}
	b.fill(1, "speedup", "refine", "4", "all")
	b.click("#add")
	b.fill(2, "speedup", "updte", "2", "3")
	b.click("#add")
	b.fill(3, "latency", "5")
	b.click("#predict")
	b.sees("#problem-1", `named "updte"`, "the nearest names are update")
	b.sees("#problem-2", "It needs a unit, as in 5ns or 5us")
	b.hasChanges("speedup|refine|4|all|speedup|updte|2|3|latency|5")

	b.fill(2, "speedup", "update", "2", "3")
	b.fill(3, "latency", "1ms")
	b.click("#predict")
	b.sees("#outcome", "refine runs 4 times as fast; update runs 2 times as fast on rank 3; latency is 1.00 ms higher", "(all communication)")
	b.hasChanges("speedup|refine|4||speedup|update|2|3|latency|1ms")
	printed := jobs.run("whatif", path.Base(overview), "--speedup", "refine=4", "--speedup", "update=2@3", "--latency", "1ms")
	contains(t, "the command's prediction", printed, "Predicted run time "+b.text("#predicted"), b.text("#outcome .figures div + div dd"))

	b.click("[name=remove][value='2']")
	b.until("document.querySelectorAll('.change').length === 2")
	b.fill(2, "with-workers", "3")
	b.click("#predict")
	b.sees("#changes .problem", "The prediction has failed", "master")
	b.hasChanges("speedup|refine|4||with-workers|3")
}

func TestWhatIfStartsFromAFindingAndKeepsItsNotes(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	overview := jobs.analyze(testenv.Shared(t, "traces", "recorded", "master-bottleneck-8"))
	b := newTab(jobs.start("view"))
	b.open(overview + "/whatif")
	b.click("#starts a")
	b.sees("#changes h2", "of finding 1")
	b.hasChanges("faster-master|4")
	b.click("#predict")
	b.sees("#outcome", "67% (2.31 s) shorter")
	b.fill(1, "speedup", "prepare_task", "4", "")
	b.click("#predict")
	b.sees("#outcome", "49%", "Note: Each task stays with the worker that ran it", "(all communication)")
}

func TestAMistakeShowsItsFormAgain(t *testing.T) {
	t.Parallel()
	jobs, run := newStore(t), relay(t, 80)
	overview := jobs.analyze(run)
	first, second, third := path.Base(overview), path.Base(jobs.analyze(run)), path.Base(jobs.analyze(relay(t, 30)))
	b := newTab(jobs.start("view"), "network")

	b.open("/compare?job=" + first + "&job=" + second + "&job=" + third)
	b.sees("#choice .problem", "Choose exactly two jobs")
	b.click("#scaling-button")
	b.sees("#choice .problem", "all have 6 ranks")
	b.click("#pick-" + second)
	b.click("#compare-button")
	b.sees("h1", "50% (200 ms) shorter")

	b.open(overview + "/messages?by=count&size=all")
	b.sees("#problem", "size must be a whole number")
	b.sees("#pairs", "2.0 KiB")
	b.until("document.getElementById('by').value === 'count'")
}
