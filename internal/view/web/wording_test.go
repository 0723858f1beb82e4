package web_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"longpole/internal/testing/testenv"
)

// shown is the text of a page, with single spaces.
func (s *server) shown(path string) string {
	s.Helper()
	return strings.Join(strings.Fields(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(s.get(path), " ")), " ")
}

func lacks(t *testing.T, what, got string, unwanted ...string) {
	t.Helper()
	for _, part := range unwanted {
		if strings.Contains(got, part) {
			t.Errorf("%s holds %q:\n%.3000s", what, part, got)
		}
	}
}

func TestALongStartIsNeitherCommunicationNorRunTime(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	before := jobs.analyze(testenv.Shared(t, "traces", "recorded", "hidden-cause-8"))
	after := jobs.analyze(testenv.Shared(t, "traces", "recorded", "hidden-cause-8-fixed"))
	s := jobs.start("view")
	contains(t, "the overview", s.shown(before), "starting and ending MPI 4.58 s", "5.80 s with start-up")
	contains(t, "its colours, which are the timeline's", s.get(before), `<i class="other"></i>computing`)
	lacks(t, "that of a run with a short start", s.shown(jobs.analyze(relay(t, 80))), "with start-up")

	compared := s.shown("/compare?job=" + strings.TrimPrefix(before, "/jobs/") + "&job=" + strings.TrimPrefix(after, "/jobs/"))
	contains(t, "the comparison", compared, "−4.00 s")
	lacks(t, "the comparison", compared, "MPI_Finalize")
}

func TestChartsCanBeRead(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	overview, zoo := jobs.analyze(relay(t, 80)), jobs.analyze(testenv.Shared(t, "traces", "recorded", "zoo-8"))
	s := jobs.start("view")
	contains(t, "the axis of a short run", s.shown(overview+"/waiting"), "100 ms 200 ms 300 ms")
	contains(t, "the axes of the matrix", s.shown(overview+"/messages"), "0 1 2 3 4 5 0 1 2 3 4 5")
	contains(t, "those of a part of it", s.shown(overview+"/messages?sender=2&receiver=3&size=2"), "3 4 2 3")
	contains(t, "the first spread", s.shown(overview+"/calls"), "most 320 ms (rank 2)")
	contains(t, "a chosen one", s.shown(overview+"/calls?path=0"), "the whole program over the ranks")
	for _, page := range []string{"/waiting", "/timeline"} {
		contains(t, "the legend of "+page, s.get(zoo+page), "</i>late broadcast, early reduce, early scan, tree<")
	}
}

func TestANameThatIsNotUTF8IsLinked(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	overview := jobs.analyze(testenv.Shared(t, "traces", "awkward", "odd-region-names"))
	contains(t, "the overview", jobs.start("view").get(overview), `>advect_\xff\xfe\xc3(</a>`)
}

func TestPagesOfAnUploadReadItsTrace(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	s := jobs.start("serve", "--listen", "127.0.0.1:0")
	jobs.run("submit", relay(t, 80), "--wait", "--label", "commit=3f2a")
	contains(t, "the list", s.shown("/"), "commit=3f2a")
	contains(t, "the frame", s.get("/jobs/last/frame"), `"exact":true`, `"notice":""`)
}

func TestViewFindsATraceThatHasMoved(t *testing.T) {
	t.Parallel()
	jobs, run := newStore(t), filepath.Join(t.TempDir(), "run")
	check(t, os.CopyFS(run, os.DirFS(relay(t, 80))))
	frame := jobs.analyze(run) + "/frame"
	check(t, errors.Join(os.RemoveAll(run), os.CopyFS(run, os.DirFS(relay(t, 30)))))
	contains(t, "another trace's frame", jobs.start("view").get(frame), "its content differs")
	contains(t, "the frame", jobs.start("view", "last", "--trace", relay(t, 80)).get(frame), `"exact":true`, `"notice":""`)
}

func TestFiguresSayWhatTheyInclude(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	plain, hybrid := jobs.analyze(relay(t, 80)), jobs.analyze(testenv.Shared(t, "traces", "recorded", "lulesh-omp-8x2"))
	s := jobs.start("view")
	contains(t, "the what-if", s.shown(plain+"/whatif"), "with all the computation that it calls", "refine (320 ms of its own on the critical path)")
	contains(t, "a hybrid run's time", s.shown(hybrid), "OpenMP overhead 9.73 s", "Summed over 16 threads")
	lacks(t, "a plain run's", s.shown(plain), "OpenMP", "threads")
}
