package web_test

import (
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"longpole/internal/format/otf2"
	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
	"longpole/internal/view/web"
)

type rectangle struct{ X, Y, Width, Height float64 }

func (b *tab) rectangle(id string) rectangle {
	b.Helper()
	return evaluate[rectangle](b, fmt.Sprintf("document.getElementById(%q).getBoundingClientRect().toJSON()", id))
}

// inRow is place for a timeline with open ranks: the middle of one of so many rows.
func (b *tab) inRow(row, rows float64, seconds float64) (x, y float64) {
	b.Helper()
	v, box := b.view(), b.rectangle("timeline")
	axis := evaluate[float64](b, "parseFloat(getComputedStyle(document.getElementById('timeline')).getPropertyValue('--axis'))")
	return box.X + axis + (box.Width-axis)*(seconds-v.From)/(v.To-v.From), box.Y + 22 + (box.Height-22)*(row+0.5)/rows
}

func (b *tab) pointAt(x, y float64) {
	b.Helper()
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
}

// changedBy counts the timeline's pixels that change when a box is unticked.
func (b *tab) changedBy(box string) int {
	b.Helper()
	const pixels = "((c) => new Uint32Array(c.getContext('2d').getImageData(0, 0, c.width, c.height).data.buffer))(document.getElementById('timeline'))"
	b.until("window.ticked = " + pixels)
	b.click("#" + box)
	b.until(fmt.Sprintf("location.search.includes('%s=off')", box))
	return evaluate[int](b, pixels+".filter((pixel, i) => pixel !== ticked[i]).length")
}

func simulated(t *testing.T, p sim.Program) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "run")
	_, err := sim.Run(p, dir)
	check(t, err)
	return dir
}

func TestARankOpensIntoItsThreads(t *testing.T) {
	t.Parallel()
	jobs, pragma := newStore(t), sim.PragmaAt("/build/src/solver.c", 2)
	job := jobs.analyze(simulated(t, sim.Program{Ranks: 2, Threads: 3, Main: func(r *sim.Rank) {
		for range 4 {
			r.Parallel(pragma, []int{1, 2}, func(r *sim.Rank) {
				if r.Work(update, 20*sim.Millisecond); r.ID() == 1 && r.Thread() == 2 {
					r.Work(refine, 80*sim.Millisecond)
				}
			})
			r.Allreduce(sim.World, 8)
		}
	}}))
	b := newTab(jobs.start("view"))
	b.open(job + "/timeline?from=0.1&to=0.2")
	_, y := b.inRow(1, 2, 0)
	b.do(chromedp.MouseClickXY(b.rectangle("timeline").X+50, y))
	b.until("location.search.includes('open=1')")
	b.open(evaluate[string](b, "location.pathname + location.search"))
	if x, y := b.inRow(3-0.4, 4, 0.16); !b.drawnAs(x, y, "refine") {
		t.Error("thread 2 is not drawn in refine")
	}
	b.pointAt(b.inRow(3, 4, 0.16))
	b.sees("#tip", "Rank 1, thread 2 at", "on the critical path", "refine", "80.0 ms")
	b.do(chromedp.MouseClickXY(b.inRow(2, 4, 0.16)))
	b.sees(".chain", "Rank 1, thread 1 waited 80.0 ms for rank 1, thread 2", "It began on rank 1, thread 2", "refine")
	b.press("o")
	b.until("location.search.includes('open=none')")
	if legend := b.text("#legend-function"); strings.Contains(legend, "barrier") {
		t.Errorf("a barrier has a function's colour: %s", legend)
	}

	b.open(job + "/findings/1")
	b.sees("#origin", "rank 1, thread 2", "refine")
	b.until("location.search.includes('open=1')")
}

func TestArrowsLeadFromLaunchesToKernels(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	job := jobs.analyze(testenv.Shared(t, "traces", "pytorch", "sim-slow-gpu"))
	b := newTab(jobs.start("view"))
	b.open(job + "/timeline?ranks=5&from=0.036&to=0.037")
	b.pointAt(b.inRow(2, 4, 0.0365))
	b.sees("#tip", "Rank 5, GPU 5 stream 7", "ampere_sgemm_128x64_nn", "before it began")
	if b.changedBy("launches") < 500 {
		t.Error("no launch is drawn")
	}
}

