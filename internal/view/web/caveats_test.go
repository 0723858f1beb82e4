package web_test

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

// twoParts simulates 100 ms of setting up, after which rank 0 sends 4 KiB to rank 1. Then come
// eight steps of 25 ms, in each of which rank 1 updates, and sends 64 B to rank 2.
func twoParts(t *testing.T, ranks int) string {
	t.Helper()
	setUp, solve := sim.Function("set_up", "main.c", 3), sim.Function("solve", "main.c", 9)
	truth, err := sim.Run(sim.Program{Ranks: ranks, Main: func(r *sim.Rank) {
		if r.ID() == 0 {
			r.Work(setUp, 100*sim.Millisecond)
			r.Send(sim.Message{Peer: 1, Bytes: 4096})
		} else if r.ID() == 1 {
			r.Recv(sim.Message{Peer: 0})
		}
		r.Barrier(sim.World)
		for range 8 {
			r.Enter(solve)
			if r.ID() == 1 {
				r.Work(update, 25*sim.Millisecond)
				r.Send(sim.Message{Peer: 2, Bytes: 64})
			} else if r.ID() == 2 {
				r.Recv(sim.Message{Peer: 1})
			}
			r.Allreduce(sim.World, 8)
			r.Leave()
		}
	}}, t.TempDir())
	check(t, err)
	return truth.Trace
}

// cutInHalf truncates the events of every rank.
func cutInHalf(t *testing.T, anchor string) string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(filepath.Dir(anchor), "*", "*.evt"))
	check(t, err)
	for _, file := range files {
		info, err := os.Stat(file)
		check(t, err)
		check(t, os.Truncate(file, info.Size()/2))
	}
	return anchor
}

func (b *tab) tabs() []string {
	b.Helper()
	return evaluate[[]string](b, "[...document.querySelectorAll('.tabs a')].map((a) => a.pathname)")
}

func TestEveryPageOfARunHasItsCaveats(t *testing.T) {
	t.Parallel()
	jobs := newStore(t)
	overview := jobs.analyze(cutInHalf(t, twoParts(t, 4)), "--window", "50ms:", "--waits", "classic")
	b := newTab(jobs.start("view"))
	b.open(overview)
	for _, page := range b.tabs() {
		b.open(page)
		contains(t, page, b.text("#caveats"), "Warning: the trace ends before the program does", "only the time from 0.05 s to the end", "Only the classic waits count")
		contains(t, page, evaluate[string](b, "document.getElementById('caveats').textContent"), "The trace is incomplete")
	}
}

func TestUnlikeRunsGetNoVerdict(t *testing.T) {
	t.Parallel()
	jobs, four, eight := newStore(t), twoParts(t, 4), twoParts(t, 8)
	id := func(trace string, flags ...string) string { return path.Base(jobs.analyze(trace, flags...)) }
	whole, larger, cut := id(four), id(eight), id(cutInHalf(t, twoParts(t, 8)))
	window, largerWindow := id(four, "--window", "100ms:200ms"), id(eight, "--window", "100ms:200ms")
	b := newTab(jobs.start("view"))
	for _, c := range []struct{ a, b, verdict, sides, scaling string }{
		{whole, cut, "The run times cannot be compared: the trace of B is cut short", "8 ranks, cut short", "the trace of job " + cut + " is cut short"},
		{window, larger, "cannot be compared: the jobs cover different parts", "4 ranks, from 0.1 s to 0.2 s", "the jobs cover different parts of their runs"},
		{window, largerWindow, "cannot be compared: all runs fill the window", "8 ranks, from 0.1 s to 0.2 s", "all runs fill the window"},
		{whole, larger, "at another size (A: 4 ranks; B: 8 ranks)", "4 ranks, the whole run", "the speed-up is 1, where 2 would be ideal"},
	} {
		query := "job=" + c.a + "&job=" + c.b
		b.open("/compare?" + query)
		contains(t, "the comparison", b.text("h1"), c.verdict)
		contains(t, "its sides", b.text(".legend"), c.sides)
		contains(t, "diff", jobs.run("diff", c.a, c.b), b.text("h1")[:50])
		b.open("/scaling?mode=strong&" + query)
		contains(t, "the study", b.text(".lead"), c.scaling)
	}
	contains(t, "scaling", jobs.run("scaling", "--strong", whole, cut), "The run times cannot show how the program scales", "The trace is incomplete")
}

