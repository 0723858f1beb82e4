package web_test

import (
	"net/http"
	"path"
	"strings"
	"testing"

	"longpole/internal/trace"
)

func TestNamedRunsAreListedAndCompared(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	var first string
	for i, refining := range []trace.Ticks{100, 120, 110, 130} {
		page := jobs.analyze(relay(t, refining), "--name", []string{"<b>old", "new"}[i/2])
		if i == 0 {
			first = path.Base(page)
		}
	}
	jobs.run("whatif", first, "--ideal-network")
	s := jobs.start("view")
	_, afterFirst, _ := strings.Cut(s.get("/"), `id="job-`+first)
	contains(t, "the list after the oldest job", afterFirst, "&lt;b&gt;old", `class="under"`, "If the network takes no time")
	contains(t, "the comparison", s.get("/compare?job=%3Cb%3Eold&job=new"), "within spread", "Two runs say little", "&lt;b&gt;old")
	contains(t, "a comparison of two runs", s.get("/compare?job="+first+"&job=last"), "spread from run to run is unknown")
	if a := s.ask("GET", "/jobs/new", nil); a.status != http.StatusBadRequest || !strings.Contains(a.body, "2 jobs have that name") {
		t.Errorf("a shared name gives status %d and %s", a.status, a.body)
	}
}
