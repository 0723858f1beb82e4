package otf2

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"longpole/internal/trace"
)

// everyKind has each record that yields an event, and what it yields on rank 0.
func everyKind(e encoding) (records []raw, want []trace.Event) {
	for _, c := range []struct {
		kind   u8
		fields []any
		want   trace.Event
	}{
		{eventEnter, []any{regionMainAgain}, trace.Event{Kind: trace.Enter, Region: 0}},
		{eventContextEnter, []any{9, 1}, trace.Event{Kind: trace.Enter, Region: 1}},
		{eventSend, []any{1, commWorld, 300, 70000}, trace.Event{Kind: trace.Send, Peer: 1, Tag: 300, Bytes: 70000}},
		{eventSend, []any{3, commWorld, -1, -1}, trace.Event{Kind: trace.Send, Peer: -1, Tag: math.MaxUint32}},
		{eventSend, []any{0, commThreads, 0, -8}, trace.Event{Kind: trace.Send, Peer: -1, Comm: trace.NoComm}},
		{eventIsend, []any{0, commReversed, 0, 8, 1 << 60}, trace.Event{Kind: trace.SendStart, Peer: 2, Comm: 1, Bytes: 8, Request: 1 << 60}},
		{eventIsendComplete, []any{-1}, trace.Event{Kind: trace.SendDone, Request: math.MaxUint64}},
		{eventIrecvRequest, []any{258}, trace.Event{Kind: trace.ReceivePost, Request: 258}},
		{eventRecv, []any{0, commSelf, 1, 2, "a later field"}, trace.Event{Kind: trace.Receive, Comm: 2, Tag: 1, Bytes: 2}},
		{eventIrecv, []any{0, commInter, 1, 2, 258}, trace.Event{Kind: trace.ReceiveDone, Peer: 1, Comm: 3, Tag: 1, Bytes: 2, Request: 258}},
		{eventRequestCancelled, []any{4}, trace.Event{Kind: trace.Cancel, Request: 4}},
		{eventCollectiveBegin, nil, trace.Event{Kind: trace.CollectiveBegin}},
		{eventCollectiveEnd, []any{u8(12), commReversed, 0, 5, 6},
			trace.Event{Kind: trace.CollectiveEnd, Collective: trace.Reduce, Comm: 1, Peer: 2, Bytes: 5, Received: 6}},
		{eventCollectiveEnd, []any{u8(17), 77, -1, 0, 0}, trace.Event{Kind: trace.CollectiveEnd, Comm: trace.NoComm, Peer: -1}},
		{eventCollectiveRequest, []any{9}, trace.Event{Kind: trace.CollectiveStart, Request: 9}},
		{eventCollectiveDone, []any{u8(0), commWorld, -1, 0, 0, 9}, trace.Event{Kind: trace.CollectiveDone, Collective: trace.Barrier, Peer: -1, Request: 9}},
		{eventContextLeave, []any{9}, trace.Event{Kind: trace.Leave, Region: 1}},
		{eventLeave, []any{regionMain}, trace.Event{Kind: trace.Leave, Region: 0}},
	} {
		records, want = append(records, e.at(1005, c.kind, c.fields...)), append(want, c.want)
		want[len(want)-1].Time = 5
	}
	return records, want
}

func TestEveryKindInBothByteOrdersAmongUnknownRecords(t *testing.T) {
	for _, e := range []encoding{little, big} {
		records, want := everyKind(e)
		records = slices.Insert(records, 3,
			e.at(1005, 200, "from the future"),
			slices.Concat(e.record(recordAttributes, 1, 0, u8(1), u8(7)), e.record(201)),
			e.at(1005, 202, strings.Repeat("longer than the window", 4000)),
			e.at(1005, eventRequestTest, -1), e.at(1005, eventOmpFork, 4))
		// The second time round, the caches are warm and the fast decoder does the work.
		records, want = slices.Repeat(records, 2), slices.Repeat(want, 2)
		_, got := rankZero(t, e.archive([]raw{e.record(99, "an unknown definition")}, records...))
		if !slices.Equal(got.events, want) || got.Records != int64(len(records)) || got.Damage == nil {
			t.Fatalf("%+v: got %+v\nwant %+v in %d records", e, got, want, len(records))
		}
		wantMentions(t, got.Damage.Kind+got.Damage.Message, unknownRecords, "0.evt has 6 records", "202")
	}
}

