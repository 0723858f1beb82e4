package otf2

import (
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"longpole/internal/trace"
)

// fuzzFile replaces one file of a small archive. Whatever it holds, the result must
// keep the event model's promises, and the two decoders must agree.
func fuzzFile(f *testing.F, name string, seeds ...raw) {
	archive := mapped()
	anchor := archive.write(f)
	for _, seed := range append(seeds, archive[name]) {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		writeFile(t, filepath.Join(filepath.Dir(anchor), name), data)
		tr, err := Open(anchor)
		if err != nil {
			if asFault(err) == nil {
				wantMentions(t, err.Error(), filepath.Dir(anchor))
			}
			return
		}
		checkDefinitions(t, tr.Definitions())
		checkQueues(t, tr)
		tr = tr.(interface{ WithoutStreams() trace.Trace }).WithoutStreams()
		eachStream(t, tr, func(rank trace.Rank, stream int, got contents) {
			if want := stepThrough(t, tr, rank, stream); !slices.Equal(got.events, want.events) || !reflect.DeepEqual(got.Tally, want.Tally) {
				t.Fatalf("Read gives %+v, %v\nbut step alone gives %+v, %v", got, got.Damage, want, want.Damage)
			}
			outline(tr, got.events)
		})
	})
}

// stepThrough reads a stream without the fast decoder.
func stepThrough(t *testing.T, tr trace.Trace, rank trace.Rank, stream int) (c contents) {
	t.Helper()
	r := tr.NewReader().(*reader)
	if err := r.Open(rank, stream); err != nil {
		t.Fatal(err)
	}
	for out := make([]trace.Event, 3); r.file.isOpen; {
		n, err := r.step(out)
		if err != nil {
			r.finish(err)
			n = r.endFlush(out, trace.MaxTicks)
		}
		c.events = append(c.events, out[:n]...)
	}
	c.Tally = r.Tally()
	return c
}

func checkDefinitions(t *testing.T, d *trace.Definitions) {
	t.Helper()
	ok := d.TicksPerSecond > 0 && len(d.Processes) > 0
	for _, p := range d.Processes {
		ok = ok && p.Threads > 0 && p.Node < len(d.Nodes)
	}
	for _, c := range d.Comms {
		ok = ok && int(c.Group) < len(d.Groups)
	}
	for _, g := range d.Groups {
		for i, rank := range g.Members {
			at, found := g.Position(rank)
			ok = ok && found && at == i && rank >= 0 && int(rank) < len(d.Processes)
		}
	}
	for _, g := range d.Grids {
		ok = ok && int(slices.Max(g.Ranks)) < len(d.Processes)
	}
	if !ok {
		t.Fatalf("invalid definitions: %+v", d)
	}
}

func FuzzAnchor(f *testing.F) { fuzzFile(f, "t.otf2", big.anchor("Score-P 8.4")) }

func FuzzDefinitions(f *testing.F) {
	e := big
	fuzzFile(f, "t.def", e.definitionFile(append(e.baseDefinitions(),
		e.record(defLocation, 9, 7, u8(locationCPUThread), 0, 1), e.record(defCartDimension, 0, -1, 2, u8(0)),
		e.record(defCartTopology, 0, -1, commWorld, u8(1), 0), e.record(defCartCoordinate, 0, 1, u8(1), 1))...))
}

func FuzzLocalDefinitions(f *testing.F) {
	e := big
	fuzzFile(f, "t/0.def", e.definitionFile(e.record(defMappingTable, u8(mapComm), 2, u8(1), 1, 0, 0, 3),
		e.offset(1000, 0), e.offset(1004, -9), e.offset(1010, 1<<40)))
}

func FuzzEvents(f *testing.F) {
	e := little
	records, _ := everyKind(big)
	fuzzFile(f, "t/0.evt", big.eventFile(records...), e.eventFile(
		e.at(1000, eventProgramBegin, textProgram, 0), e.at(1001, eventBufferFlush, u64(1005)), e.at(1001, eventEnter, 0),
		e.at(1002, eventMeasurement, u8(2)), slices.Concat(e.record(recordAttributes, 0), e.record(200, 1)), e.at(1009, eventProgramEnd, 0)))
}

// FuzzStreams replaces any one file of an archive with streams.
func FuzzStreams(f *testing.F) {
	anchor := writeGPUs(f, everyGPURecord...)
	dir := filepath.Dir(anchor)
	names := []string{"traces.def", "traces/0.def", "traces/0.evt", "traces/4294967296.evt", "traces/8589934592.evt"}
	for i, name := range names {
		f.Add(uint8(i), readFile(f, filepath.Join(dir, name)))
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		path := filepath.Join(dir, names[int(which)%len(names)])
		defer writeFile(t, path, readFile(t, path))
		writeFile(t, path, data)
		if tr, err := Open(anchor); err == nil {
			checkDefinitions(t, tr.Definitions())
			checkQueues(t, tr)
		}
	})
}
