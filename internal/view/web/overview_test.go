package web_test

import (
	"math"
	"strconv"
	"strings"
	"testing"

	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

// rows gives the text of some elements, with single spaces.
func (b *tab) rows(selector string) []string {
	b.Helper()
	return evaluate[[]string](b, `[...document.querySelectorAll(`+strconv.Quote(selector)+`)].map((e) => e.innerText.trim().replace(/\s+/g, ' '))`)
}

// accountsAreWhole checks that the parts of each stacked bar fill it, and that the classes' shares add up.
func (b *tab) accountsAreWhole() {
	b.Helper()
	sums := evaluate[[][2]float64](b, `[...document.querySelectorAll('.card:has(.account)')].map((card) => [
		[...card.querySelectorAll('.stacked rect')].reduce((sum, rect) => sum + parseFloat(rect.getAttribute('width')), 0),
		[...card.querySelectorAll('tr:not(.inner, .whole) td:last-child')].reduce((sum, cell) => sum + (parseFloat(cell.innerText.replace('>', '')) || 0), 0)])`)
	for _, sum := range sums {
		if math.Abs(sum[0]-100) > 0.02 || math.Abs(sum[1]-100) > 2 {
			b.Errorf("a bar is %v%% long, and its classes have %v%%", sum[0], sum[1])
		}
	}
	if len(sums) == 0 {
		b.Error("the page has no account")
	}
}

func TestTheOverviewAccountsForEverySecond(t *testing.T) {
	t.Parallel()
	loop := sim.PragmaAt("solver.c", 12)
	truth, err := sim.Run(sim.Program{Ranks: 2, Threads: 2, Main: func(r *sim.Rank) {
		r.Work(refine, trace.Ticks(1+2*r.ID())*sim.Second)
		r.Fence(sim.World)
		r.Parallel(loop, []int{1}, func(r *sim.Rank) { r.Work(update, trace.Ticks(2+3*r.Thread())*sim.Second) })
		r.WriteAll(sim.World, 800, 2*sim.Second)
	}}, t.TempDir())
	check(t, err)
	b := newTab(newStore(t).start("view", truth.Trace))
	b.until("document.getElementById('account')")
	contains(t, "the account", strings.Join(b.rows("#account tr"), "; "),
		"work 18.0 s 45%; computing 18.0 s 45%; waiting 8.00 s 20%; implicit barrier 6.00 s 15%; fence 2.00 s 5.0%",
		"I/O 4.00 s 10%", "idle 10.0 s 25%; idle threads 10.0 s 25%", "in all 40.0 s 100%")
	b.accountsAreWhole()
	b.click("#details a[href$='view=io']")
	b.sees(".sortable tbody", "MPI_File_write_all", "1.6 KiB")
}

func TestTheOverviewShowsAllThatTheReportKnows(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	b := newTab(jobs.start("view"))
	for name, words := range map[string][]string{
		"recorded/lulesh-omp-8x2": {
			"OpenMP's overhead takes 37%", "The average of 16 threads did useful work, outside MPI, for 589 ms.", "Removing these stalls would cut the run by at most 6.6% (107 ms).",
			"starting and ending MPI 409 ms", "25.3 s is recorded time, and 4.00 s that of threads outside their teams", "A typical one takes 514 ms",
			"14.5 s summed over 16 threads", "next bottleneck", "IntegrateStressForElems on rank 5",
		},
		"recorded/rma-8":                          {"unexplained 52.6 ms", "window lock 633 ms", "No rank was found that it waited for"},
		"pytorch/sim-needless-sync":               {"only communicating 4.88 ms 4.1%", "all-to-all 71.6 ms", "waiting for the GPU 619 ms", "host code 46.8 ms 36%"},
		"public/paraver/epoch/epoch_2proc.prv.gz": {"87.64 G instructions in 46.86 G cycles of useful time, or 1.87 a cycle"},
	} {
		b.open(jobs.analyze(testenv.Shared(t, "traces", name)))
		// The full report is folded, so it is not part of this.
		shown := b.rows("main")[0]
		contains(t, name, shown, words...)
		b.accountsAreWhole()
		for _, title := range evaluate[[]string](b, `[...document.querySelectorAll('main > details .heading strong')].slice(2, -1).map((e) => e.textContent)`) {
			contains(t, name, shown, title)
		}
	}
}

func TestAFindingLeadsToItsOwnWhatIf(t *testing.T) {
	t.Parallel()
	b := newTab(newStore(t).start("view", relay(t, 80)))
	b.click("#findings li:nth-child(2) .what-if")
	b.until("location.pathname.endsWith('/whatif') && location.search === '?finding=2'")
	b.sees("h1", "What if")
}
