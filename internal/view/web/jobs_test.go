package web_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/testenv"
	"longpole/internal/view/web"
)

// hasJobs waits until the list has so many rows, all done.
func (b *tab) hasJobs(n int) {
	b.Helper()
	b.until(fmt.Sprintf("document.querySelectorAll('[data-state]').length === %d && !document.querySelector('[data-state]:not([data-state=done]), .upload')", n))
}

// jobCalled finds a job's id in the list.
func (b *tab) jobCalled(title string) string {
	b.Helper()
	return evaluate[string](b, fmt.Sprintf("[...document.querySelectorAll('[name=job]')].find((box) => box.dataset.title === %q).value", title))
}

func TestLooseFilesAndFoldersGiveWhatTheirPathsDo(t *testing.T) {
	t.Parallel()
	jobs, runs := newStore(t), filepath.Join(t.TempDir(), "runs")
	epoch, torch := testenv.Shared(t, "traces", "public", "paraver", "epoch"), testenv.Shared(t, "traces", "pytorch", "gloo-balanced")
	// Such a path does not fit a tar file's header.
	long := strings.Repeat("é", 60)
	paths := map[string]string{
		"runs/a/relay": filepath.Join(runs, "a", "relay"), "runs/b/relay": filepath.Join(runs, "b", "relay"), long: filepath.Join(runs, long),
		"epoch_1proc.prv.gz": filepath.Join(epoch, "epoch_1proc.prv.gz"), "epoch_2proc.prv.gz": filepath.Join(epoch, "epoch_2proc.prv.gz"),
	}
	check(t, os.CopyFS(paths["runs/a/relay"], os.DirFS(relay(t, 80))))
	check(t, os.CopyFS(paths["runs/b/relay"], os.DirFS(relay(t, 30))))
	check(t, os.CopyFS(paths[long], os.DirFS(torch)))
	loose, err := filepath.Glob(filepath.Join(epoch, "epoch_[12]proc.*"))
	check(t, err)

	b := newTab(jobs.start("view"))
	b.sees("#jobs", "No jobs yet")
	b.do(chromedp.SetUploadFiles(chromedp.ID("file"), append(loose, filepath.Join(epoch, "epoch_4proc.pcf"))))
	b.sees("#uploads", "Left out", "epoch_4proc.pcf")
	b.hasJobs(2)
	b.drop(runs)
	b.hasJobs(5)
	for title, path := range paths {
		var uploaded, direct result.Summary
		check(t, json.Unmarshal([]byte(jobs.run("report", b.jobCalled(title), "--json")), &uploaded))
		check(t, json.Unmarshal([]byte(newStore(t).run("analyze", path, "--json")), &direct))
		describe := func(s result.Summary) string {
			about := fmt.Sprint(s.Ranks, s.Events, s.Totals, len(s.Warnings))
			for _, hot := range s.CriticalPath {
				about += fmt.Sprint(hot.CallPath)
			}
			return about
		}
		if describe(uploaded) != describe(direct) {
			t.Errorf("%s gives %s\nand by its path %s", title, describe(uploaded), describe(direct))
		}
	}
}

// proxyTo stands before a server, and calls before with each request.
func proxyTo(t testing.TB, base string, before func(*http.Request)) *httptest.Server {
	t.Helper()
	target, err := url.Parse(base)
	check(t, err)
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		before(r.In)
		r.SetURL(target)
		r.SetXForwarded()
		r.Out.Host = r.In.Host
	}, ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }}
	server := httptest.NewUnstartedServer(proxy)
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // Browsers hang up on an unknown certificate at first.
	t.Cleanup(server.Close)
	return server
}

func TestAnUploadOutlastsOpeningAndDeletingJobs(t *testing.T) {
	t.Parallel()
	jobs, trace := newStore(t), relay(t, 80)
	kept, deleted := filepath.Base(jobs.analyze(trace)), filepath.Base(jobs.analyze(trace))
	s, held, opened := jobs.start("view"), make(chan struct{}), make(chan struct{})
	open, release := sync.OnceFunc(func() { close(opened) }), sync.OnceFunc(func() { close(held) })
	defer release()
	slow := proxyTo(t, s.base, func(r *http.Request) {
		switch r.URL.Path {
		case web.UploadPath:
			<-held
		case "/jobs/" + kept:
			open()
		}
	})
	slow.Start()
	b := newTab(reach(t, strings.Replace(s.login, s.base, slow.URL, 1)))
	b.agreeToQuestions()
	b.hasJobs(2)
	const asksToStay = "!dispatchEvent(new Event('beforeunload', {cancelable: true}))"
	b.drop(pack(t, trace, "traces.zip"))
	b.sees(".upload", "Uploading traces.zip")
	b.click("#delete-" + deleted)
	b.until("document.querySelectorAll('[data-state]').length === 1")
	b.until(asksToStay)
	b.click("#open-" + kept)
	select {
	case <-opened:
	case <-time.After(patience):
		t.Fatal("the job was not opened")
	}
	_, err := chromedp.Call(b.ctx, page.BringToFront, cdp.Empty{})
	check(t, err)
	b.sees(".upload", "Uploading traces.zip")
	release()
	b.hasJobs(2)
	b.until("!" + asksToStay)
	b.click("#open-" + b.jobCalled("traces.zip"))
	b.sees("header .run", "traces.zip")
}

