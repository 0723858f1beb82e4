package web_test

import (
	"archive/zip"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"longpole/internal/source"
	"longpole/internal/testing/testenv"
)

// A step of relay(t, 80) takes 100 ms: 80 to refine, and twice 10 to update.

func TestFromAFindingToItsCauseAndItsFix(t *testing.T) {
	t.Parallel()
	source := t.TempDir()
	check(t, os.WriteFile(filepath.Join(source, "solver.c"), []byte("// solver\r\n\r\nvoid refine() { if (a<b) work(); }\r\n"), 0o600))
	b := newTab(newStore(t).start("view", relay(t, 80), "--source", source))
	b.sees("#findings li:first-child h3", "refine")
	b.click(".moment")
	b.sees(".chain", "for rank 4", "Rank 4 waited 90.0 ms for rank 3", "Rank 3 waited 80.0 ms for rank 2")
	b.sees("#origin", "It began on rank 2", "refine", "This took 80.0 ms there, and no time on rank 3")
	b.click("#origin a")
	b.sees(":target", "void refine() { if (a<b) work(); }")

	b.click(".tabs a[href$=calls]")
	b.click(".tree a[title=refine]")
	b.sees("#spread", "most 320 ms (rank 2)")
	b.click("#spread a[href*=whatif]")
	b.sees("h1", "What if")
	b.do(chromedp.SetValue(chromedp.ID("factor"), "4"))
	b.click("#predict")
	b.sees("#outcome", "refine runs 4 times as fast", "160 ms", "60% (240 ms) shorter")
}

func near(t *testing.T, what string, got, want view) {
	t.Helper()
	if math.Abs(got.From-want.From) > 0.001 || math.Abs(got.To-want.To) > 0.001 || got.First != want.First || got.Last != want.Last {
		t.Errorf("after %s the view is %+v, want %+v", what, got, want)
	}
}

func TestTimeline(t *testing.T) {
	t.Parallel()
	jobs, trace := newStore(t), relay(t, 80)
	overview := jobs.analyze(trace)
	s := jobs.start("view")
	b := newTab(s, "network")
	const start = "/timeline?from=0.1&to=0.3&ranks=0-5"

	b.open(overview + start)
	for rank, words := range map[int]string{2: "refine", 3: "waiting"} {
		if x, y := b.place(rank, 0.15); !b.drawnAs(x, y, words) {
			t.Errorf("rank %d is not drawn as %s", rank, words)
		}
	}
	x, y := b.place(2, 0.15)
	b.do(wheel(x, y, 1))
	b.sees("#status", "100 ms of 6 ranks, read from the trace")
	near(t, "the wheel", b.view(), view{0.125, 0.225, 0, 5})
	toX, _ := b.place(2, 0.175)
	b.do(drag(x, y, toX, y))
	near(t, "dragging", b.view(), view{0.1, 0.2, 0, 5})
	x, y = b.place(2, 0.17)
	toX, toY := b.place(3, 0.19)
	b.do(drag(x, y, toX, toY, kb.ModifierShift))
	near(t, "a box", b.view(), view{0.17, 0.19, 2, 3})
	x, y = b.place(2, 0.18006)
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
	b.sees("#tip", "Rank 2 at", "Message from 2 to 3, tag 7: 512 B")
	b.do(chromedp.MouseClickXY(b.place(2, 0.175)))
	b.sees(".stack li:first-child", "refine", "solver.c:3", "80.0 ms")
	evaluate[any](b, "history.back()")
	b.sees("#status", "100 ms of 6 ranks")

	useKeys(t, b)
	shared := evaluate[string](b, "location.pathname + location.search")
	b.open(shared)
	b.sees(".chain li:first-child", "Rank 0 waited 100 ms for rank 4")
	b.press(kb.Escape)
	b.until("document.getElementById('panel').hidden && !location.search.includes('at=')")
	if x, y := b.place(3, 0.15); !b.drawnAs(x, y, "late sender") {
		t.Error("the address did not keep the colours")
	}

	s.stop()
	check(t, os.RemoveAll(trace))
	b.press("-")
	b.sees("#notice", "The server does not answer")
	s = jobs.start("view")
	b.base = s.base
	b.do(chromedp.Navigate(s.login))
	b.open(overview + start)
	b.sees("#notice", "The trace is gone")
	if x, y := b.place(2, 0.15); !b.drawnAs(x, y, "refine") {
		t.Error("without the trace, the overview is not drawn")
	}
}

// useKeys starts and ends at the view from 0.1 s to 0.2 s, and leaves a wait chosen.
func useKeys(t *testing.T, b *tab) {
	t.Helper()
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, 0, 0), chromedp.Focus(chromedp.ID("colour")))
	b.press(kb.ArrowDown)
	b.sees(".legend", "late sender")
	b.do(chromedp.Focus(chromedp.ID("timeline")))
	b.press("+" + kb.ArrowRight)
	near(t, "keys", b.view(), view{0.135, 0.185, 0, 5})
	b.press(kb.ArrowLeft + "-]")
	near(t, "more keys", b.view(), view{0.1, 0.2, 2, 4})
	b.press("[")
	b.sees("#status", "6 ranks")
	b.press(kb.ArrowDown, kb.ModifierShift)
	b.sees("#tip", "Rank 4 at")
	b.press(kb.Escape + "n")
	b.sees("#tip", "Rank 0 at", "Waiting: all-to-all")
	b.press(kb.Enter)
	b.sees("#origin", "rank 2")
}