func TestMatchedReceives(t *testing.T) {
	for _, e := range []encoding{little, big} {
		_, got := rankZero(t, e.archive(nil,
			e.at(1001, eventProbe, 1, commWorld, 3, -1),
			e.at(1002, eventProbe, 0, commReversed, 4, 7), e.at(1003, eventProbe, 1, commWorld, 5, 8),
			e.at(1004, eventImrecvRequest, 7, 8), e.at(1005, eventMrecv, 8, 50), e.at(1006, eventImrecv, 8, 40),
			e.at(1007, eventMrecv, 8, 60)))
		want := []trace.Event{
			{Time: 2, Kind: trace.ReceivePost, Request: 1<<63 + 7},
			{Time: 3, Kind: trace.ReceivePost, Request: 1<<63 + 8},
			{Time: 5, Kind: trace.ReceiveDone, Request: 1<<63 + 8, Peer: 1, Tag: 5, Bytes: 50},
			{Time: 6, Kind: trace.ReceiveDone, Request: 1<<63 + 7, Peer: 2, Comm: 1, Tag: 4, Bytes: 40},
			{Time: 7, Kind: trace.Receive, Peer: -1, Comm: trace.NoComm, Bytes: 60},
		}
		if !slices.Equal(got.events, want) || got.Records != 7 || got.Damage != nil {
			t.Errorf("%+v: got %+v\nwant %+v", e, got, want)
		}
	}
}

func TestAProgramIsNoMPICallWhateverItsName(t *testing.T) {
	e := little
	tr, got := rankZero(t, e.archive([]raw{e.record(defString, 20, "./MPI_Send"), e.record(defString, 21, "mpi_bcast")},
		e.at(1000, eventProgramBegin, 20, 0), e.at(1000, eventProgramBegin, 21, 0)))
	for i, name := range []string{"MPI_Send", "mpi_bcast"} {
		if region := tr.Region(got.events[i].Region); region != (trace.Region{Name: name}) {
			t.Errorf("the program %s is %+v", name, region)
		}
	}
}

func TestImpliedRegions(t *testing.T) {
	e := little
	enter := func(time u64) raw { return e.at(1000+time, eventEnter, regionMain) }
	flush := func(start, stop u64) raw { return e.at(1000+start, eventBufferFlush, 1000+stop) }
	for want, records := range map[string][]raw{
		"+main@1 +main@2 +flush@2 -flush@5 +main@9": {enter(1), flush(2, 5), enter(2), enter(9)},
		"+flush@2 -flush@4 +main@4":                 {flush(2, 5), enter(4)},
		"+flush@2 -flush@5 +main@6":                 {flush(2, 5), e.at(1003, eventRequestTest, 1), enter(6)},
		"+main@2 +flush@2 -flush@5":                 {flush(2, 5), enter(2)},
		"+flush@2 -flush@3 +flush@3 -flush@3":       {flush(2, 5), flush(3, 1)},
		"+off@1 -off@7":                             {e.at(1001, eventMeasurement, u8(2)), e.at(1007, eventMeasurement, u8(1))},
		"+app@-3 -app@2":                            {e.at(997, eventProgramBegin, textProgram, 0), e.at(1002, eventProgramEnd, 0)},

		strings.Repeat("+main@2 ", 30) + "+flush@2 -flush@5 +main@7": slices.Concat(
			slices.Repeat([]raw{enter(2)}, 5), []raw{flush(2, 5)}, slices.Repeat([]raw{enter(2)}, 25), []raw{enter(7)}),
	} {
		tr, got := rankZero(t, e.archive(nil, records...))
		if outline(tr, got.events) != want || got.Records != int64(len(records)) || got.Damage != nil {
			t.Errorf("got %s, %+v; want %s", outline(tr, got.events), got.Tally, want)
		}
	}
}

func TestEqualNamesShareAnID(t *testing.T) {
	e := little
	_, got := rankZero(t, e.archive(nil,
		e.at(1000, eventProgramBegin, textSameProgram, 0), e.at(1000, eventProgramBegin, textProgram, 0),
		e.at(1000, eventProgramBegin, textMainProgram, 0), e.at(1000, eventEnter, regionMainAgain)))
	if ev := got.events; ev[0].Region != ev[1].Region || ev[2].Region != ev[3].Region || ev[0].Region == ev[2].Region {
		t.Errorf("got %+v", ev)
	}
}

