package web_test

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

func simulate(t testing.TB, p sim.Program) string {
	t.Helper()
	truth, err := sim.Run(p, t.TempDir())
	check(t, err)
	return truth.Trace
}

// manyFunctions has two ranks, of which the second takes n milliseconds in function n, and the first half as long.
func manyFunctions(count int) sim.Program {
	functions := make([]*sim.Func, count)
	for i := range functions {
		functions[i] = sim.Function(fmt.Sprintf("f%03d", i+1), "many.c", i+1)
	}
	return sim.Program{Ranks: 2, Main: func(r *sim.Rank) {
		for i, f := range functions {
			r.Work(f, trace.Ticks((i+1)*(1+r.ID()))*sim.Millisecond/2)
		}
		r.Allreduce(sim.World, 8)
	}}
}

// manySteps has steps of 10 ms on two ranks, but for step 123, in which rank 1 takes 50 ms.
func manySteps(count int) sim.Program {
	return sim.Program{Ranks: 2, Main: func(r *sim.Rank) {
		for step := 1; step <= count; step++ {
			if r.Work(update, 10*sim.Millisecond); step == 123 && r.ID() == 1 {
				r.Work(update, 40*sim.Millisecond)
			}
			r.Allreduce(sim.World, 8)
		}
	}}
}

func (b *tab) sortBy(title, order string) {
	b.Helper()
	b.click(fmt.Sprintf(".sortable thead th:nth-child(%d) a", 1+slices.Index(b.rows(".sortable > thead th"), title)))
	b.until(fmt.Sprintf("location.search.includes('order=%s') && document.querySelector('[aria-sort=%[1]s]')?.innerText === %q", order, title))
}

func (b *tab) firstRow() string { return b.rows(".sortable > tbody > tr")[0] }

func TestTheProfileIsSortedByItsAddress(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	job, s := jobs.analyze(simulate(t, manyFunctions(250))), jobs.start("view")
	b := newTab(s)
	b.open(job)
	b.click(".tabs a[href$=profile]")
	b.sees("#pager", "1 to 100 of 25")
	const longest = "188 ms 125 ms 250 ms 1 188 ms 2"
	contains(t, "the second row", b.rows(".sortable > tbody > tr")[1], "f250 many.c:250 0.6% "+longest)
	contains(t, "the command's", strings.Join(strings.Fields(jobs.run("profile", "last", "--flat")), " "), "0.6% "+longest+" f250 many.c:250")

	b.sortBy("least", "descending")
	contains(t, "the first row", b.firstRow(), "f250")
	b.sortBy("function", "ascending")
	b.click("#pager [rel=next]")
	b.sees("#pager", "101 to 200")
	b.open(evaluate[string](b, "location.pathname + location.search"))
	contains(t, "the first row of a shared address", b.firstRow(), "f101")
	b.sortBy("function", "descending")
	b.do(chromedp.Focus(chromedp.ID("find")))
	b.press("F07" + kb.Enter)
	b.until("document.querySelectorAll('.sortable > tbody > tr').length === 10")
	contains(t, "the first that is found", b.firstRow(), "f079")
	b.click(".sortable a.name")
	b.sees("#spread", "f079", "mean 59.2 ms")

	b.open(job + "/profile?view=mpi")
	b.click(".sortable summary")
	b.sees(".sortable > tbody > tr:first-child", "MPI_Allreduce", "On MPI_COMM_WORLD (2 ranks)", "collective 8 B")

	for query, status := range map[string]int{
		"/profile?view=io": http.StatusNotFound, "/steps": http.StatusNotFound, "/profile?find=nothing": http.StatusOK,
		"/profile?sort=size": http.StatusBadRequest, "/profile?order=up": http.StatusBadRequest, "/profile?page=4": http.StatusBadRequest, "/calls?with=all": http.StatusBadRequest,
	} {
		if a := s.ask("GET", job+query, nil); a.status != status {
			t.Errorf("%s has status %d, want %d", query, a.status, status)
		}
	}
}

func TestFromTheStepsToTheLongestInTheTimeline(t *testing.T) {
	t.Parallel()
	b := newTab(newStore(t).start("view", simulate(t, manySteps(600))))
	b.click("main a[href$=steps]")
	b.sees("#about", "600 in 6.04 s", "the longest (step 123) 50.0 ms")
	b.sees("#times", "A column stands for 3 steps")
	b.until("[...document.querySelectorAll('#times title')].some((title) => title.textContent === 'step 123: 50.0 ms')")
	b.sortBy("time", "descending")
	if got, want := b.firstRow(), "123 1.22 s 50.0 ms 20.0 ms 30.0 ms 50.0 ms 1"; got != want {
		t.Errorf("the longest step is %q, want %q", got, want)
	}
	b.click(".sortable tbody a")
	if v := b.view(); math.Abs(v.From-1.22) > 0.002 || math.Abs(v.To-v.From-0.05) > 0.001 {
		t.Errorf("the timeline shows %+v", v)
	}
}

// BenchmarkPages gives the server's processor time for the first request of each page, and for a second. Messages comes before them, and opens the run.
func BenchmarkPages(b *testing.B) {
	wide, err := sim.Build("halo", sim.Size{Ranks: 65536, Events: 1, Seed: 1})
	check(b, err)
	for _, c := range []struct {
		name    string
		program sim.Program
		pages   []string
	}{
		{"ranks", wide, []string{"", "/profile", "/calls", "/calls?metric=delay_cost"}},
		{"steps", manySteps(100_000), []string{"/steps", "/steps?sort=time"}},
		{"functions", manyFunctions(100_000), []string{"", "/profile", "/profile?sort=name", "/calls"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			jobs := newStore(b)
			job := jobs.analyze(simulate(b, c.program))
			for b.Loop() {
				s := jobs.start("view")
				for i, page := range slices.Concat([]string{"/messages"}, c.pages, c.pages) {
					before := serverTime(s)
					s.get(job + page)
					visit := map[bool]string{true: "first", false: "again"}[i <= len(c.pages)]
					b.ReportMetric(serverTime(s)-before, visit+page+"-cpu-ms")
				}
				s.stop()
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
