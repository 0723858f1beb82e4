package web_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/systeminfo"
	"github.com/chromedp/chromedp"

	"longpole/internal/testing/sim"
)

var (
	benchTrace = flag.String("trace", "", "the trace for BenchmarkTimeline (default: a simulated one of 65,536 ranks and 100 million events)")
	benchStore = flag.String("store", "", "a store whose last job BenchmarkTimeline is to show, in place of analysing a trace")
)

// stopwatch notes when the timeline has drawn what it was asked for, counted from the last key or else from the start of the navigation.
const stopwatch = `{
	let since = 0;
	window.laps = [];
	addEventListener('keydown', (event) => { since = event.timeStamp; }, true);
	new MutationObserver(([{ target }]) => {
		if (target.id === 'timeline' && target.ariaBusy === 'false') requestAnimationFrame(() => laps.push(performance.now() - since));
	}).observe(document, { subtree: true, attributeFilter: ['aria-busy'] });
}`

// zooms goes down to a few ranks, then down to single calls, and back out by the other way round.
const zooms = "]]]]]]]]]]]]]" + "++++++++" + "[[[[[[[[[[[[[" + "--------"

// BenchmarkTimeline measures in Chromium, with a server that has just started. The targets are 1,000 ms and 300 ms.
func BenchmarkTimeline(b *testing.B) {
	jobs := newStore(b)
	switch {
	case *benchStore != "":
		jobs.dir = *benchStore
	case *benchTrace != "":
		jobs.analyze(*benchTrace)
	default:
		program, err := sim.Build("halo", sim.Size{Ranks: 65536, Events: 100_000_000, Seed: 1})
		check(b, err)
		truth, err := sim.Run(program, b.TempDir())
		check(b, err)
		jobs.analyze(truth.Trace)
	}
	var firsts, zoomed []lap
	for b.Loop() {
		s := jobs.start("view")
		window := newTab(s)
		_, err := chromedp.Call(window.ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: stopwatch})
		check(b, err)
		awaitRest(s, window)
		firsts = append(firsts, measure(s, window, 0, func() { window.do(chromedp.Navigate(s.base + "/jobs/last/timeline")) }))
		for _, key := range zooms {
			zoomed = append(zoomed, measure(s, window, evaluate[int](window, "laps.length"), func() { window.press(string(key)) }))
		}
		s.stop()
	}
	for unit, of := range map[string]func(lap) float64{
		"ms": func(l lap) float64 { return l.wall }, "cpu-ms": func(l lap) float64 { return l.server + l.browser },
	} {
		order := func(a, b lap) int { return cmp.Compare(of(a), of(b)) }
		slices.SortFunc(zoomed, order)
		b.ReportMetric(of(slices.MaxFunc(firsts, order)), "first-picture-"+unit)
		b.ReportMetric(of(zoomed[len(zoomed)/2]), "median-zoom-"+unit)
		b.ReportMetric(of(zoomed[len(zoomed)-1]), "slowest-zoom-"+unit)
	}
	b.ReportMetric(0, "ns/op")
}

// lap is in milliseconds. On a busy machine only the processor times mean anything.
type lap struct{ wall, server, browser float64 }

func measure(s *server, window *tab, lapsBefore int, act func()) lap {
	before := processorTimes(s, window)
	act()
	window.until(fmt.Sprint("laps.length > ", lapsBefore))
	after := processorTimes(s, window)
	l := lap{evaluate[float64](window, "laps.at(-1)"), after.server - before.server, after.browser - before.browser}
	if notice := window.text("#notice"); notice != "" {
		s.Fatal(notice)
	}
	if testing.Verbose() {
		fmt.Printf("%4.0f ms (processor: server %3.0f, browser %3.0f)  %.56s\n", l.wall, l.server, l.browser, window.text("#status"))
	}
	return l
}

// awaitRest waits out the work that Chromium does for some seconds after it has started.
func awaitRest(s *server, window *tab) {
	for before, now := -1e9, 0.0; now-before > 10; time.Sleep(time.Second) {
		before, now = now, processorTimes(s, window).browser
	}
}

// serverTime needs Linux, which counts in hundredths of a second.
func serverTime(s *server) (milliseconds float64) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.pid))
	check(s, err)
	for _, field := range strings.Fields(string(stat))[13:15] {
		ticks, err := strconv.ParseFloat(field, 64)
		check(s, err)
		milliseconds += 10 * ticks
	}
	return milliseconds
}

func processorTimes(s *server, window *tab) lap {
	l := lap{server: serverTime(s)}
	info, err := chromedp.CallBrowser(window.ctx, systeminfo.GetProcessInfo, struct{}{})
	check(s, err)
	for _, process := range info.ProcessInfo {
		l.browser += 1000 * process.CPUTime
	}
	return l
}
