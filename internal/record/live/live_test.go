package live_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"longpole/internal/cluster/local"
	"longpole/internal/format"
	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/record/live"
	"longpole/internal/record/live/livetest"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func replayOf(tb testing.TB, dir string) *livetest.Replay {
	tb.Helper()
	tr, err := format.Open(dir)
	check(tb, err)
	whole, err := otf2write.Load(tr)
	check(tb, err)
	return livetest.New(whole)
}

func analyse(t *testing.T, request job.Request) *result.Summary {
	t.Helper()
	summary, err := local.Run(t.Context(), local.Options{Store: t.TempDir(), Scratch: t.TempDir(), Workers: 1, Memory: 256 << 20}, request)
	check(t, err)
	return summary
}

func example(t *testing.T, path ...string) string {
	return filepath.Join(append([]string{testenv.Root(t), "examples"}, path...)...)
}

func TestRecordedRunsEndWithTheirPostMortemTotals(t *testing.T) {
	for _, name := range []string{"late-sender-2", "hidden-cause-8", "moving-imbalance-8", "pipeline-8", "master-bottleneck-8", "master-tail-8"} {
		dir := testenv.Shared(t, "traces", "recorded", name)
		want, updates := analyse(t, job.Request{Trace: dir}), replayOf(t, dir).Watch(t, live.Options{Window: 130 * time.Millisecond})
		got := updates[len(updates)-1]
		if !got.Last || math.Abs(got.SoFar.Runtime-want.Runtime) > 1e-9 {
			t.Errorf("%s ends after %v s, want %v", name, got.SoFar.Runtime, want.Runtime)
		}
		for total, value := range got.SoFar.Totals {
			if total != metric.Time.Name() && total != metric.CriticalPath.Name() && math.Abs(value-want.Totals[total]) > 1e-9 {
				t.Errorf("%s: %s is %v, want %v", name, total, value, want.Totals[total])
			}
		}
	}
}

func TestEachWindowNamesTheHiddenCause(t *testing.T) {
	updates := replayOf(t, example(t, "hidden-cause-8")).Watch(t, live.Options{Window: time.Second})
	whole := slices.DeleteFunc(updates, func(u *result.Update) bool { return u.Window.Runtime < 1 })
	for _, u := range whole {
		if c := u.Cause; c == nil || c.CallPath[len(c.CallPath)-1] != "refine_mesh" || !slices.Equal(c.Ranks, []int{2}) {
			t.Errorf("the cause at %v s is %+v", u.To, c)
		}
		if onPath := u.Window.Totals[metric.CriticalPath.Name()]; math.Abs(onPath-1) > 1e-9 {
			t.Errorf("the critical path at %v s is %v s long", u.To, onPath)
		}
	}
	if len(whole) < 4 {
		t.Errorf("there are %d whole windows", len(whole))
	}
}

// Rank 1 is slow for three seconds, and rank 2 for three more.
func shifting(tb testing.TB, ranks, steps int) string {
	tb.Helper()
	dir, solve := filepath.Join(tb.TempDir(), "run"), sim.Function("solve", "solver.c", 9)
	_, err := sim.Run(sim.Program{Ranks: ranks, Main: func(r *sim.Rank) {
		for step := range steps {
			if r.Work(solve, 5*sim.Millisecond); r.ID() == 1+step/300%2 {
				r.Work(solve, 5*sim.Millisecond)
			}
			r.Send(sim.Message{Peer: (r.ID() + 1) % ranks, Tag: step, Bytes: 8})
			r.Recv(sim.Message{Peer: (r.ID() + ranks - 1) % ranks, Tag: step})
			r.Allreduce(sim.World, 8)
		}
	}}, dir)
	check(tb, err)
	return dir
}

func TestTheCauseFollowsTheRun(t *testing.T) {
	var slow []int
	for _, u := range replayOf(t, shifting(t, 4, 600)).Watch(t, live.Options{Window: time.Second})[:6] {
		if slow = append(slow, u.Cause.Ranks...); math.Abs(u.Window.Totals[metric.ParallelEfficiency]-0.625) > 0.01 {
			t.Errorf("the totals at %v s are %v", u.To, u.Window.Totals)
		}
	}
	if !slices.Equal(slow, []int{1, 1, 1, 2, 2, 2}) {
		t.Errorf("the slow ranks are %v", slow)
	}
}

func TestAMetricsFileGivesItsPostMortemValues(t *testing.T) {
	dir := example(t, "hidden-cause-8")
	for _, name := range []string{"waiting-per-step", "slowest-over-mean", "waiting-alert", "probe-to-probe"} {
		file, err := os.ReadFile(example(t, "metrics", name+".metrics"))
		check(t, err)
		want := analyse(t, job.Request{Trace: dir, Metrics: string(file)}).UserMetrics
		updates := replayOf(t, dir).Watch(t, live.Options{Window: 170 * time.Millisecond, Metrics: func() (string, error) { return string(file), nil }})
		if got := updates[len(updates)-1].UserMetrics; outline(got) != outline(want) || len(want.Metrics) == 0 {
			t.Errorf("%s gives\n%s\nwant\n%s", name, outline(got), outline(want))
		}
	}
}

func outline(results result.UserMetrics) (text string) {
	for _, m := range results.Metrics {
		text += fmt.Sprintf("%s: %d values, mean %.7g, most %.7g\n", m.Name, m.Count, *m.Value, m.Highest.Value)
	}
	for _, a := range results.Alerts {
		text += fmt.Sprintf("%s: %d of %d\n", a.Name, a.Fired, a.Checked)
	}
	return text
}

func TestTheMetricsFileCanChange(t *testing.T) {
	const a, b = "a = sum(waiting, ranks)\n", "b = sum(bytes_sent, ranks)\n"
	files, window := []string{a, a + b, "c = waitng\n", b, "", ""}, -1
	updates := replayOf(t, shifting(t, 4, 550)).Watch(t, live.Options{Window: time.Second, MetricsFile: "my.metrics", Metrics: func() (string, error) {
		window++
		return files[window], nil
	}})
	var shown []string
	for _, u := range updates {
		names := ""
		for _, m := range u.Metrics {
			names += m.Name
		}
		if warning := strings.Join(u.Warnings, ""); strings.Contains(warning, "my.metrics") && strings.Contains(warning, "waiting") {
			names += "!"
		}
		shown = append(shown, names)
	}
	if want := []string{"a", "ab", "ab!", "b", "", ""}; !reflect.DeepEqual(shown, want) {
		t.Errorf("the windows show %q, want %q", shown, want)
	}
}

// BenchmarkWindows compares the last tenth of a long run's windows with the second tenth.
func BenchmarkWindows(b *testing.B) {
	const windows = 200
	dir := shifting(b, 64, 100*windows)
	for b.Loop() {
		b.StopTimer()
		replay := replayOf(b, dir)
		b.StartTimer()
		var spent [11]time.Duration
		var held [11]float64
		done, start := 0, time.Now()
		check(b, live.Watch(b.Context(), replay, live.Options{Window: time.Second}, func(*result.Update) error {
			spent[done*10/windows] += time.Since(start)
			if done++; done%(windows/10) == 0 {
				var memory runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&memory)
				held[done*10/windows-1] = float64(memory.HeapAlloc)
			}
			start = time.Now()
			return nil
		}))
		b.ReportMetric(float64(spent[1].Milliseconds())*10/windows, "ms/early-window")
		b.ReportMetric(float64(spent[9])/float64(spent[1]), "late/early-time")
		b.ReportMetric((held[9]-held[1])/1024, "KiB-heap-growth")
	}
}
