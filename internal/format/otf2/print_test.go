package otf2

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

var printedKinds = map[string]trace.Kind{
	"ENTER": trace.Enter, "LEAVE": trace.Leave, "MPI_SEND": trace.Send, "MPI_ISEND": trace.SendStart,
	"MPI_ISEND_COMPLETE": trace.SendDone, "MPI_RECV": trace.Receive, "MPI_IRECV_REQUEST": trace.ReceivePost,
	"MPI_IRECV": trace.ReceiveDone, "MPI_REQUEST_CANCELLED": trace.Cancel,
	"MPI_COLLECTIVE_BEGIN": trace.CollectiveBegin, "MPI_COLLECTIVE_END": trace.CollectiveEnd,
	"NON_BLOCKING_COLLECTIVE_REQUEST": trace.CollectiveStart, "NON_BLOCKING_COLLECTIVE_COMPLETE": trace.CollectiveDone,
	"PROGRAM_BEGIN": trace.Enter, "PROGRAM_END": trace.Leave,
}

var printedCollectives = map[trace.Collective]string{
	trace.Barrier: "BARRIER", trace.Broadcast: "BCAST", trace.Scatter: "SCATTER", trace.ScatterV: "SCATTERV",
	trace.Gather: "GATHER", trace.GatherV: "GATHERV", trace.Reduce: "REDUCE", trace.AllGather: "ALLGATHER",
	trace.AllGatherV: "ALLGATHERV", trace.AllToAll: "ALLTOALL", trace.AllToAllV: "ALLTOALLV", trace.AllToAllW: "ALLTOALLW",
	trace.AllReduce: "ALLREDUCE", trace.ReduceScatter: "REDUCE_SCATTER", trace.ReduceScatterBlock: "REDUCE_SCATTER_BLOCK",
	trace.Scan: "SCAN", trace.ExScan: "EXSCAN",
}

// printedFields returns the pieces that otf2-print's line for an event must hold.
func printedFields(a *archive, e trace.Event) (pieces []string) {
	add := func(format string, args ...any) { pieces = append(pieces, fmt.Sprintf(format, args...)) }
	switch e.Kind {
	case trace.Enter, trace.Leave:
		add(`%s" <`, a.Region(e.Region).Name)
	case trace.Send, trace.SendStart, trace.Receive, trace.ReceiveDone:
		add(" <%d>), Communicator: ", a.layout.streams(trace.Rank(e.Peer))[0])
		add(" <%d>, Tag: %d, Length: %d,", a.comms.sides[e.Comm].id, e.Tag, e.Bytes)
	case trace.CollectiveEnd, trace.CollectiveDone:
		add(" <%d>, Root: ", a.comms.sides[e.Comm].id)
		add("Sent: %d, Received: %d,", e.Bytes, e.Received)
		if name, ok := printedCollectives[e.Collective]; ok {
			add("Operation: %s,", name)
		}
		if e.Peer >= 0 {
			add(" <%d>), Sent: ", a.layout.streams(trace.Rank(e.Peer))[0])
		}
	}
	if e.Request != 0 {
		add("Request: %d,", e.Request)
	}
	return pieces
}

func TestEventsAgreeWithOTF2Print(t *testing.T) {
	program := testenv.Program(t, "otf2-print")
	eventLine := regexp.MustCompile(`(?m)^([A-Z_]+) +(\d+) +(\d+) .*$`)
	for _, name := range []string{
		"recorded/zoo-8", "recorded/hidden-cause-8", "recorded/eztrace-zoo-8", "public/otf2/casita-cuda-simple",
		"public/otf2/pipit-ping-pong-papi", "public/otf2/sst-macro-mpi", "awkward/clock-offsets", "awkward/mapping-tables",
		"awkward/intercomm", "awkward/global-members", "awkward/self-message", "awkward/huge-timestamps",
		"awkward/sparse-location-ids", "awkward/nonblocking-collective", "awkward/many-regions", "awkward/multi-chunk",
	} {
		t.Run(name, func(t *testing.T) {
			anchor := testenv.Shared(t, "traces", name, "traces.otf2")
			printed, err := exec.Command(program, anchor).Output()
			if err != nil {
				t.Fatal(err)
			}
			byLocation := map[string][][]string{}
			for _, m := range eventLine.FindAllStringSubmatch(string(printed), -1) {
				if _, ok := printedKinds[m[1]]; ok {
					byLocation[m[2]] = append(byLocation[m[2]], m)
				}
			}
			a := mustOpen(t, anchor).(*archive).WithoutStreams().(*archive)
			eachStream(t, a, func(rank trace.Rank, stream int, c contents) {
				if stream < a.layout.processes[rank].Threads {
					compareWithPrinted(t, a, c.events, byLocation[strconv.FormatUint(a.layout.streams(rank)[stream], 10)])
				}
			})
		})
	}
}

func compareWithPrinted(t *testing.T, a *archive, events []trace.Event, lines [][]string) {
	t.Helper()
	if len(lines) != len(events) {
		t.Fatalf("%d events, but %d are printed", len(events), len(lines))
	}
	for i, e := range events {
		line, kind, time := lines[i][0]+",", lines[i][1], lines[i][3]
		pieces := printedFields(a, e)
		if kind == "PROGRAM_END" {
			pieces = nil
		}
		if printedKinds[kind] != e.Kind || time != strconv.FormatUint(a.origin+uint64(e.Time), 10) ||
			slices.ContainsFunc(pieces, func(piece string) bool { return !strings.Contains(line, piece) }) {
			t.Fatalf("%+v, with %q, is printed as\n%s", e, pieces, line)
		}
	}
}
