package web_test

import (
	"html"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

var linkPattern = regexp.MustCompile(`href="(/jobs/[^"#]*)`)

// crawl follows a few links of each kind from a job's overview.
func crawl(s *server, overview string) {
	s.Helper()
	queue := []string{overview, overview + "/frame", overview + "/frame?from=0&to=1e-9&last=0", overview + "/frame?stored=1&from=1e30", overview + "/chain?from=-1e9&to=1e9"}
	seen, ofKind := map[string]bool{overview: true}, map[string]int{}
	for ; len(queue) > 0; queue = queue[1:] {
		body := s.get(queue[0])
		if found := regexp.MustCompile(`NaN|[+-]Inf\b|ZgotmplZ|%!|"notice":"[^"]+`).FindString(body); found != "" {
			s.Errorf("%s holds %s", queue[0], found)
		}
		for _, match := range linkPattern.FindAllStringSubmatch(body, -1) {
			link := html.UnescapeString(match[1])
			if kind := strings.TrimRight(strings.Split(link, "?")[0], "0123456789"); !seen[link] && ofKind[kind] < 3 {
				seen[link], queue = true, append(queue, link)
				ofKind[kind]++
			}
		}
	}
}

func TestEveryPageOfAwkwardRuns(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	login := jobs.start("view").login
	for _, name := range []string{
		"all-patterns", "clock-skew", "clock-skew --correct-clocks=false", "deep-recursion", "empty-rank", "huge-timestamps", "killed-run",
		"late-sender --window 1ms:1.001ms", "many-regions", "missing-event-file", "no-mpi", "self-message", "thread-multiple", "truncated-event-file",
	} {
		words := strings.Fields(name)
		t.Run(name, func(t *testing.T) {
			crawl(reach(t, login), store{t, jobs.program, jobs.dir}.analyze(testenv.Shared(t, "traces", "awkward", words[0]), words[1:]...))
		})
	}
}

func TestARankWithoutRecordsChangesNoMean(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	busy := func(until trace.Ticks) [][]trace.Event {
		return [][]trace.Event{{{Kind: trace.Enter}, {Time: until, Kind: trace.Leave}}}
	}
	path, err := otf2write.Whole{
		Definitions: &trace.Definitions{TicksPerSecond: 1000, Processes: slices.Repeat([]trace.Process{{Threads: 1}}, 3)},
		Region:      func(trace.RegionID) trace.Region { return trace.Region{Name: "update"} },
		Events:      [][][]trace.Event{busy(1000), nil, busy(3000)},
	}.Write(t.TempDir())
	check(t, err)
	overview := jobs.analyze(path)
	contains(t, "the report", jobs.run("report", "last", "--json"), `"unrecorded_ranks"`)
	contains(t, "the calls", jobs.start("view").get(overview+"/calls?metric=time&path=1"), "Least 1.00 s (rank 0), mean 2.00 s")
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	overview, source, outside := jobs.analyze(relay(t, 80)), t.TempDir(), filepath.Join(t.TempDir(), "outside")
	check(t, os.WriteFile(outside, []byte("not to be shown"), 0o600))
	check(t, os.Symlink(outside, filepath.Join(source, "solver.c")))
	s := jobs.start("view", "--source", source)
	lines := regexp.MustCompile(`/source/\d+`).FindString(s.get(overview))
	for _, c := range []struct {
		path   string
		form   url.Values
		status int
		words  string
	}{
		{"/nowhere", nil, 404, "There is no such page."},
		{"/jobs/zzzz", nil, 404, "zzzz"},
		{"/compare?job=last", nil, 400, "exactly two"},
		{overview + "/findings/99", nil, 404, "no such finding"},
		{overview + lines, nil, 404, "has no file solver.c"},
		{overview + "/calls?metric=<b>", nil, 400, "no metric &#34;&lt;b&gt;&#34;"},
		{overview + "/calls?path=9999", nil, 400, "path must be a whole number"},
		{overview + "/messages?size=-1", nil, 400, "size must be a whole number"},
		{overview + "/frame?from=NaN", nil, 400, "from must be a number"},
		{overview + "/frame?last=6", nil, 400, "from 0 to 5"},
		{overview + "/whatif?finding=9", nil, 400, "finding must be a whole number"},
		{overview + "/whatif", url.Values{"factor": {"2"}}, 400, "Choose a change"},
		{overview + "/whatif", url.Values{"change": {"magic"}}, 400, "There is no change"},
		{overview + "/whatif", url.Values{"change": {"balance"}}, 400, "Give a region"},
		{overview + "/whatif", url.Values{"change": {"first-free", "first-free"}}, 400, "there twice"},
		{overview + "/whatif", url.Values{"change": {"remove"}, "value": {"refine"}}, 400, "is no communication call"},
		{overview + "/whatif", url.Values{"change": {"speedup"}, "value": {"refine"}, "factor": {"-2"}}, 400, "2 means twice as fast"},
		{overview + "/whatif", url.Values{"change": {"balance"}, "value": {"refine"}, "ranks": {"a"}}, 400, "is not a list of ranks"},
		{overview + "/whatif", url.Values{"change": {"balance"}, "value": {"refine"}, "ranks": {"6"}}, 400, "There is no rank 6"},
	} {
		method := "GET"
		if c.form != nil {
			method = "POST"
		}
		a := s.ask(method, c.path, c.form)
		if a.status != c.status {
			t.Errorf("%s %s: status %d, want %d", method, c.path, a.status, c.status)
		}
		contains(t, c.path, a.body, c.words)
		contains(t, "the policy", a.header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self'; style-src 'self';")
	}
	if a := reach(t, s.base).ask("GET", overview, nil); a.status != http.StatusUnauthorized {
		t.Errorf("without the token: status %d", a.status)
	}
}

func TestMatrixAndWaiting(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	overview := jobs.analyze(relay(t, 80), "--shards", "3")
	s := jobs.start("view")
	contains(t, "the matrix", s.get(overview+"/messages"), "rank 2 to rank 3: 4 messages, 2.0 KiB", "rank 3 to rank 4: 4 messages")
	contains(t, "an empty part of it", s.get(overview+"/messages?size=2"), "No messages")
	// Ranks 3 and 4 wait 80 ms and 90 ms in each of four steps, and five of the six ranks wait at any time.
	contains(t, "waiting", s.get(overview+"/waiting"), "late sender", "680 ms", "83% of the time was waiting")
}

func TestPagesOfAPVMRunSayTask(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	overview := jobs.analyze(testenv.Shared(t, "traces", "pvm", "uneven-tail.sddf"))
	s := jobs.start("view")
	crawl(s, overview)
	for _, path := range []string{"", "/timeline", "/profile", "/profile?view=mpi", "/calls?metric=late_sender", "/messages", "/waiting", "/whatif"} {
		words := regexp.MustCompile(`<[^>]*>`).ReplaceAllString(s.get(overview+path), " ")
		if contains(t, path, words, "task"); regexp.MustCompile(`(?i)\brank`).MatchString(words) {
			t.Errorf("%q speaks of ranks:\n%s", path, strings.Join(strings.Fields(words), " "))
		}
	}
}

func TestViewOfAJobFileNeedsNoStore(t *testing.T) {
	t.Parallel()
	jobs, file := newStore(t), filepath.Join(t.TempDir(), "run.longpole")
	overview := jobs.analyze(pack(t, relay(t, 80), "packed.zip"))
	jobs.run("export", "last", "-o", file)
	laptop := newStore(t)
	s := laptop.start("view", file)
	contains(t, "the address", s.login, overview+"?token=")
	crawl(s, overview)
	contains(t, "deleting", s.ask("POST", overview+"/delete", nil).body, "does not delete")
	if _, err := os.Stat(laptop.dir); err == nil {
		t.Error("view has made a store")
	}
}

func TestViewSaysWhatIsMissing(t *testing.T) {
	t.Parallel()
	for words, args := range map[string][]string{
		"zzzz": {"zzzz"}, "nowhere": {"./nowhere"}, "gone.longpole": {"gone.longpole"}, "cannot show the source": {"--source", "nowhere"},
	} {
		out, err := newStore(t).command(append([]string{"view"}, args...)...).CombinedOutput()
		if contains(t, "the complaint", string(out), words); err == nil {
			t.Errorf("view %q has succeeded", args)
		}
	}
}

func TestServiceShowsEachUserTheirOwn(t *testing.T) {
	t.Parallel()
	const ann, bob = "ann-0123456789abcdef", "bob-0123456789abcdef"
	jobs, trace, tokens := newStore(t), relay(t, 80), filepath.Join(t.TempDir(), "tokens")
	check(t, os.WriteFile(tokens, []byte("ann "+ann+"\nbob "+bob+"\n"), 0o600))
	base := jobs.start("serve", "--listen", "127.0.0.1:0", "--tokens", tokens, "--trace-root", trace).base
	overview := jobs.analyze(trace, "--server", base, "--token", ann)

	owner, other := reach(t, base+"?token="+ann), reach(t, base+"?token="+bob)
	crawl(owner, overview)
	contains(t, "a frame from a worker", owner.get(overview+"/frame"), `"exact":true`, `"allMessages":true`)
	contains(t, "another's list", other.get("/"), "No jobs yet")
	for _, path := range []string{"", "/timeline", "/frame", "/calls"} {
		if a := other.ask("GET", overview+path, nil); a.status != http.StatusNotFound {
			t.Errorf("another user's request for %q has status %d", path, a.status)
		}
	}
	contains(t, "the page that view points to", reach(t, strings.TrimSpace(jobs.run("view", "last"))).get(overview), "refine")
}
