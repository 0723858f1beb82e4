package otf2

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"longpole/internal/trace"
)

// mapped is a small archive whose events mean something else without the local definitions.
func mapped() fileSet {
	e := little
	records, _ := everyKind(e)
	locals := e.definitionFile(e.record(defMappingTable, u8(mapRegion), 2, u8(0), 1, 0), e.offset(1000, 3), e.offset(2000, -9))
	return e.archive(nil, slices.Repeat(records, 2)...).with("t/0.def", locals).with("t/1.def", locals).with("t/2.def", locals)
}

func TestEveryCutIsNoticed(t *testing.T) {
	archive := mapped()
	anchor := archive.write(t)
	tr := mustOpen(t, anchor)
	whole := readStream(t, tr, tr.NewReader(), 0, 0, 512)
	const fixedAnchorFields = 46
	for _, name := range []string{"t.otf2", "t.def", "t/0.def", "t/0.evt"} {
		path, needed := filepath.Join(filepath.Dir(anchor), name), len(archive[name])-1
		if name == "t.otf2" {
			needed = fixedAnchorFields
		}
		kept := 0
		for size := range needed {
			writeFile(t, path, archive[name][:size])
			tr, err := Open(anchor)
			if err != nil {
				if wantMentions(t, err.Error(), path); filepath.Dir(name) != "." {
					t.Fatalf("one location's file stops the whole trace: %v", err)
				}
				continue
			}
			wantMentions(t, allDamage(t, tr), path+" is truncated")
			if got := readStream(t, tr, tr.NewReader(), 0, 0, 8).events; name != "t.def" {
				if len(got) < kept || !slices.Equal(got, whole.events[:len(got)]) {
					t.Fatalf("%s cut to %d bytes gives %v, which is not how the whole starts", name, size, got)
				}
				kept = len(got)
			}
		}
		if name == "t/0.evt" && kept != len(whole.events) {
			t.Errorf("with only the end mark lost, %d of %d events are read", kept, len(whole.events))
		}
		writeFile(t, path, archive[name])
	}
}

func TestDamageToOneLocation(t *testing.T) {
	e := little
	enter := e.at(1001, eventEnter, regionMain)
	// Good events on both sides put the bad one in the fast decoder's reach.
	amid := func(bad raw) fileSet { return e.archive(nil, enter, enter, bad, enter, enter) }
	events := func(data ...raw) fileSet { return e.archive(nil).with("t/0.evt", slices.Concat(data...)) }
	padded := append(e.chunk(1, 1, enter), make(raw, minChunkSize)...)[:minChunkSize]
	for name, c := range map[string]struct {
		archive       fileSet
		kind, mention string
		events        int
	}{
		"missing":             {e.archive(nil).with("t/0.evt", nil), missingFile, "0.evt is missing", 0},
		"empty":               {e.archive(nil).with("t/0.evt", raw{}), truncatedFile, "0.evt is truncated: it is empty", 0},
		"zeros":               {events(make(raw, 100)), corruptFile, "no chunk header", 0},
		"a hole":              {amid(make(raw, 9)), corruptFile, "after event 2, but its header says 5", 2},
		"cut in the padding":  {events(padded[:5000]), truncatedFile, "0.evt is truncated", 1},
		"a lost chunk":        {events(padded, e.chunk(9, 9, enter), endMark), corruptFile, "starts with event 9, not 2", 1},
		"no timestamp":        {events(e.eventFile(raw{eventEnter, 0})), corruptFile, "no timestamp", 0},
		"a huge length":       {amid(e.fields(u8(200), u8(longLength), u64(1<<63))), corruptFile, "past the end of its chunk", 2},
		"a wide region id":    {amid(e.at(1001, eventEnter, 1<<32)), corruptFile, "malformed", 2},
		"a short record":      {amid(e.at(1001, eventSend, 0, 0, 0)).with("t/0.def", e.definitionFile()), corruptFile, "malformed", 2},
		"a reserved type":     {amid(e.record(7)), corruptFile, "malformed", 2},
		"a wild time":         {amid(e.at(1<<61, eventEnter, 0)), corruptFile, "far outside the run", 2},
		"time runs backwards": {amid(e.at(900, eventEnter, 0)), corruptFile, "backwards", 5},
		"an undefined region": {amid(e.at(1001, eventEnter, 77)), corruptFile, "t.def does not define", 5},

		"offsets out of order": {mapped().with("t/0.def", e.definitionFile(e.offset(5, 0), e.offset(5, 1))), corruptFile, "0.def is corrupt", 0},
		"a huge table":         {mapped().with("t/0.def", e.definitionFile(e.record(defMappingTable, u8(mapRegion), 1<<50, u8(0)))), corruptFile, "left out", 0},
		"needless locals cut":  {amid(enter).with("t/0.def", raw{}).with("t/1.def", e.definitionFile()), truncatedFile, "read without it", 5},
		"Score-P locals lost":  {mapped().with("t/0.def", nil).with("t.otf2", e.anchor("Score-P 8")), missingFile, "0.def is missing", 0},
		"sends outside MPI":    {amid(e.at(1001, eventSend, 0, 0, 0, 0)), missingFile, "left out", 0},
	} {
		t.Run(name, func(t *testing.T) {
			_, got := rankZero(t, c.archive)
			if got.Damage == nil || got.Damage.Kind != c.kind || len(got.events) != c.events {
				t.Fatalf("got %d events and %+v, want %d and %s", len(got.events), got.Damage, c.events, c.kind)
			}
			wantMentions(t, got.Damage.Message, c.mention)
		})
	}
}

