package symbols

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"longpole/internal/testing/testenv"
)

// binutils has its own reader of the tables, and its own program is an ordinary optimised one.
func TestFramesAreAsReadelfHasThem(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("frames are read on x86-64 only")
	}
	program := testenv.Program(t, "readelf")
	listing, err := exec.Command(program, "--debug-dump=frames-interp,no-follow-links", program).Output()
	if err != nil {
		t.Fatal(err)
	}
	opened, err := os.Open(program)
	if err != nil {
		t.Fatal(err)
	}
	defer opened.Close() //nolint:errcheck // It was only read.
	file, err := Read(opened, func(DebugLink) *elf.File { return nil })
	if err != nil {
		t.Fatal(err)
	}
	var columns []string
	var start, end uint64
	rows := 0
	for line := range strings.Lines(string(listing)) {
		switch fields := strings.Fields(line); {
		case len(fields) > 3 && fields[3] == "CIE":
			start = 0
		case len(fields) > 5 && fields[3] == "FDE":
			if _, err := fmt.Sscanf(fields[5], "pc=%x..%x", &start, &end); err != nil {
				t.Fatal(err)
			}
		case len(fields) > 0 && fields[0] == "LOC":
			columns = fields
		case len(fields) == len(columns) && len(fields) > 2 && start > 0:
			address, _ := strconv.ParseUint(fields[0], 16, 64)
			if address == end {
				continue
			}
			if got, want := file.Frame(address), frameOf(columns, fields); got != want && (want.Base != got.Base || want.Base == StackPointer || want.Base == FramePointer) {
				t.Fatalf("%#x has %+v, want %+v", address, got, want)
			}
			if got, found := file.Start(address); !found || got != start {
				t.Fatalf("%#x is in the function at %#x, want %#x", address, got, start)
			}
			rows++
		}
	}
	if _, found := file.Start(file.Main()); rows < 1000 || !found {
		t.Errorf("%d rows were compared, and main is at %#x", rows, file.Main())
	}
}

func frameOf(columns, fields []string) (f Frame) {
	register, offset, _ := strings.Cut(fields[1], "+")
	f.Base = map[string]Base{"rsp": StackPointer, "rbp": FramePointer}[register]
	f.Offset, _ = strconv.ParseInt(offset, 10, 64)
	if at := slices.Index(columns, "rbp"); at >= 0 {
		f.SavedFramePointer, _ = strconv.ParseInt(strings.TrimPrefix(fields[at], "c"), 10, 64)
	}
	if fields[len(fields)-1] == "u" {
		f.Base = Outermost
	}
	return f
}

func FuzzFrameTable(f *testing.F) {
	common := "\x14\x00\x00\x00\x00\x00\x00\x00\x01zR\x00\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01\x00\x00"
	own := "\x14\x00\x00\x00\x1c\x00\x00\x00\x00\x00\x00\x00\x20\x00\x00\x00\x00\x41\x0e\x10\x86\x02\x0a\x0b"
	f.Add([]byte("\x00\x00\x00\x00\x18\x00\x00\x00"), []byte(common+own), uint64(5))
	f.Fuzz(func(t *testing.T, index, frames []byte, address uint64) {
		table := frameTable{order: binary.LittleEndian, index: index, frames: frames}
		e, found := table.find(address)
		if found && address >= e.end {
			t.Errorf("%#x is not in %+v", address, e)
		}
		m := frameMachine{entry: &e, at: e.start, until: address}
		m.run(&reader{order: table.order, data: e.own})
	})
}
