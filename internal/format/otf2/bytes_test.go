package otf2

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"longpole/internal/trace"
)

// These types choose how a field is encoded. An int is a compressed integer.
type (
	u8  uint8
	u64 uint64
	raw []byte
)

// An encoding spells out files byte by byte, including what no writer would write.
type encoding struct{ bigEndian bool }

var little, big = encoding{false}, encoding{true}

func (e encoding) fields(fields ...any) raw {
	var out raw
	fixed := func(v uint64, width int) {
		b := binary.LittleEndian.AppendUint64(nil, v)[:width]
		if e.bigEndian {
			slices.Reverse(b)
		}
		out = append(out, b...)
	}
	for _, field := range fields {
		switch v := field.(type) {
		case u8:
			out = append(out, byte(v))
		case u64:
			fixed(uint64(v), 8)
		case raw:
			out = append(out, v...)
		case string:
			out = append(append(out, v...), 0)
		case int:
			if width := (bits.Len64(uint64(v)) + 7) / 8; v == -1 {
				out = append(out, allOnes)
			} else {
				out = append(out, byte(width))
				fixed(uint64(v), width)
			}
		default:
			panic(fmt.Sprintf("a field of type %T", field))
		}
	}
	return out
}

func (e encoding) record(kind u8, fields ...any) raw {
	payload := e.fields(fields...)
	if len(payload) >= longLength {
		return e.fields(kind, u8(longLength), u64(len(payload)), payload)
	}
	return e.fields(kind, u8(len(payload)), payload)
}

// at is an event with its timestamp.
func (e encoding) at(time u64, kind u8, fields ...any) raw {
	if lacksLength(byte(kind)) {
		return e.fields(u8(recordTimestamp), time, kind, e.fields(fields...))
	}
	return e.fields(u8(recordTimestamp), time, e.record(kind, fields...))
}

func (e encoding) header() raw {
	if e.bigEndian {
		return raw{markChunk, orderBig}
	}
	return raw{markChunk, orderLittle}
}

func (e encoding) chunk(first, last int, records ...raw) raw {
	return e.fields(e.header(), u64(first), u64(last), slices.Concat(records...))
}

var endMark = raw{markFileEnd, 1}

// eventFile takes one event in each argument.
func (e encoding) eventFile(events ...raw) raw {
	return append(e.chunk(1, len(events), events...), endMark...)
}

func (e encoding) definitionFile(records ...raw) raw {
	return append(e.chunk(1, 0, records...), endMark...)
}

func (e encoding) anchor(creator string) raw {
	return e.fields(e.header(), "OTF2", raw{3, 2, 3, 0, 2}, u64(minChunkSize), u64(minChunkSize),
		u8(substratePlain), u8(compressionNone), u64(3), u64(0), "", creator, "")
}

// The ids in baseDefinitions.
const (
	regionMain, regionSend, regionMainAgain                   = 0, 1, 1 << 30
	commWorld, commReversed, commSelf, commInter, commThreads = 0, 1, 2, 3, 4
	textProgram, textSameProgram, textMainProgram             = 4, 5, 6
)

// baseDefinitions has three ranks, on locations 0, 1 and 2, and a run from 1000 on.
func (e encoding) baseDefinitions() []raw {
	records := []raw{e.record(defClock, 1000, 1000, 5000)}
	for id, text := range []string{"main", "MPI_Send", "src/main.c", "MPI", "/bin/app", "./app", "bin/main", "node"} {
		records = append(records, e.record(defString, id, text))
	}
	records = append(records, e.record(defSystemTreeNode, 5, 7, 7, -1))
	for rank := range 3 {
		records = append(records,
			e.record(defLocationGroup, rank, 7, u8(1), 5),
			e.record(defLocation, rank, 7, u8(locationCPUThread), 0, rank))
	}
	group := func(id int, kind, paradigm u8, members ...any) raw {
		return e.record(defGroup, id, -1, u8(0), len(members), e.fields(members...), kind, paradigm, 0)
	}
	return append(records,
		e.record(defRegion, regionMain, 0, -1, u8(0), 2, 12, 20, 0, u8(1), u8(paradigmCompiler), 0),
		e.record(defRegion, regionSend, 1, -1, u8(0), 3, 0, 0, 1, u8(28), u8(paradigmMPI), 0),
		e.record(defRegion, regionMainAgain, 0, -1, u8(1), -1, 0, 0),
		e.record(defCallingContext, 9, regionSend, -1, -1),
		group(0, groupCommLocations, paradigmMPI, 0, 1, 2),
		group(0, groupComm, paradigmMPI, 0, 1, 2), group(1, groupComm, paradigmMPI, 2, 0),
		group(2, groupCommSelf, paradigmMPI), group(3, groupComm, paradigmMPI, 1),
		group(4, groupCommLocations, paradigmOpenMP, 0, 1, 2), group(5, groupComm, paradigmOpenMP, 0, 1),
		e.record(defComm, commWorld, -1, 0, -1), e.record(defComm, commReversed, -1, 1, -1),
		e.record(defComm, commSelf, -1, 2, -1), e.record(defInterComm, commInter, -1, 3, 1, 0, 0),
		e.record(defComm, commThreads, -1, 5, -1))
}

// fileSet is an archive, by the paths of its fileSet.
type fileSet map[string]raw

// archive has the base definitions and more, and these events on rank 0.
func (e encoding) archive(more []raw, events ...raw) fileSet {
	return fileSet{
		"t.otf2":  e.anchor("test"),
		"t.def":   e.definitionFile(append(e.baseDefinitions(), more...)...),
		"t/0.evt": e.eventFile(events...), "t/1.evt": e.eventFile(), "t/2.evt": e.eventFile(),
	}
}

func (f fileSet) with(name string, data raw) fileSet {
	f[name] = data
	return f
}

// write returns the anchor's path. It leaves out files that are nil.
func (f fileSet) write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "t"), 0o755); err != nil {
		t.Fatal(err)
	}
	for name, data := range f {
		if data != nil {
			writeFile(t, filepath.Join(dir, name), data)
		}
	}
	return filepath.Join(dir, "t.otf2")
}

func writeFile(t testing.TB, path string, data []byte) {
	t.Helper()
	_ = os.Remove(path) // Overwriting a file makes some file systems flush it, which is slow.
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
}

func (e encoding) offset(at u64, offset int) raw {
	return e.record(defClockOffset, at, offset, u64(math.Float64bits(0)))
}

// rankZero reads rank 0 in batches of every small size, which must all agree.
func rankZero(t *testing.T, f fileSet) (trace.Trace, contents) {
	t.Helper()
	tr := mustOpen(t, f.write(t))
	r := tr.NewReader()
	whole := readStream(t, tr, r, 0, 0, 512)
	for size := 8; size < 14; size++ {
		if c := readStream(t, tr, r, 0, 0, size); !slices.Equal(c.events, whole.events) || c.Records != whole.Records {
			t.Errorf("batches of %d give %v, not %v", size, c, whole)
		}
	}
	return tr, whole
}

// outline writes events as "+region@time", "-region@time" or "*@time".
func outline(tr trace.Trace, events []trace.Event) string {
	words := make([]string, len(events))
	for i, e := range events {
		what := "*"
		if e.Kind <= trace.Leave {
			what = "+-"[e.Kind:e.Kind+1] + strings.NewReplacer(flushName, "flush", offName, "off").Replace(tr.Region(e.Region).Name)
		}
		words[i] = fmt.Sprintf("%s@%d", what, e.Time)
	}
	return strings.Join(words, " ")
}