func TestTicksAndSearchPastOnePage(t *testing.T) {
	t.Parallel()
	jobs, trace := newStore(t), relay(t, 80)
	jobs.analyze(trace, "--name", "Before")
	jobs.analyze(relay(t, 30), "--name", "after")
	s := jobs.start("serve", "--listen", "127.0.0.1:0", "--workers", "0", "--trace-root", trace)
	s.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for i := range 99 {
		s.ask("POST", "/", url.Values{"trace": {trace}, "name": {fmt.Sprint("filler ", i)}})
	}
	b := newTab(s)
	b.sees(".job-pages", "1–100 of 101 jobs")
	b.click("[name=job]")
	b.until("document.getElementById('compare-button').getBoundingClientRect().top >= 0 && scrollY > 1000")
	b.click("[rel=next]")
	b.sees(".job-pages", "101–101 of 101 jobs")
	b.click("[name=job]")
	b.click("[rel=prev]")
	b.sees(".job-pages", "1–100")
	b.until("document.querySelector('[name=job]').checked")
	b.click("#search")
	b.press("RELAY bef" + kb.Enter)
	b.sees(".job-pages", "1 job with")
	b.sees("#ticked", "Before", "after")
	b.click("#compare-button")
	b.sees("h1", "50% (200 ms) shorter")
	b.open("/?search=nothing")
	b.sees("#jobs", "No job matches")
	b.click("#untick")
	b.until("document.getElementById('compare-button').disabled")
	contains(t, "a page past the end", s.get("/?skip=500"), "101–101 of 101")
}

func TestATraceByItsPath(t *testing.T) {
	t.Parallel()
	trace, outside := relay(t, 80), relay(t, 30)
	for command, c := range map[string]struct{ wrongPath, complaint string }{
		"view": {trace + "x", "does not exist"},
		"serve --listen 127.0.0.1:0 --trace-root " + trace: {outside, "not under the service's trace roots"},
	} {
		t.Run(strings.Fields(command)[0], func(t *testing.T) {
			t.Parallel()
			jobs := newStore(t)
			b := newTab(jobs.start(strings.Fields(command)...), "network")
			typed := map[string]string{"trace": c.wrongPath, "name": "a <b>part", "phase": "nowhere", "window": "all"}
			submit := func(field, value string) {
				typed[field] = value
				b.enter(map[string]string{field: value})
				b.click("#analyse")
			}
			keeps := func() {
				for id, value := range typed {
					b.until(fmt.Sprintf("document.getElementById(%q).value === %q", id, value))
				}
			}
			b.click("#by-path summary")
			b.enter(typed)
			b.click("#analyse")
			b.sees("#window-error", "Want FROM:TO")
			keeps()
			submit("window", "0.1s:0.3s")
			b.sees("#trace-error", c.complaint)
			keeps()
			submit("trace", trace)
			b.sees("#phase-error", "nowhere")
			keeps()
			submit("phase", "refine")
			b.sees("header .run", "a <b>part")
			var s result.Summary
			check(t, json.Unmarshal([]byte(jobs.run("report", "last", "--json")), &s))
			if r := s.Request; r.Phase != "refine" || *r.Window != (job.Window{From: 0.1, To: 0.3}) || !r.CorrectClocks {
				t.Errorf("the request is %+v", r)
			}
		})
	}
}

func TestPredictionsOnAJobFileAreKept(t *testing.T) {
	t.Parallel()
	jobs, file := newStore(t), filepath.Join(t.TempDir(), "run.longpole")
	overview := jobs.analyze(relay(t, 80))
	jobs.run("export", "last", "-o", file)
	laptop := newStore(t)
	s := laptop.start("view", file)
	b := newTab(s, "network")
	predict := func() {
		b.open(overview + "/whatif")
		b.click("#predict")
		b.sees("#outcome", "shorter")
	}
	visit := func(s *server) {
		b.base = s.base
		b.do(chromedp.Navigate(s.login))
		b.open("/")
	}
	predict()
	s.stop()
	visit(laptop.start("view", file))
	b.hasJobs(2)
	b.click(".under a")
	b.sees("#outcome", "shorter")

	visit(jobs.start("view", file))
	b.hasJobs(1) // The store has the file's job too.

	// No store can be made under a file.
	visit(store{t, jobs.program, filepath.Join(file, "store")}.start("view", file))
	predict()
}