func TestMessagesAndWaitingKeepToTheScope(t *testing.T) {
	t.Parallel()
	jobs, run := newStore(t), twoParts(t, 4)
	b := newTab(jobs.start("view"))
	// Three of the four ranks wait at any time. The chart has them for as long as the scope lasts.
	for _, c := range []struct {
		flags                 []string
		messages, collectives string
		waited                float64
	}{
		{nil, "9 point-to-point messages with 4.5 KiB.", "MPI_Allreduce\t32", 0.3},
		{[]string{"--phase", "solve", "--shards", "3"}, "8 point-to-point messages with 512 B, sent inside solve.", "MPI_Allreduce\t32", 0.2},
		{[]string{"--window", "90ms:110ms"}, "1 point-to-point message with 4.0 KiB, sent from 0.09 s to 0.11 s.", "MPI_Barrier\t4", 0.02},
		{[]string{"--steps", "3:4"}, "2 point-to-point messages with 128 B, sent in steps 3 to 4.", "MPI_Allreduce\t8", 0.05},
	} {
		overview := jobs.analyze(run, c.flags...)
		b.open(overview + "/messages")
		contains(t, fmt.Sprint("the messages of ", c.flags), b.text("main"), c.messages, "Collectives and one-sided calls are not among them", c.collectives)
		b.open(overview + "/waiting")
		area := evaluate[float64](b, `[...document.querySelectorAll('.chart a')].map((a) => {
			const q = new URL(a.href.baseVal, location).searchParams;
			return (q.get('to') - q.get('from')) * a.textContent.match(/([\d.]+)% of/)[1] / 100;
		}).reduce((sum, part) => sum + part)`)
		if want := 0.75 * c.waited; area < 0.98*want || area > 1.02*want {
			t.Errorf("with %v the chart holds %g s of waiting a rank, want %g s", c.flags, area, want)
		}
	}
}

func TestMessagesLeavesOutWhatWasNeverReceived(t *testing.T) {
	t.Parallel()
	call := func(at trace.Ticks, e trace.Event) []trace.Event {
		e.Time = at
		return []trace.Event{{Time: at, Kind: trace.Enter}, e, {Time: at + 1, Kind: trace.Leave}}
	}
	run, err := otf2write.Whole{
		Definitions: &trace.Definitions{
			TicksPerSecond: 1000, Processes: []trace.Process{{Threads: 1}, {Threads: 1}},
			Groups: []trace.Group{{Members: []trace.Rank{0, 1}}}, Comms: []trace.Comm{{}},
		},
		Region: func(trace.RegionID) trace.Region { return trace.Region{Name: "MPI_Sendrecv"} },
		Events: [][][]trace.Event{
			{append(call(10, trace.Event{Kind: trace.Send, Peer: 1, Bytes: 100}), call(20, trace.Event{Kind: trace.Send, Peer: 1, Bytes: 700})...)},
			{call(15, trace.Event{Kind: trace.Receive, Bytes: 100})},
		},
	}.Write(t.TempDir())
	check(t, err)
	jobs := newStore(t)
	overview := jobs.analyze(run)
	b := newTab(jobs.start("view"))
	b.open(overview + "/messages")
	contains(t, "the page", b.text("main"), "1 point-to-point message with 100 B.", "Nor is 1 send that has no receive", "0\t1\t1\t100 B")
}

// overflowing lists the figures and the labels of axes that are not wholly in view.
const overflowing = `[...document.querySelectorAll('.number, .figures dd, .axes text, .axis span, #tip small')].filter((e) => {
	const box = e.getBoundingClientRect(), card = e.closest('.card, .scroll')?.getBoundingClientRect() ?? {left: 0, right: innerWidth};
	const spills = e.matches('.number') && e.scrollWidth > e.clientWidth + 1;
	return e.checkVisibility() && box.width > 0 && (spills || box.left < card.left - 1 || box.right > Math.min(card.right, innerWidth) + 1);
}).map((e) => e.textContent).concat(document.documentElement.scrollWidth > innerWidth ? ['(the page)'] : [])`

func TestFiguresStayInViewOnAPhone(t *testing.T) {
	t.Parallel()
	jobs, metrics, exported := newStore(t), filepath.Join(t.TempDir(), "metrics"), filepath.Join(t.TempDir(), "report.html")
	check(t, os.WriteFile(metrics, []byte("per end of MPI_Allreduce\nlarge = visits.inside(\"solve\") * 1234567890\nrate = bytes_sent / time * 1e6"), 0o600))
	other, overview := jobs.analyze(cutInHalf(t, twoParts(t, 8))), jobs.analyze(twoParts(t, 4), "--metrics", metrics)
	jobs.run("export", "last", "-o", exported)
	jobs.run("whatif", "last", "--speedup", "update=2")
	b := newTab(jobs.start("view"))
	b.do(chromedp.EmulateViewport(420, 800))
	b.open(overview)
	both := "job=" + path.Base(overview) + "&job=" + path.Base(other)
	inView := func(page string) {
		if cut := evaluate[[]string](b, overflowing); len(cut) > 0 {
			t.Errorf("%s cuts off %q", page, cut)
		}
	}
	for _, page := range append(b.tabs(), "/", "/jobs/last", "/compare?"+both, "/scaling?mode=strong&"+both) {
		b.open(page)
		inView(page)
	}
	b.open(overview + "/timeline?from=0&to=0.3&ranks=0-3")
	for _, at := range []float64{0.01, 0.15, 0.29} {
		x, y := b.place(2, at)
		b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
		b.sees("#tip", "Rank 2")
		inView("the timeline's tip")
	}
	b.open(overview + "/metrics")
	b.sees(".axes text", "e9")
	b.do(chromedp.Navigate("file://" + exported))
	b.sees("figcaption", "large by step", "rate by rank")
	inView("the export")
}