func pack(t *testing.T, dir, name string) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), name))
	check(t, err)
	archive := zip.NewWriter(file)
	check(t, errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), file.Close()))
	return file.Name()
}

func (b *tab) drop(files ...string) {
	b.Helper()
	data := &input.DragData{Items: []*input.DragDataItem{}, Files: files, DragOperationsMask: 1}
	for _, kind := range []input.DispatchDragEventType{input.DispatchDragEventTypeDragEnter, input.DispatchDragEventTypeDragOver, input.DispatchDragEventTypeDrop} {
		_, err := chromedp.Call(b.ctx, input.DispatchDragEvent, input.DispatchDragEventParams{Type: kind, X: 600, Y: 150, Data: data})
		check(b, err)
	}
}

func (b *tab) agreeToQuestions() {
	questions := chromedp.Events(b.ctx, page.JavascriptDialogOpening)
	go func() {
		for _, err := range questions {
			if err == nil {
				_, _ = chromedp.Call(b.ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true}) // The test then times out.
			}
		}
	}()
}

func TestUploadCompareAndDelete(t *testing.T) {
	t.Parallel()
	before, after := pack(t, relay(t, 80), "before.zip"), pack(t, relay(t, 30), "after.zip")
	notes := filepath.Join(t.TempDir(), "notes.txt")
	check(t, os.WriteFile(notes, []byte("not a trace"), 0o600))
	for _, command := range [][]string{{"view"}, {"serve", "--listen", "127.0.0.1:0"}} {
		t.Run(command[0], func(t *testing.T) {
			t.Parallel()
			jobs := newStore(t)
			b := newTab(jobs.start(command...), "network")
			b.agreeToQuestions()
			b.sees("#jobs", "No jobs yet")
			b.drop(before)
			b.sees("[data-state=done]", "before.zip", "refine", "400 ms")
			b.click("[name=job]")
			b.do(chromedp.SetUploadFiles(chromedp.ID("file"), []string{after}))
			b.sees("[data-state=done]", "after.zip")
			b.click("[name=job]:not(:checked)")
			b.click("#compare-button")
			b.sees("h1", "50% (200 ms) shorter")

			b.open("/")
			b.click("[data-state=done] button")
			b.until("document.querySelectorAll('[data-state]').length === 1")
			b.sees("#jobs", "before.zip")
			if kept, _ := filepath.Glob(filepath.Join(source.UploadDir(jobs.dir), "*upload*")); len(kept) != 1 {
				t.Errorf("one job is left, with the uploads %v", kept)
			}
			b.drop(notes)
			b.sees("#uploads .notice, [data-state=failed]", "notes.txt")
			b.open("/jobs/last/whatif")
			b.click("#predict")
			b.sees("#outcome", "shorter")
		})
	}
}

func TestCancelAndSwitchTheme(t *testing.T) {
	t.Parallel()
	jobs, trace := newStore(t), relay(t, 80)
	s := jobs.start("serve", "--listen", "127.0.0.1:0", "--workers", "0", "--trace-root", trace)
	b := newTab(s)
	b.sees("#jobs", "No jobs yet")
	jobs.run("submit", trace, "--name", "never <b>runs")
	b.sees("#jobs a", "never <b>runs")
	b.click("[id^=cancel-]")
	b.sees(".badge", "cancelled")

	const paper = "getComputedStyle(document.body).backgroundColor"
	light := evaluate[string](b, paper)
	b.click("#theme")
	b.open("/")
	if dark := evaluate[string](b, paper); dark == light {
		t.Errorf("the page is still %s", dark)
	}
}

func TestOddRegionNamesStayText(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	overview := jobs.analyze(testenv.Shared(t, "traces", "awkward", "odd-region-names"))
	b := newTab(jobs.start("view"))
	const script, image = "<script>alert('advect')</script>", "</title><img src=x onerror=advect()>&amp;"
	noMarkup := func(where string) {
		if n := evaluate[int](b, "document.querySelectorAll('body script, main img').length"); n > 0 {
			t.Errorf("%s: a name has become markup", where)
		}
	}
	for _, path := range []string{"", "/messages", "/waiting", "/findings/1", "/whatif", "/profile", "/calls"} {
		b.open(overview + path)
		noMarkup(path)
	}
	b.sees(".tree a", script, image, "résumé_计算_advect_🚀", `\x1b[31madvect`, "advect;a/b|c%s{{.}}")
	b.sees(".flame title, .flame text", script)
	b.click(fmt.Sprintf(".tree a[title=%q]", script))
	b.sees("#spread h2", script)
	b.click("#spread a[href*=whatif]")
	b.click("#predict")
	b.sees("#outcome h2", script+" runs 2 times as fast")
	noMarkup("the prediction")

	b.open(overview + "/timeline")
	v, tips := b.view(), ""
	for step := range 40 {
		x, y := b.place(0, v.From+(v.To-v.From)*(float64(step)+0.5)/40)
		b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
		if tips += b.text("#tip"); strings.Contains(b.text("#tip"), image) {
			b.do(chromedp.MouseClickXY(x, y))
			b.sees(".stack", image)
			noMarkup("the timeline")
			return
		}
	}
	t.Errorf("no tip shows the name %s:\n%s", image, tips)
}
