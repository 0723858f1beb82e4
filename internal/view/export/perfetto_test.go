package export

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"

	"longpole/internal/job"
)

type traceEvent struct {
	Ph, Cat, Name string
	Tid, ID       int64
	Ts, Dur       float64
}

func (e traceEvent) span() (from, to int64) {
	from = int64(math.Round(e.Ts * 1000))
	return from, from + int64(math.Round(e.Dur*1000))
}

// readEvents checks what a viewer relies on: slices nest on their thread, and each flow has both ends, in calls.
func readEvents(t *testing.T, content []byte) (seconds map[string]float64, counts map[string]int) {
	t.Helper()
	var doc struct{ TraceEvents []traceEvent }
	check(t, json.Unmarshal(content, &doc))
	seconds, counts = map[string]float64{}, map[string]int{}
	open, flows := map[int64][]int64{}, map[int64]string{}
	for _, e := range doc.TraceEvents {
		from, to := e.span()
		switch e.Ph {
		case "X":
			stack := open[e.Tid]
			for len(stack) > 0 && stack[len(stack)-1] <= from {
				stack = stack[:len(stack)-1]
			}
			if len(stack) > 0 && stack[len(stack)-1] < to || to < from {
				t.Fatalf("%+v does not nest", e)
			}
			open[e.Tid] = append(stack, to)
			seconds[e.Cat] += e.Dur / 1e6
			counts[e.Cat]++
			counts[e.Name]++
		case "s", "f":
			if flows[e.ID] += e.Ph; !slices.ContainsFunc(doc.TraceEvents, func(call traceEvent) bool {
				enter, leave := call.span()
				return call.Tid == e.Tid && len(call.Name) > 4 && call.Name[:4] == "MPI_" && enter <= from && from <= leave
			}) {
				t.Fatalf("%+v lies in no call", e)
			}
		}
	}
	for id, ends := range flows {
		if counts["message"]++; ends != "sf" {
			t.Errorf("flow %d has the ends %q", id, ends)
		}
	}
	return seconds, counts
}

func TestPerfettoAgreesWithTheAnalysis(t *testing.T) {
	for _, trace := range []func(testing.TB) string{example, oddNames} {
		j := analysed(t, job.Request{Trace: trace(t)})
		seconds, counts := readEvents(t, written(t, j, "perfetto"))
		totals := j.Summary.Totals
		if waiting := totals["late_sender"] + totals["late_receiver"] + totals["wait_nxn"] + totals["wait_barrier"] + totals["wait_finalize"]; !near(seconds["wait"], waiting, 1e-6) ||
			!near(seconds["critical_path"], totals["critical_path"], 1e-6) ||
			counts["call"] != int(totals["visits"]) || counts["message"] != int(j.Summary.Messages) {
			t.Errorf("got %v and %v for %v", seconds, counts, totals)
		}
	}
}

func TestPerfettoWindow(t *testing.T) {
	dir := simulate(t, relay(3, 10))
	j := analysed(t, job.Request{Trace: dir})
	seconds, counts := readEvents(t, written(t, j, "perfetto?ranks=0-1&window=3.5ms:8.5ms"))
	// A round takes just over 3 ms, so this window holds the first message of the second and third.
	if !near(seconds["critical_path"], 0.005, 1e-9) || counts["main"] != 2 || counts["message"] != 2 {
		t.Errorf("got %v and %v", seconds, counts)
	}
	wantRefusal(t, j, "perfetto?window=100:", "the trace ends at")
	wantRefusal(t, j, "perfetto?ranks=3", "there is no rank 3")
	check(t, os.RemoveAll(dir))
	wantRefusal(t, j, "perfetto", "cannot read the trace "+dir)
}

func TestPerfettoLimitsRanks(t *testing.T) {
	j := analysed(t, job.Request{Trace: simulate(t, relay(513, 1))})
	wantRefusal(t, j, "perfetto", "at most 512 ranks")
	if _, counts := readEvents(t, written(t, j, "perfetto?ranks=1-512")); counts["main"] != 512 {
		t.Errorf("got %d ranks", counts["main"])
	}
}
