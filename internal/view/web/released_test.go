package web_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"longpole/internal/testing/testenv"
	"longpole/internal/view/export"
)

// The jobs in storage/testdata/release-1.
const releasedJob, releasedWhatIf = "2oamvomwvucn", "5brdz3lrcvaa"

// inRelease moves to the fixture, where its jobs find their trace.
func inRelease(t *testing.T) {
	testenv.Longpole(t)
	t.Chdir(filepath.Join(testenv.Root(t), "storage", "testdata", "release-1"))
}

func releasedAnswer(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join("answers", name))
	check(t, err)
	return string(data)
}

// keepsFields wants every value of the release's JSON in its place. There may be more fields.
func keepsFields(t testing.TB, name, got string) {
	t.Helper()
	var compare func(at string, old, now any)
	compare = func(at string, old, now any) {
		switch old := old.(type) {
		case map[string]any:
			fields, _ := now.(map[string]any)
			for key, value := range old {
				compare(at+"."+key, value, fields[key])
			}
		case []any:
			items, _ := now.([]any)
			if len(items) != len(old) {
				t.Errorf("%s has %d items, and had %d", at, len(items), len(old))
				return
			}
			for i := range old {
				compare(fmt.Sprint(at, ".", i), old[i], items[i])
			}
		default:
			if old != now {
				t.Errorf("%s is %v, and was %v", at, now, old)
			}
		}
	}
	var old, now any
	check(t, json.Unmarshal([]byte(releasedAnswer(t, name)), &old))
	check(t, json.Unmarshal([]byte(got), &now))
	compare(name, old, now)
}

// figurePattern leaves out small whole numbers, as most of those only name things.
var figurePattern = regexp.MustCompile(`\d+\.\d+|\d{3,}`)

// keepsFigures wants each number of the release's answer as often, in any wording or layout.
func keepsFigures(t testing.TB, name, got string) {
	t.Helper()
	counts := map[string]int{}
	for _, figure := range figurePattern.FindAllString(got, -1) {
		counts[figure]++
	}
	for _, figure := range figurePattern.FindAllString(releasedAnswer(t, name), -1) {
		if counts[figure]--; counts[figure] == -1 {
			t.Errorf("%s has lost the figure %s", name, figure)
		}
	}
}

func TestWhatTheFirstReleaseStoredOpensWhole(t *testing.T) {
	inRelease(t)
	copied, restored := newStore(t), newStore(t)
	check(t, os.CopyFS(copied.dir, os.DirFS("store")))
	restored.run("restore", "backup")
	exports := map[string]string{}
	for name, from := range map[string]struct {
		store
		ref string
	}{"store": {copied, releasedJob}, "backup": {restored, releasedJob}, "job file": {newStore(t), "analysis.longpole"}} {
		t.Run(name, func(t *testing.T) {
			from.TB = t
			keepsFields(t, "report.json", from.run("report", from.ref, "--json"))
			contains(t, "the report", from.run("report", from.ref, "--full"), "efficiency 52%", "step > par > crit", "long_wait fired in 3 of 6")
			for _, format := range export.Names() {
				got := from.run("export", from.ref, "--format", format)
				if first, seen := exports[format]; got == "" || (seen && got != first) {
					t.Errorf("the %s export is empty, or depends on where the job is kept", format)
				}
				exports[format] = got
			}

			pages, overview := from.start("view", from.ref), "/jobs/"+releasedJob
			crawl(pages, overview)
			contains(t, "the metrics", pages.get(overview+"/metrics"), "long_wait", "waited")
			contains(t, "the call tree", pages.get(overview+"/calls?metric=omp_wait_critical"), "crit", "90.0 ms")
			keepsFigures(t, "frame.json", pages.get(overview+"/frame?stored=1&columns=30"))
			keepsFigures(t, "chain.json", pages.get(overview+"/chain?rank=0&from=0.1&to=0.11"))
			if from.ref == releasedJob {
				keepsFields(t, "whatif.json", from.run("report", releasedWhatIf, "--json"))
				contains(t, "the what-if", pages.get("/jobs/"+releasedWhatIf), "546 ms")
				contains(t, "the list", pages.get("/"), releasedJob, releasedWhatIf)
			}
		})
	}
	keepsFields(t, "export.json", exports["json"])
	for _, format := range []string{"csv", "gml", "perfetto"} {
		keepsFigures(t, "export."+format, exports[format])
	}
}

func TestAScopedJobOfTheFirstReleaseSaysThatItHasAllSends(t *testing.T) {
	inRelease(t)
	page := newStore(t).start("view", "window.longpole").get("/jobs/last/messages")
	contains(t, "the page", page, "only the time from 0.1 s to 0.3 s", "3 point-to-point messages with", "This page counts all sends of the whole run")
	if strings.Contains(page, ", sent from") {
		t.Error("the messages of the whole run pass for the window's")
	}
}

// byCallPath leaves out of an export the sources, which are now those of the calls, and the visits of the program, which were no count of calls.
func byCallPath(csv string) string {
	csv = regexp.MustCompile(`(?m)^visits,\d+,"\[ring]",.*\n`).ReplaceAllString(csv, "")
	return regexp.MustCompile(`(?m)^(\w+),\d+,("[^"]*","[^"]*"),"[^"]*"`).ReplaceAllString(csv, "$1,$2")
}

func TestAJournalOfTheFirstReleaseOpensWhole(t *testing.T) {
	inRelease(t)
	jobs, dir := newStore(t), t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("recording")))
	metrics := filepath.Join(t.TempDir(), "probe.metrics")
	check(t, os.WriteFile(metrics, []byte(`highest = max(probe("sum"), ranks, steps)`), 0o600))
	overview := jobs.analyze(dir, "--metrics", metrics)
	contains(t, "the report", jobs.run("report", "last", "--full"), "2 ranks, 4 threads, 136 events, 6 messages", "highest  5")
	if got := jobs.run("export", "last", "--format", "csv", "--metric", "visits,late_sender"); byCallPath(got) != byCallPath(releasedAnswer(t, "recording.csv")) {
		t.Errorf("the calls and waits differ from the release's:\n%s", got)
	}
	for _, format := range export.Names() {
		if jobs.run("export", "last", "--format", format) == "" {
			t.Errorf("the %s export is empty", format)
		}
	}
	crawl(jobs.start("view"), overview)
}
