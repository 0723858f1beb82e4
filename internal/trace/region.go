package trace

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"
)

// RegionID names a region. Regions with the same Key have the same id. Ids are
// not negative, and need not be dense.
type RegionID int32

// Region is a function or another named span of code.
type Region struct {
	// Name and File are the recorder's bytes: any text, and not always UTF-8.
	Name string
	// File is empty, and Line 0, if unknown.
	File     string
	Line     int
	Traits   Traits
	Paradigm Paradigm
	// Construct is set where Paradigm is OpenMP, and the analysis of teams explains most of such time. A GPU's query is a RuntimeCall.
	Construct Construct
	// Window is for the scan alone, and is not stored.
	Window WindowCall
	Code
}

// Code is what `longpole record` knows of a region's code. Of other traces, only Paraver's have any: Sampled.
type Code struct {
	// CallSite is set for a call, also of a library's function, whose File and Line are those of the one
	// place where it is made. Without lines, File is like "app+0x1f40".
	CallSite bool `json:"call_site,omitempty"`
	// Library names the one that holds a function, as "libz" or "numpy". It is empty for the program's own code.
	Library string `json:"library,omitempty"`
	// Sampled is set if the region is known only from stacks. Its visits are then no count of calls.
	Sampled bool `json:"sampled,omitempty"`
	// Step is set, by the scan, for the trace's StepRegion. That marks a time, and is no code that a user could change.
	Step bool `json:"step,omitempty"`
	// Lines says where in File a function spends its own time, with that of the libraries which it calls. The hottest comes first, and is Line.
	Lines HotLines `json:"lines,omitempty"`
}

// IsCall tells a recorded call at one site from a library's function that the program calls there.
func (c *Code) IsCall() bool { return c.CallSite && c.Library == "" }

// HotLines is a list of LineShare, written as "20:0.81 23:0.1" so that regions stay comparable.
type HotLines string

// LineShare is a line's share of its function's time.
type LineShare struct {
	Line  int     `json:"line"`
	Share float64 `json:"share"`
}

// With appends a line.
func (h HotLines) With(l LineShare) HotLines {
	return HotLines(strings.TrimSpace(fmt.Sprintf("%s %d:%.3f", h, l.Line, l.Share)))
}

// All leaves out what is no line with a share.
func (h HotLines) All() (lines []LineShare) {
	for field := range strings.FieldsSeq(string(h)) {
		var l LineShare
		if _, err := fmt.Sscanf(field, "%d:%f", &l.Line, &l.Share); err == nil && l.Line > 0 && l.Share > 0 && l.Share <= 1 {
			lines = append(lines, l)
		}
	}
	return lines
}

// RegionKey tells regions apart: by name, and calls also by their site.
type RegionKey struct {
	Name, File string
	Line       int
}

// Compare orders keys by name, and then by site.
func (k RegionKey) Compare(other RegionKey) int {
	return cmp.Or(strings.Compare(k.Name, other.Name), strings.Compare(k.File, other.File), k.Line-other.Line)
}

// Key identifies the region.
func (r *Region) Key() RegionKey {
	if r.CallSite {
		return RegionKey{r.Name, r.File, r.Line}
	}
	return RegionKey{Name: r.Name}
}

// Source is "file:line" with the file's directory left out, or as much of that as is known.
func (r Region) Source() string {
	switch {
	case r.File == "":
		return ""
	case r.Line <= 0:
		return path.Base(r.File)
	}
	return path.Base(r.File) + ":" + strconv.Itoa(r.Line)
}

// Traits classifies a region for the analyses. Jobs store the bits, so a new trait takes the next.
type Traits uint16

// The traits of a region. All the others but Overhead and SetUp imply Communication.
const (
	// Communication marks every call of the message-passing library.
	Communication Traits = 1 << iota
	// Polls marks a call that returns at once whether or not its requests are complete.
	Polls
	// AwaitsReceiver marks a call that counts as waiting while a send that it completes has no receive.
	AwaitsReceiver
	// Synchronous marks a call whose send cannot complete before its receive is posted.
	Synchronous
	// Buffered marks a call whose send never needs its receive.
	Buffered
	// Probes marks a call that blocks until a message is there, and leaves it unreceived.
	Probes
	// Init marks the call that starts the library.
	Init
	// Finalize marks the call that ends it.
	Finalize
	// Overhead marks time that is neither useful nor communication, as the recorder sees it.
	Overhead
	// SetUp marks work before the library starts or after it ends, in a run that reaches that far. No finding is about it.
	SetUp
	// ManagesHandle marks a blocking call in which ranks together make or free a communicator, a window or a file's handle,
	// and MeetsNeighbours a blocking neighbourhood collective. Many recorders write only their regions.
	ManagesHandle
	MeetsNeighbours
	// SharesFile marks a blocking collective call on a file that is open, or either half of a split one.
	SharesFile
	// Repeats marks a call that a program repeats until it finds something, and Peeks such a call that looks for a message.
	Repeats
	Peeks
	// OnWindow marks a call that has a Region.Window.
	OnWindow
)

// Has reports whether any of the given traits is set.
func (t Traits) Has(some Traits) bool { return t&some != 0 }

// Paradigm says what a region belongs to. Jobs store these numbers.
type Paradigm uint8

// The paradigms.
const (
	// Ordinary is the program's own code, and its messages and collectives.
	Ordinary Paradigm = 0
	// OpenMP is the runtime's constructs, and other threading libraries' calls.
	OpenMP Paradigm = 1
	// GPU is calls of an accelerator's runtime.
	GPU Paradigm = 2
	// OneSided is remote memory access and its synchronisation.
	OneSided Paradigm = 3
	// IO is file access, through the message-passing library or not.
	IO Paradigm = 4
	// Flush is the recorder writing its buffer.
	Flush Paradigm = 5
	// Unrecorded is time with the measurement switched off.
	Unrecorded Paradigm = 6
	// Omitted is time whose states, messages or partners were left out of the trace, as by a filter.
	Omitted Paradigm = 7
	// Kernel is work on a GPU, and Copy a transfer by it. A kernel with the trait Communication is a call such as NCCL's.
	Kernel Paradigm = 8
	Copy   Paradigm = 9
	// Paradigms exceeds them all.
	Paradigms = 10
)

var paradigms = [Paradigms]struct {
	name     string
	analysed bool
}{
	Ordinary: {"", true}, OpenMP: {"openmp", false}, GPU: {"gpu", false}, OneSided: {"one-sided", false},
	IO: {"io", false}, Flush: {"buffer-flush", false}, Unrecorded: {"measurement-off", false}, Omitted: {"omitted", false},
	Kernel: {"gpu-kernel", true}, Copy: {"gpu-copy", true},
}

// String is the name used in JSON.
func (p Paradigm) String() string { return paradigms[p].name }

// Analysed reports whether the analyses see all waiting in the paradigm's regions. If not, their time may hide some.
func (p Paradigm) Analysed() bool { return paradigms[p].analysed }