func TestAFindingLeadsToItsOwnCulprit(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	job := jobs.analyze(testenv.Shared(t, "traces", "recorded", "pipeline-8"))
	b := newTab(jobs.start("view"))
	b.open(job + "/findings/1")
	b.sees("#origin", "It began on rank 4", "denoise_frame")

	// After a first step, rank 0 sends what rank 1 never receives.
	regions := []trace.Region{otf2.DescribeCall("MPI_Init"), {Name: "work"}, otf2.DescribeCall("MPI_Ssend"), otf2.DescribeCall("MPI_Recv"), {Name: "main"}}
	hung := otf2write.Whole{
		Definitions: &trace.Definitions{
			TicksPerSecond: 10, Processes: []trace.Process{{Threads: 1}, {Threads: 1}}, Comms: []trace.Comm{{}}, Groups: []trace.Group{trace.NewGroup([]trace.Rank{0, 1})},
		},
		Region: func(id trace.RegionID) trace.Region { return regions[id] },
	}
	for rank, call := range []trace.RegionID{2, 3} {
		events := []trace.Event{
			{Kind: trace.Enter, Region: 4}, {Kind: trace.Enter}, {Time: 1, Kind: trace.Leave}, {Time: 1, Kind: trace.Enter, Region: 1},
			{Time: 20, Kind: trace.Leave, Region: 1}, {Time: 20, Kind: trace.Enter, Region: call}, {Time: 20, Kind: trace.Send, Peer: 1, Tag: 7, Bytes: 4},
		}
		events = append(events[:len(events)-rank], trace.Event{Time: 100, Kind: trace.Leave, Region: call}, trace.Event{Time: 100, Kind: trace.Leave, Region: 4})
		hung.Events = append(hung.Events, [][]trace.Event{events})
	}
	path, err := hung.Write(t.TempDir())
	check(t, err)
	b.open(jobs.analyze(path) + "/findings/1")
	b.sees("#explanation", "Rank 0 is stuck for the last 8.00 s", "MPI_Ssend", "rank 1 never received its message", "tag 7: 4 B", "Rank 1 is stuck", "ranks 0-1 stuck")
}

func TestStuckCallsAreDrawnToTheEnd(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	job := jobs.analyze(testenv.Shared(t, "traces", "awkward", "killed-run"))
	b := newTab(jobs.start("view"))
	b.open(job + "/timeline")
	v := b.view()
	for rank := range 4 {
		if x, y := b.place(rank, v.To-(v.To-v.From)/100); !b.drawnAs(x, y, "stuck") {
			t.Errorf("rank %d is not drawn as stuck", rank)
		}
	}
	b.until("document.querySelector('#strip .stuck').getAttribute('d').match(/V0H\\d+V1000Z$/)")
	x, y := b.place(1, v.To-(v.To-v.From)/10)
	b.pointAt(x, y)
	b.sees("#tip", "MPI_Ssend", "≥ 1.48 ms", "Stuck", "Message from 1 to 2, tag 0: 64 B, never received")
	b.do(chromedp.MouseClickXY(x, y))
	b.sees(".chain", "Rank 1 is stuck for the last 1.48 ms", "Rank 2 is stuck", "MPI_Barrier")

	// Ranks 0 and 1 are stuck from 4.27 ms on, and rank 2 from 4.83 ms. The trace ends at 5.75 ms.
	b.open(job + "/waiting")
	contains(t, "the kinds of waiting", b.text(".bars tr:last-child"), "stuck", "3.88 ms")
	contains(t, "the chart's end", evaluate[string](b, "document.querySelector('.chart a:last-of-type').textContent"), "75% of the time")
	b.open(jobs.analyze(testenv.Shared(t, "traces", "awkward", "killed-run"), "--window", "4.4ms:4.7ms") + "/waiting")
	contains(t, "the waiting in a window", b.text("main"), "stuck", "600 us")
	b.open("/")
	b.sees("#jobs", "The run may have hung")
}