func TestMappingsDoNotLeakBetweenStreams(t *testing.T) {
	for _, e := range []encoding{little, big} {
		events := e.eventFile(e.at(1000, eventEnter, 0), e.at(1000, eventEnter, 1), e.at(1000, eventSend, 0, 0, 0, 0))
		tr := mustOpen(t, e.archive(nil).with("t/0.evt", events).with("t/1.evt", events).with("t/2.evt", events).
			with("t/0.def", e.definitionFile(e.record(defMappingTable, u8(mapRegion), 1, u8(0), regionSend), e.record(defMappingTable, u8(99)))).
			with("t/2.def", e.definitionFile(
				e.record(defMappingTable, u8(mapRegion), 2, u8(1), 7, 7, 1, regionMain),
				e.record(defMappingTable, u8(mapComm), 1, u8(1), 0, commSelf))).write(t))
		want := []string{"+MPI_Send@0 +MPI_Send@0 *@0", "+main@0 +MPI_Send@0 *@0", "+main@0 +main@0 *@0"}
		eachStream(t, tr, func(rank trace.Rank, _ int, c contents) {
			if got, peer := outline(tr, c.events), c.events[2].Peer; got != want[rank] || peer != []int32{0, 0, 2}[rank] {
				t.Errorf("rank %d: got %s with peer %d, want %s", rank, got, peer, want[rank])
			}
		})
	}
}

// TestClockOffsets follows the definition word for word, on clocks that also run backwards.
func TestClockOffsets(t *testing.T) {
	e := little
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		var at, offsets []int
		var locals, records []raw
		for i := range random.IntN(6) {
			at, offsets = append(at, 2000+64*i), append(offsets, 32*random.IntN(5)-100+int(seed%2)*random.IntN(9))
			locals = append(locals, e.offset(u64(at[i]), offsets[i]))
		}
		var want []trace.Event
		for time, previous := 1900, math.MinInt; time < 2500; time += random.IntN(4) {
			corrected := time
			if len(at) >= 2 {
				i := 0
				for i+2 < len(at) && time > at[i+1] {
					i++
				}
				slope := float64(offsets[i+1]-offsets[i]) / float64(at[i+1]-at[i])
				corrected += offsets[i] + int(math.RoundToEven(slope*float64(time-at[i])))
			}
			previous = max(previous, corrected)
			records, want = append(records, e.at(u64(time), eventEnter, regionMain)), append(want, trace.Event{Time: trace.Ticks(previous - 1000)})
		}
		if _, got := rankZero(t, e.archive(nil, records...).with("t/0.def", e.definitionFile(locals...))); !slices.Equal(got.events, want) || got.Damage != nil {
			t.Fatalf("seed %d: times differ, or there is damage: %v", seed, got.Damage)
		}
	}
}

func TestOriginIgnoresAStartThatIsFarFromTheEvents(t *testing.T) {
	e := little
	const late = 1<<62 + 5
	tr, got := rankZero(t, e.archive(nil, e.at(late, eventEnter, regionMain), e.at(late+3, eventLeave, regionMain)))
	if want := "+main@0 -main@3"; outline(tr, got.events) != want {
		t.Errorf("got %s, want %s", outline(tr, got.events), want)
	}

	// One wild timestamp is that rank's damage, and no reason to move the others.
	f := e.archive(nil, e.at(late, eventEnter, regionMain)).with("t/1.evt", e.eventFile(e.at(1007, eventEnter, regionMain)))
	tr, got = rankZero(t, f)
	if other := readStream(t, tr, tr.NewReader(), 1, 0, 8); got.Damage == nil || outline(tr, other.events) != "+main@7" {
		t.Errorf("rank 0 has damage %v, and rank 1 is %s", got.Damage, outline(tr, other.events))
	}
}

func TestReadingAllocatesNothingPerEvent(t *testing.T) {
	records, _ := everyKind(little)
	records = append(records, little.at(1005, eventBufferFlush, u64(1005)), little.at(1005, eventProgramBegin, textProgram, 0))
	allocations := func(repeats int) float64 {
		r := mustOpen(t, little.archive(nil, slices.Repeat(records, repeats)...).with("t/0.def", little.definitionFile()).write(t)).NewReader()
		batch := make([]trace.Event, 64)
		return testing.AllocsPerRun(3, func() { drain(t, r, 0, 0, batch) })
	}
	if short, long := allocations(1), allocations(500); long > short || short > 8 {
		t.Errorf("a short stream takes %v allocations, and one 500 times as long %v", short, long)
	}
}

// drain reads a stream that must be whole, and returns its number of records.
func drain(t testing.TB, r trace.Reader, rank trace.Rank, stream int, batch []trace.Event) int64 {
	err := r.Open(rank, stream)
	for n := 1; n > 0 && err == nil; {
		n, err = r.Read(batch)
	}
	if err != nil || r.Tally().Damage != nil {
		t.Fatal(err, r.Tally().Damage)
	}
	return r.Tally().Records
}
