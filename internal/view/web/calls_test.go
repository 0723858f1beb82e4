package web_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"longpole/internal/testing/testenv"
)

func TestTheCallTreeOpensOnUnevenWork(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	b := newTab(jobs.start("view"))
	b.open(jobs.analyze(testenv.Shared(t, "traces", "pvm", "uneven-tail.sddf")) + "/calls")
	b.sees("#spread", "master_worker over the tasks, without its callees", "(task 0), mean", "(task 3).")
	b.click("#spread .extent")
	b.sees("#spread", "with all that it calls", "(task 0).")

	b.open(jobs.analyze(testenv.Shared(t, "traces", "recorded", "lulesh-omp-8x2")) + "/calls")
	b.sees("#spread h2", "!$omp for @lulesh.cc:")
}

func TestCallPathsOfOneNameAreToldApart(t *testing.T) {
	t.Parallel()
	b := newTab(newStore(t).start("view", testenv.Shared(t, "traces", "recorded", "comd-8")))
	b.open("/jobs/last/calls")
	rows := b.rows(".tree tbody td:first-child")
	if distinct := slices.Compact(slices.Sorted(slices.Values(rows))); len(distinct) != len(rows) || !slices.Contains(rows, "eamForce in timestep") {
		t.Errorf("the rows are %q", rows)
	}
	b.click(".tree a[title=MPI_Sendrecv]")
	b.sees("#spread .callers", "timestep > computeForce > eamForce > haloExchange")
}

func TestEachFigureOfTheOverviewLinksToItself(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	s := jobs.start("view")
	b := newTab(s)
	for _, name := range []string{"recorded/hidden-cause-8", "recorded/lulesh-omp-8x2", "pytorch/gloo-slow-loader"} {
		b.open(jobs.analyze(testenv.Shared(t, "traces", name)))
		links := evaluate[[][2]string](b, `[...document.querySelectorAll('#details .hotspots li')].filter((li) => li.querySelector('a.name'))
			.map((li) => [li.querySelector('a.name').getAttribute('href'), li.querySelector('.number').innerText])`)
		for _, link := range links {
			contains(t, link[0], s.shown(link[0]), "In all "+link[1]+".")
		}
		if !slices.ContainsFunc(links, func(link [2]string) bool { return strings.Contains(link[0], "delay_cost") }) {
			t.Errorf("%s links to no cost: %q", name, links)
		}
	}
}

func TestTheMetricIsThatOfTheFiguresAfterBack(t *testing.T) {
	t.Parallel()
	b := newTab(newStore(t).start("view", relay(t, 80)))
	b.open("/jobs/last/calls")
	b.do(chromedp.Focus(chromedp.ID("metric")))
	b.press(kb.ArrowDown)
	b.until("location.search.includes('metric=visits')")
	evaluate[any](b, "history.back()")
	b.until("!location.search")
	b.sees("#spread", "most 320 ms")
	b.until("document.getElementById('metric').value === 'time'")
}
