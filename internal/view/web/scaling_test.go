package web_test

import (
	"net/http"
	"path"
	"strings"
	"testing"

	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

func TestScalingStudy(t *testing.T) {
	t.Parallel()
	jobs, repeated := newStore(t), sim.Function("<b>repeated", "setup.c", 7)
	var ids []string
	for _, ranks := range []int{2, 8} {
		truth, err := sim.Run(sim.Program{Ranks: ranks, Main: func(r *sim.Rank) {
			r.Work(repeated, sim.Second)
			r.Work(update, 8*sim.Second/trace.Ticks(ranks))
		}}, t.TempDir())
		check(t, err)
		ids = append(ids, path.Base(jobs.analyze(truth.Trace)))
	}
	s := jobs.start("view")
	b := newTab(s)
	b.click("#pick-" + ids[0])
	b.click("#pick-" + ids[1])
	b.click("#scaling-button")
	b.sees("main", "Strong scaling from 2 to 8 ranks", "computation scalability", "62.5%", "<b>repeated", "750 ms")
	b.click("a[href$='mode=weak']")
	b.sees("main", "Weak scaling", "this is strong scaling")

	contains(t, "the CSV", s.get("/scaling?mode=strong&format=csv&job="+strings.Join(ids, "&job=")), "factor,computation_scalability,,1,0.625")
	for query, words := range map[string]string{
		"job=last&job=last": "strong or weak", "mode=weak&job=last": "from 2 to 64", "mode=weak&job=last&job=last": "given twice",
	} {
		if a := s.ask("GET", "/scaling?"+query, nil); a.status != http.StatusBadRequest || !strings.Contains(a.body, words) {
			t.Errorf("%s gives status %d and %s", query, a.status, a.body)
		}
	}
}

func TestPagesOfAHybridRun(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	path := testenv.Shared(t, "traces", "public", "otf2", "casita-cuda-simple")
	overview, classic := jobs.analyze(path), jobs.analyze(path, "--waits", "classic")
	s := jobs.start("view")
	contains(t, "the overview", s.get(overview), "Where threads lost it", "metric=omp_idle_threads", "master thread alone")
	lacks(t, "the overview", s.get(overview), "master threads only")
	contains(t, "the classic overview", s.get(classic), "master threads only")
	crawl(s, overview)
}
