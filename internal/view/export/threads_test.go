package export

import (
	"bufio"
	"bytes"
	"errors"
	"math"
	"strings"
	"testing"

	"go.uber.org/zap"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
	"longpole/internal/view/timeline"
	"longpole/storage"
)

// overlappingWaits are those of two threads of rank 0.
var overlappingWaits = []result.Wait{
	{Start: 5, Length: 25, Cause: 1, Metric: metric.LateReceiver},
	{Thread: 1, Start: 2, Length: 8, Cause: 1, CauseThread: 2, Metric: metric.LateSender},
}

func putRows[T any](w result.PageWriter, name string, rows ...T) error {
	out := result.NewRowWriter[T](w, name)
	for _, row := range rows {
		out.Add(row)
	}
	return out.Close()
}

func TestAGraphTakesEachWaitFromItsOwnThread(t *testing.T) {
	store, err := storage.Open(t.Context(), t.TempDir(), zap.NewNop())
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	summary := &result.Summary{Job: "job1", Ranks: 2, Shards: 1, TicksPerSecond: 1, Totals: map[string]float64{metric.CriticalPath.Name(): 50}}
	// The path goes from rank 1 to rank 0's thread 1 at time 10, and on to its thread 0 at 40.
	stint := func(rank trace.Rank, thread int64, from trace.Ticks) result.Stint {
		return result.Stint{Rank: rank, Thread: thread, From: from, Entered: 1, Left: 1, InScope: 1}
	}
	check(t, store.Commit(t.Context(), summary, func(w result.PageWriter) error {
		return errors.Join(
			result.WriteCallTree(w, result.CallTree{{Region: &trace.Region{}}, {Region: &trace.Region{Name: "main"}}}),
			putRows(w, result.WaitTable(0), overlappingWaits...),
			putRows(w, result.StintTable(0), stint(0, 0, 40), stint(0, 1, 10), stint(1, 2, 0)),
			putRows(w, result.PassageTable(0), result.Passage{From: 1, To: 1, Path: 1, Value: 40}, result.Passage{Rank: 1, From: 1, To: 1, Path: 1, Value: 10}))
	}))
	dot := string(written(t, Job{Summary: summary, Tables: store.Tables(summary.Job)}, "dot"))
	if !strings.Contains(dot, "late sender") || !strings.Contains(dot, "waited 8.00 s") || !strings.Contains(dot, "to another thread") || strings.Contains(dot, "late receiver") {
		t.Errorf("the graph is\n%s", dot)
	}
}

func TestPerfettoGivesEachThreadsWaitsATrack(t *testing.T) {
	var out bytes.Buffer
	w := eventWriter{
		Writer: bufio.NewWriter(&out), run: &timeline.Job{Summary: &result.Summary{Ranks: 2, TicksPerSecond: 1}},
		window: timeline.Window{To: 50, Ranks: []trace.Rank{0, 1}},
	}
	w.write(&timeline.Excerpt{Waits: overlappingWaits, CriticalPath: []result.Segment{{Thread: 1, From: 10, To: 40}}})
	check(t, w.Flush())
	if seconds, _ := readEvents(t, out.Bytes()); math.Abs(seconds["wait"]-33) > 1e-9 {
		t.Errorf("the slices take %v", seconds)
	}
	for _, words := range []string{"waits of thread 1", `"thread":1,"cause":1,"cause_thread":2`, "rank 0, thread 1"} {
		if !strings.Contains(out.String(), words) {
			t.Errorf("there is no %s in\n%s", words, &out)
		}
	}
}