func TestWithoutAnyLocalsOnlyMPICallsKeepTheirNames(t *testing.T) {
	e := little
	call := func(region int) raw {
		return e.eventFile(e.at(1000, eventProgramBegin, textProgram, 0), e.at(1001, eventEnter, regionMain),
			e.at(1002, eventEnter, region), e.at(1003, eventSend, 1, commSelf, 0, 0))
	}
	sound := func() fileSet { return e.archive(nil).with("t/0.evt", call(regionSend)) }
	const unnamed = "+(unnamed code)@0 +(unnamed code)@1 +MPI_Send@2 *@3"
	for name, c := range map[string]struct {
		archive fileSet
		want    string
	}{
		"no evidence":         {sound(), "+app@0 +main@1 +MPI_Send@2 *@3"},
		"its creator":         {sound().with("t.otf2", e.anchor("Score-P 8")), unnamed},
		"another rank's send": {sound().with("t/2.evt", call(regionMain)), unnamed},
	} {
		tr, got := rankZero(t, c.archive)
		if outline(tr, got.events) != c.want || (got.Damage != nil) != (c.want == unnamed) || (got.events[3].Comm == trace.NoComm) != (c.want == unnamed) {
			t.Errorf("%s: got %s, %+v; want %s", name, outline(tr, got.events), got, c.want)
		}
	}
}

func TestAPipeOrDirectoryInPlaceOfAFileIsDamage(t *testing.T) {
	anchor := little.archive(nil).with("t/0.evt", nil).with("t/1.evt", nil).write(t)
	dir := filepath.Join(filepath.Dir(anchor), "t")
	if err := syscall.Mkfifo(filepath.Join(dir, "0.evt"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Mkdir(filepath.Join(dir, "1.evt"), 0o700); err != nil {
		t.Fatal(err)
	}
	wantMentions(t, allDamage(t, mustOpen(t, anchor)), "0.evt is not a regular file", "1.evt is not a regular file")
}

func TestRefusals(t *testing.T) {
	e := little
	anchorWith := func(offset int, value byte) fileSet {
		anchor := e.anchor("")
		anchor[offset] = value
		return e.archive(nil).with("t.otf2", anchor)
	}
	for mention, archive := range map[string]fileSet{
		"substrate 9":          anchorWith(28, 9),
		"holds no events":      anchorWith(28, substrateNone),
		"without compression":  anchorWith(29, compressionZlib),
		"trace format 3":       anchorWith(8, 3),
		"chunk sizes":          anchorWith(19, 0xFF),
		"t.def is missing":     e.archive(nil).with("t.def", nil),
		"timer resolution":     e.archive([]raw{e.record(defClock, 0, 0, 0)}),
		"no process":           e.archive(nil).with("t.def", e.definitionFile(e.record(defClock, 1, 0, 0))),
		"rank 1 is location 0": e.archive([]raw{e.record(defGroup, 0, -1, u8(6), 2, 0, 0)}),
	} {
		if _, err := Open(archive.write(t)); err == nil {
			t.Errorf("no error about %q", mention)
		} else {
			wantMentions(t, err.Error(), mention)
		}
	}
}

func TestDamagedDefinitionsThatStillServe(t *testing.T) {
	e := little
	for mention, more := range map[string][]raw{
		"t.def is corrupt: the record of type 18": {e.record(defGroup, 9, -1, u8(4), 1<<31)},
		"group 9 has a member":                    {e.record(defGroup, 9, -1, u8(4), 3, 1, 1, 7), e.record(defComm, 9, -1, 9, -1)},
	} {
		tr := mustOpen(t, e.archive(more).write(t))
		if wantMentions(t, allDamage(t, tr), mention); len(tr.Definitions().Groups) != 3 {
			t.Errorf("the groups are %v", tr.Definitions().Groups)
		}
	}
}
