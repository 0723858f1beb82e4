package otf2write

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

// printed is what the official tool makes of an archive, with runs of spaces cut to one.
func printed(t *testing.T, anchor string, flags ...string) string {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, "otf2-print"), append(flags, "-Werror", anchor)...)
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil || complaints.Len() > 0 {
		t.Fatalf("otf2-print: %v\n%s", err, &complaints)
	}
	return regexp.MustCompile(" +").ReplaceAllString(string(out), " ")
}

func expect(t *testing.T, out string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(out, line) {
			t.Errorf("missing: %s", line)
		}
	}
	if t.Failed() {
		t.Log(out[:min(len(out), 10000)])
	}
}

func create(t *testing.T, options Options) *Archive {
	t.Helper()
	a, err := Create(t.TempDir(), options)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestEveryRecordInBothByteOrders(t *testing.T) {
	for _, bigEndian := range []bool{false, true} {
		a := create(t, Options{
			Processes: []trace.Process{{Threads: 2, Auxiliary: 1}, {Node: 1}, {Node: 1}},
			Nodes:     []string{"alpha"}, Start: 1000, BigEndian: bigEndian,
		})
		solve := a.AddRegion(Function("solve", "solver.c", 300))
		world := a.AddWorld()
		reversed := a.AddComm(Comm{Name: "reversed", Members: []trace.Rank{2, 0}})
		inter := a.AddComm(Comm{Name: "bridge", Members: []trace.Rank{0}, Remote: []trace.Rank{2, 1}})
		self := a.AddComm(Comm{Name: "self"})
		a.AddGrid(trace.Grid{Sizes: []int{2, 2}, Ranks: []trace.Rank{2, trace.NoRank, 0, 1}})
		s := a.Stream(0, 0)
		for i, e := range []trace.Event{
			{Kind: trace.Enter, Region: solve},
			{Kind: trace.Send, Peer: 2, Comm: reversed, Tag: 70000, Bytes: 1 << 40},
			{Kind: trace.SendStart, Peer: 1, Comm: inter, Tag: 1, Bytes: 300, Request: 7},
			{Kind: trace.SendDone, Request: 7},
			{Kind: trace.Receive, Peer: 0, Comm: self, Bytes: 8},
			{Kind: trace.ReceivePost, Request: 8},
			{Kind: trace.Mark, Request: 8},
			{Kind: trace.ReceiveDone, Peer: 1, Comm: world, Tag: 2, Bytes: 9, Request: 8},
			{Kind: trace.Cancel, Request: 9},
			{Kind: trace.CollectiveBegin},
			{Kind: trace.CollectiveEnd, Collective: trace.Reduce, Comm: reversed, Peer: 0, Bytes: 4, Received: 8},
			{Kind: trace.CollectiveStart, Request: 10},
			{Kind: trace.CollectiveDone, Collective: trace.AllReduce, Peer: -1, Bytes: 1, Received: 2, Request: 10},
			{Kind: trace.Leave, Region: solve},
		} {
			e.Time = trace.Ticks(i / 2)
			s.Write(&e)
		}
		s.BufferFlush(20, 30)
		s.Measurement(40, false)
		drifting := a.Stream(1, 0)
		drifting.ClockOffset(0, -100)
		drifting.ClockOffset(100, 100)
		drifting.Measurement(75, true)
		if err := a.Close(); err != nil {
			t.Fatal(err)
		}
		expect(t, printed(t, a.Anchor(), "-A"),
			`ENTER 0 1000 Region: "solve" <0>`,
			`MPI_SEND 0 1000 Receiver: 0 ("Master thread" <2>), Communicator: "reversed" <1>, Tag: 70000, Length: 1099511627776`,
			`MPI_ISEND 0 1001 Receiver: 1 ("Master thread" <1>), Communicator: "bridge" <2>, Tag: 1, Length: 300, Request: 7`,
			`MPI_ISEND_COMPLETE 0 1001 Request: 7`,
			`MPI_RECV 0 1002 Sender: 0 ("Master thread" <0>), Communicator: "self" <3>, Tag: 0, Length: 8`,
			`MPI_IRECV_REQUEST 0 1002 Request: 8`,
			`MPI_REQUEST_TEST 0 1003 Request: 8`,
			`MPI_IRECV 0 1003 Sender: 1 ("Master thread" <1>), Communicator: "MPI_COMM_WORLD" <0>, Tag: 2, Length: 9, Request: 8`,
			`MPI_REQUEST_CANCELLED 0 1004 Request: 9`,
			`MPI_COLLECTIVE_BEGIN 0 1004`,
			`MPI_COLLECTIVE_END 0 1005 Operation: REDUCE, Communicator: "reversed" <1>, Root: 1 ("Master thread" <0>), Sent: 4, Received: 8`,
			`NON_BLOCKING_COLLECTIVE_REQUEST 0 1005 Request: 10`,
			`Operation: ALLREDUCE, Communicator: "MPI_COMM_WORLD" <0>, Root: NONE, Sent: 1, Received: 2, Request: 10`,
			`LEAVE 0 1006 Region: "solve" <0>`,
			`BUFFER_FLUSH 0 1020 Stop Time: 1030`,
			`MEASUREMENT_ON_OFF 0 1040 Mode: OFF`,
			`MEASUREMENT_ON_OFF 1 1125 Mode: ON`,
			`LOCATION 4294967296 Name: "Thread 1"`, `Type: METRIC`,
			`"alpha"`, `"node1"`, `File: "solver.c"`, `Begin: 300`,
			`Rank: 0 ("Master thread" <0>), Coordinates: (1, 0)`,
		)
	}
}

func TestManyChunks(t *testing.T) {
	const regions, calls = 12000, 40000
	a := create(t, Options{Processes: make([]trace.Process, 1)})
	for i := range regions {
		a.AddRegion(Function(fmt.Sprint("function", i), "main.c", i))
	}
	for i := range calls {
		// Three calls share a tick, so some chunk starts in the middle of one.
		e := trace.Event{Time: trace.Ticks(i / 3), Region: trace.RegionID(i % regions)}
		a.Stream(0, 0).Write(&e)
		e.Kind = trace.Leave
		a.Stream(0, 0).Write(&e)
	}
	if err := a.Close(); err != nil {
		t.Fatal(err)
	}
	if a.Stream(0, 0).flushed <= eventChunk {
		t.Fatal("the events fit in one chunk")
	}
	i := 0
	for line := range strings.Lines(printed(t, a.Anchor())) {
		if strings.HasPrefix(line, "LEAVE") {
			if want := fmt.Sprintf("LEAVE 0 %d Region: \"function%d\" <%[2]d>\n", i/3, i%regions); line != want {
				t.Fatalf("got %q, want %q", line, want)
			}
			i++
		}
	}
	if i != calls {
		t.Errorf("%d calls, want %d", i, calls)
	}
}

func TestMistakesLeaveNoAnchor(t *testing.T) {
	for want, e := range map[string]trace.Event{
		"time falls from 5 to 4":               {Time: 4, Kind: trace.Mark},
		"region 0 is not defined":              {Time: 5, Kind: trace.Enter},
		"communicator 1 is not defined":        {Time: 5, Kind: trace.Send, Comm: 1},
		"communicator 0 does not reach rank 3": {Time: 5, Kind: trace.Send, Peer: 3},
	} {
		a := create(t, Options{Processes: make([]trace.Process, 2)})
		a.AddWorld()
		a.Stream(1, 0).Write(&trace.Event{Time: 5, Kind: trace.Mark})
		a.Stream(1, 0).Write(&e)
		if err := a.Close(); err == nil || !strings.Contains(err.Error(), "rank 1, thread 0, event 2: "+want) {
			t.Errorf("got %v, want %s", err, want)
		}
		if _, err := os.Stat(a.Anchor()); err == nil {
			t.Errorf("%s: there is an anchor", want)
		}
	}
}

func TestWholeTrace(t *testing.T) {
	anchor, err := Whole{
		Definitions: &trace.Definitions{
			Processes: make([]trace.Process, 3),
			Comms:     []trace.Comm{{Name: "world"}, {Name: "bridge", Group: trace.NoGroup}},
			Groups:    []trace.Group{trace.NewGroup([]trace.Rank{0, 1, 2})},
		},
		Region: func(trace.RegionID) trace.Region { return trace.Region{Name: "MPI_Send"} },
		Events: [][][]trace.Event{{{
			{Time: -5, Kind: trace.Enter, Region: 1 << 30},
			{Time: 0, Kind: trace.Send, Comm: 1, Peer: 2},
			{Time: 5, Kind: trace.Leave, Region: 1 << 30},
		}}},
	}.Write(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	expect(t, printed(t, anchor, "-A"), "Global Offset: 5", "Role: POINT2POINT",
		`ENTER 0 0 Region: "MPI_Send" <0>`, `MPI_SEND 0 5 Receiver: 0 ("Master thread" <2>), Communicator: "bridge" <1>`)
}

func TestCountersBesideProbes(t *testing.T) {
	a := create(t, Options{Processes: []trace.Process{{}}})
	cycles, residual, instructions := a.AddCounter(trace.CyclesCounter), a.AddProbe("residual"), a.AddCounter(trace.InstructionsCounter)
	for _, e := range []trace.Event{
		trace.NewSample(1, cycles, 1<<50+1, trace.NoStep), trace.NewSample(2, residual, 0.5, 7), trace.NewSample(3, instructions, 0, trace.NoStep),
	} {
		a.Stream(0, 0).Write(&e)
	}
	if err := a.Close(); err != nil {
		t.Fatal(err)
	}
	expect(t, printed(t, a.Anchor(), "-A"), `("PAPI_TOT_CYC" <0>; UINT64; 1125899906842625)`, `("residual.step" <2>; INT64; 7)`, `("PAPI_TOT_INS" <3>; UINT64; 0)`, "Mode: ACCUMULATED_START")
}
