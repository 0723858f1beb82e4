package web_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/view/web"
)

func TestTheLivePageFollowsTheRun(t *testing.T) {
	page := &web.Live{}
	served := httptest.NewServer(page.Handler())
	defer served.Close()
	b := newTab(reach(t, served.URL))
	b.sees("h1", "Waiting for the program")

	const odd = `<img src=x onerror=alert(1)>`
	place, mean := result.Place{CallPath: []string{"main", odd}, Source: "solver.c:3"}, 0.25
	second := result.Stretch{Runtime: 1, Totals: map[string]float64{metric.ParallelEfficiency: 0.62, metric.CriticalPath.Name(): 1}}
	update := result.Update{
		Run: "run1", Ranks: 4, To: 1, Window: second, SoFar: second,
		Cause:        &result.Hotspot{Place: place, Seconds: 0.8, Imbalance: 0.4, Ranks: []int{2}},
		CriticalPath: []result.Hotspot{{Place: place, Seconds: 0.8, Ranks: []int{2}}},
	}
	page.Show(&update)
	b.sees("#cause", "Top cause: "+odd+" (solver.c:3) on rank 2")
	b.sees(".figures", "62%")

	hung := update
	hung.To, hung.Last = 2, true
	hung.Stall = &result.Stall{Blocked: []result.Blocked{{Place: result.Place{CallPath: []string{"MPI_Recv"}}, Ranks: []int{0, 1}, For: []int{2}}}}
	hung.Metrics = []result.UserMetric{{
		UserDefinition: result.UserDefinition{Name: "per_step", Per: "step"}, Count: 2, Value: &mean, Lowest: &result.UserValue{}, Highest: &result.UserValue{},
		Steps: []result.UserPoint{{First: 1, Last: 1}, {First: 2, Last: 2}},
	}}
	page.Show(&hung)
	b.sees("#stall", "Ranks 0-1 wait in MPI_Recv for rank 2.")
	b.sees("#own .chart", "per_step")
	b.sees("h1", "has ended")
	b.until("!document.querySelector('[data-refresh]')")
}

func TestTheLivePageLeadsToItsJob(t *testing.T) {
	t.Parallel()
	analysed := web.Outcome{Job: "k3", URL: "/jobs/k3", Pages: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "<h1>the page "+r.URL.Path)
	})}
	ended := func(prepare func(*web.Live)) (*web.Live, *tab) {
		page := &web.Live{}
		prepare(page)
		page.Show(&result.Update{Run: "run1", Last: true})
		served := httptest.NewServer(page.Handler())
		t.Cleanup(served.Close)
		return page, newTab(reach(t, served.URL))
	}
	page, b := ended((*web.Live).Expect)
	b.sees("#live-job", "is being analysed")
	page.Conclude(analysed)
	b.click("#open-job")
	b.sees("h1", "the page /jobs/k3")
	page.Conclude(web.Outcome{Problem: "the disk is full"})
	b.open(web.LivePath)
	b.sees("#live-job", "There is no analysis: the disk is full.")

	var asked <-chan struct{}
	page, b = ended(func(page *web.Live) { asked = page.Offer() })
	b.click("#analyse")
	b.sees("#live-job", "is being analysed")
	<-asked
	page.Conclude(analysed)
	b.sees("h1", "the page /jobs/k3")
}