func TestPointingAtTheCriticalPathNamesItsRank(t *testing.T) {
	t.Parallel()
	// All ranks work, so the path's row is shown by its lowest.
	const ranks, slow = 2100, 1337
	jobs := newStore(t)
	job := jobs.analyze(simulated(t, sim.Program{Ranks: ranks, Main: func(r *sim.Rank) {
		if r.Work(update, 90*sim.Millisecond); r.ID() == slow {
			r.Work(refine, 10*sim.Millisecond)
		}
		r.Barrier(sim.World)
	}}))
	b := newTab(jobs.start("view"))
	b.open(job + "/timeline")
	x, y := b.inRow(slow, ranks, 0.04)
	for _, off := range []float64{-3, 0, 3} {
		b.pointAt(x, y+off)
		if tip := b.text("#tip"); !strings.HasPrefix(tip, "Rank 1337 at") || !strings.Contains(tip, "on the critical path") {
			t.Errorf("%v pixels from the path, the tip says %q", off, tip)
		}
	}
	b.do(chromedp.MouseClickXY(x, y))
	b.sees("#explanation", "Rank 1337 at", "on the critical path", "update", "90.0 ms")
}

func TestTimelineControls(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	job := jobs.analyze(relay(t, 80))
	b := newTab(jobs.start("view"))
	start := view{0.1, 0.3, 0, 5}
	back := func(what string) {
		t.Helper()
		b.sees("#status", "100 ms of")
		evaluate[any](b, "history.back()")
		b.sees("#status", "200 ms of")
		near(t, "undoing "+what, b.view(), start)
	}
	b.open(job + "/timeline?from=0.1&to=0.3")
	x, y := b.place(3, 0.15)
	b.do(wheel(x, y, 1))
	back("the wheel")
	b.press("+")
	back("a key")
	b.click("#out")
	b.press("+" + "+" + kb.Enter)
	b.sees("#panel", "Rank")
	b.sees("#status", "100 ms of")

	b.open(job + "/timeline?from=0.1&to=0.3")
	before := b.rectangle("timeline")
	x, y = b.place(3, 0.25)
	b.do(chromedp.MouseClickXY(x, y))
	b.sees(".chain", "Rank 3 waited 80.0 ms", "Message from 2 to 3, tag 7: 512 B")
	if panel := b.rectangle("panel"); b.rectangle("timeline") != before || x > panel.X && x < panel.X+panel.Width {
		t.Errorf("the panel at %+v has moved the picture, or covers the pointer", panel)
	}

	const marked = "getComputedStyle(document.getElementById('ranks')).borderColor !== getComputedStyle(document.getElementById('colour')).borderColor"
	b.until("!(" + marked + ")")
	for words, complaint := range map[string]string{"2;4": "“2;4” is not one rank", "6-9": "There is no rank 6: the last is 5"} {
		evaluate[any](b, "document.getElementById('ranks').select(), document.getElementById('ranks').focus()")
		b.press(words + kb.Enter)
		b.sees("#ranks-error", complaint)
		b.until(marked)
		near(t, words, b.view(), start)
	}
	evaluate[any](b, "document.getElementById('ranks').select()")
	b.press("3" + kb.Enter + kb.Escape)
	b.sees("#status", "of 1 rank")
	if b.changedBy("messages") < 200 {
		t.Error("the messages to and from ranks outside the view are not drawn")
	}

	// Both ends of the call and of its message lie outside the view.
	b.do(chromedp.EmulateViewport(420, 800))
	b.open(job + "/timeline?from=0.14&to=0.15&ranks=2-4")
	for _, seconds := range []float64{0.1405, 0.145, 0.1495} {
		b.pointAt(b.place(3, seconds))
		b.sees("#tip", "MPI_Recv", "80.0 ms", "Message from 2 to 3, tag 7: 512 B")
		if tip := b.rectangle("tip"); tip.X < 0 || tip.X+tip.Width > 420 || evaluate[bool](b, "tip.scrollWidth > tip.clientWidth") {
			t.Errorf("the tip at %+v is cut off", tip)
		}
	}
}

func TestLiveWaitingIncludesCallsThatStillWait(t *testing.T) {
	t.Parallel()
	page := &web.Live{}
	served := httptest.NewServer(page.Handler())
	defer served.Close()
	totals := map[string]float64{metric.Time.Name(): 10, metric.LateSender.Name(): 1}
	page.Show(&result.Update{Run: "run1", Ranks: 2, To: 5, SoFar: result.Stretch{Runtime: 5, Totals: totals, StillWaiting: 6}})
	newTab(reach(t, served.URL)).sees(".figures", "70%")
}
