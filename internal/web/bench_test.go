package web_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"longpole/internal/sim"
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
	if *benchStore != "" {
		jobs.dir = *benchStore
	} else if *benchTrace != "" {
		jobs.analyze(*benchTrace)
	} else {
		program, err := sim.Build("halo", sim.Size{Ranks: 65536, Events: 100_000_000, Seed: 1})
		check(b, err)
		truth, err := sim.Run(program, b.TempDir())
		check(b, err)
		jobs.analyze(truth.Trace)
	}
	var firsts, steps []float64
	for b.Loop() {
		s := jobs.start("view")
		window := newTab(s)
		_, err := chromedp.Call(window.ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: stopwatch})
		check(b, err)
		window.open("/jobs/last/timeline")
		lap := func(n int) float64 {
			window.until(fmt.Sprint("laps.length > ", n))
			return evaluate[float64](window, "laps.at(-1)")
		}
		firsts = append(firsts, lap(0))
		for _, key := range zooms {
			before := evaluate[int](window, "laps.length")
			window.press(string(key))
			if steps = append(steps, lap(before)); testing.Verbose() {
				fmt.Printf("%c %4.0f ms  %.80s\n", key, steps[len(steps)-1], window.text("#status"))
			}
		}
		s.stop()
	}
	slices.Sort(steps)
	b.ReportMetric(slices.Max(firsts), "first-picture-ms")
	b.ReportMetric(steps[len(steps)/2], "median-zoom-ms")
	b.ReportMetric(slices.Max(steps), "slowest-zoom-ms")
	b.ReportMetric(0, "ns/op")
}
