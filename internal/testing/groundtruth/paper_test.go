package groundtruth

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/trace"
)

// span is a region from the end of the one before until a time, with records that are at its start or its end by their kind.
type span struct {
	region  string
	until   trace.Ticks
	records []trace.Event
}

func work(region string, until trace.Ticks) span { return span{region: region, until: until} }

func call(region string, until trace.Ticks, records ...trace.Event) span {
	return span{region, until, records}
}

func send(to int32, until trace.Ticks) span {
	return call("MPI_Send", until, trace.Event{Kind: trace.Send, Peer: to, Bytes: 8})
}

func receive(from int32, until trace.Ticks) span {
	return call("MPI_Recv", until, trace.Event{Kind: trace.Receive, Peer: from, Bytes: 8})
}

func collectiveEnd(kind trace.Kind, operation trace.Collective) trace.Event {
	return trace.Event{Kind: kind, Collective: operation, Peer: int32(trace.NoRank), Bytes: 8, Received: 8, Request: 1}
}

func scan(until trace.Ticks) span {
	return call("MPI_Scan", until, trace.Event{Kind: trace.CollectiveBegin}, collectiveEnd(trace.CollectiveEnd, trace.Scan))
}

func allreduce(until trace.Ticks) span {
	return call("MPI_Allreduce", until, trace.Event{Kind: trace.CollectiveBegin}, collectiveEnd(trace.CollectiveEnd, trace.AllReduce))
}

func startAllreduce(until trace.Ticks) span {
	return call("MPI_Iallreduce", until, trace.Event{Kind: trace.CollectiveStart, Request: 1})
}

func awaitAllreduce(until trace.Ticks) span {
	return call("MPI_Wait", until, collectiveEnd(trace.CollectiveDone, trace.AllReduce))
}

// onPaper writes a trace whose ticks are seconds.
func onPaper(t *testing.T, ranks [][]span) string {
	t.Helper()
	var regions []string
	var world []trace.Rank
	whole := otf2write.Whole{
		Definitions: &trace.Definitions{TicksPerSecond: 1, Nodes: []string{"node"}, Comms: []trace.Comm{{Name: "world"}}},
		Region:      func(id trace.RegionID) trace.Region { return trace.Region{Name: regions[id]} },
	}
	for rank, spans := range ranks {
		var events []trace.Event
		var now trace.Ticks
		for _, s := range spans {
			if !slices.Contains(regions, s.region) {
				regions = append(regions, s.region)
			}
			region := trace.RegionID(slices.Index(regions, s.region))
			events = append(events, trace.Event{Time: now, Kind: trace.Enter, Region: region})
			for _, e := range s.records {
				if e.Time = s.until; e.Kind == trace.Send || e.Kind == trace.CollectiveBegin || e.Kind == trace.CollectiveStart {
					e.Time = now
				}
				events = append(events, e)
			}
			events, now = append(events, trace.Event{Time: s.until, Kind: trace.Leave, Region: region}), s.until
		}
		whole.Events, world = append(whole.Events, [][]trace.Event{events}), append(world, trace.Rank(rank))
		whole.Definitions.Processes = append(whole.Definitions.Processes, trace.Process{Threads: 1})
	}
	whole.Definitions.Groups = []trace.Group{trace.NewGroup(world)}
	anchor, err := whole.Write(t.TempDir())
	must(t, err)
	return anchor
}

var (
	scans = [][]span{
		{work("a", 10), scan(12), work("x", 20)},
		{work("b", 50), scan(52), work("y", 60)},
		{work("c", 30), scan(52), work("z", 100)},
	}
	// The message is there long before the probe, and the work after the probe cannot start without it.
	probes = [][]span{
		{work("a", 10), send(1, 11)},
		{work("b", 40), call("MPI_Probe", 41), work("z", 90), receive(0, 91)},
	}
	overlapped = [][]span{
		{work("a", 10), startAllreduce(11), work("x", 20), awaitAllreduce(31), work("y", 40)},
		{work("b", 30), startAllreduce(31), work("c", 60), awaitAllreduce(61), work("z", 100)},
	}
	// Each rank receives before it sends, on one tick, so the two seem to wait for each other.
	cyclic = [][]span{
		{work("a", 10), receive(1, 10), send(1, 10), work("x", 30)},
		{work("b", 10), receive(0, 10), send(0, 10), work("z", 50)},
	}
	// Rank 0 alone runs "serial". It leaves the first reduction early, and starts again before the others have left.
	serial = [][]span{
		{work("serial", 30), allreduce(31), work("serial", 61), allreduce(62), work("serial", 122)},
		{allreduce(33), allreduce(62)},
		{allreduce(33), allreduce(62)},
	}
	// Rank 1's visit is too short for the timer.
	empty = [][]span{
		{work("a", 40), allreduce(41)},
		{work("a", 0), work("b", 15), allreduce(41)},
	}
)

func TestCasesOnPaper(t *testing.T) {
	for _, c := range []struct {
		name    string
		ranks   [][]span
		changes job.WhatIf
		window  *job.Window
		want    float64
		path    string
	}{
		{"a scan waits for a rank that had slack", scans, speedups(faster("a", 0.125)), nil, 130, "a@[0]=80 z@[2]=48"},
		{"a scan gains only until the next is latest", scans, speedups(faster("b", 10)), nil, 80, "z@[2]=48 c@[2]=30"},
		{"a scan does not wait for higher ranks", scans, speedups(faster("c", 0.25), faster("x", 0.05)), nil, 172, "x@[0]=160 a@[0]=10"},
		{"a probe uses its slack", probes, speedups(faster("a", 0.5)), nil, 91, "z@[1]=49 b@[1]=40"},
		{"a probe waits once the slack is gone", probes, speedups(faster("a", 0.125)), nil, 130, "a@[0]=80 z@[1]=49"},
		{"a probe bounds a gain", probes, speedups(faster("b", 40)), nil, 60, "z@[1]=49 a@[0]=10"},
		{"an overlapped reduction hides a delay", overlapped, speedups(faster("a", 0.2)), nil, 100, "z@[1]=39 b@[1]=30 c@[1]=29"},
		{"an overlapped reduction passes on the rest", overlapped, speedups(faster("a", 0.125)), nil, 119, "a@[0]=80 z@[1]=39"},
		{"a cycle on one tick ends", cyclic, speedups(faster("a", 0.5)), nil, 60, "z@[1]=40 a@[0]=20"},
		{"serial work is shared out where it was done", serial, balance("serial"), nil, 44, "serial@[0 1]=40"},
		{"a visit without work gets its share", empty, balance("a"), nil, 36, "a@[1]=20 b@[1]=15"},
		{"a window limits a change", scans, speedups(faster("b", 2)), &job.Window{From: 20, To: 40}, 10, "b@[1]=10"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := run(t, job.Request{Trace: onPaper(t, c.ranks), Shards: 2, Window: c.window, WhatIf: &c.changes})
			var path []string
			for _, spot := range got.PredictedPath {
				path = append(path, fmt.Sprintf("%s@%v=%.4g", spot.CallPath[0], spot.Ranks, spot.Seconds))
			}
			if got.Predicted != c.want || strings.Join(path, " ") != c.path {
				t.Errorf("got %v s through %v, want %v s through %s", got.Predicted, path, c.want, c.path)
			}
		})
	}
}
