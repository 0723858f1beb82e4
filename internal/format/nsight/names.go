package nsight

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"longpole/internal/format/gpu"
	"longpole/internal/table"
	"longpole/internal/trace"
	"longpole/internal/trace/mpi"
)

const (
	stepRegion = "ProfilerStep"
	// maxNameBytes bounds all distinct names together, each with its overhead.
	maxNameBytes, nameOverhead = 256 << 20, 256
	// maxCached bounds the cache of string ids, of which PyTorch may make one for each range.
	maxCached = 1 << 16
)

// A class says what a name is the name of.
type class uint8

const (
	rangeName class = iota
	callName
	kernelName
	copyName
)

// nameID is a position in names.all.
type nameID int64

// A name is a region with what the reader needs to know of it.
type name struct {
	trace.Region
	call gpu.Call
	// submits is set for a call that usually gives a GPU work.
	submits bool
	// action is that of a call of MPI, and collective its operation or that of a kernel of NCCL.
	action     action
	collective trace.Collective
	// id is the region's, once written is set.
	id      trace.RegionID
	written bool
}

func (n *name) isKernelOfNCCL() bool {
	return n.Paradigm == trace.Kernel && n.Traits.Has(trace.Communication)
}

func (n *name) isMPI() bool { return n.Paradigm != trace.Kernel && n.Traits.Has(trace.Communication) }

type classed[T comparable] struct {
	class class
	key   T
}

// names are those that an export's calls, ranges and GPU operations refer to.
type names struct {
	db     *database
	all    []*name
	bytes  int
	byText map[classed[string]]nameID
	byID   map[classed[int64]]nameID
}

func newNames(db *database) *names {
	return &names{db: db, byText: map[classed[string]]nameID{}, byID: map[classed[int64]]nameID{}}
}

// ofID is of for a row of StringIds.
func (n *names) ofID(c class, stringID int64) nameID {
	id, known := n.byID[classed[int64]{c, stringID}]
	if !known {
		if len(n.byID) == maxCached {
			clear(n.byID)
		}
		id = n.of(c, n.db.lookUp(stringID))
		n.byID[classed[int64]{c, stringID}] = id
	}
	return id
}

// of numbers a name, less what tells apart the visits of one region.
func (n *names) of(c class, text string) nameID {
	switch c {
	case rangeName:
		text = cmp.Or(plainRange(text), "unnamed range")
	case callName:
		text = cmp.Or(callVersion.ReplaceAllString(text, ""), "unnamed CUDA call")
	default:
		text = cmp.Or(text, "unnamed kernel")
	}
	id, known := n.byText[classed[string]{c, text}]
	if !known {
		if n.bytes += len(text) + nameOverhead; n.bytes > maxNameBytes {
			table.Check(fmt.Errorf("%s has too many different names, over %d: take counters out of the names of NVTX ranges", n.db.path, len(n.all)))
		}
		id, text = nameID(len(n.all)), strings.Clone(text)
		n.byText[classed[string]{c, text}], n.all = id, append(n.all, n.describe(c, text))
	}
	return id
}

func (n *names) describe(c class, text string) *name {
	switch c {
	case callName:
		submits := strings.Contains(text, "Launch") || strings.Contains(text, "Memcpy")
		return &name{Region: trace.Region{Name: text, Paradigm: trace.GPU}, call: gpu.CallOf(text), submits: submits}
	case kernelName:
		n := &name{Region: gpu.Kernel(text)}
		if n.isKernelOfNCCL() {
			n.collective, _ = gpu.CollectiveOf(text)
		}
		return n
	case copyName:
		return &name{Region: trace.Region{Name: text, Paradigm: trace.Copy}}
	}
	if mpi.IsCall(text) {
		action, collective := actionOf(text)
		return &name{Region: mpi.Region(text), action: action, collective: collective}
	}
	// Regions are told apart by name alone, and a range is often named after the kernel that it launches.
	if _, taken := n.byText[classed[string]{kernelName, text}]; taken {
		text += " (range)"
	}
	described := &name{Region: trace.Region{Name: text}}
	if torchRange.MatchString(text) {
		described.Library = "torch"
	}
	return described
}

// torchRange matches the ranges that PyTorch makes.
var torchRange = regexp.MustCompile(`^((aten|c10d|_c10d_functional|autograd|torch|FSDP)::|nccl:|record_param_comms$|\w+Backward\d+$)`)

// callVersion matches the end of "cudaMemcpy_v3020" and of "cudaStreamGetCaptureInfo_v2_v11030".
var callVersion = regexp.MustCompile(`(_v[0-9]+)+$`)

// plainRange takes off what PyTorch adds to the name of an operator or a step.
func plainRange(text string) string {
	for _, addition := range []string{", seq = ", ", op_id = ", ", sizes = ", ", stashed seq = "} {
		text, _, _ = strings.Cut(text, addition)
	}
	if number, ok := strings.CutPrefix(text, stepRegion+"#"); ok && strings.Trim(number, "0123456789") == "" {
		return stepRegion
	}
	return text
}

// copyKinds is indexed by the column copyKind.
var copyKinds = []struct {
	name      string
	direction gpu.Direction
}{
	1: {"HtoD", gpu.ToDevice}, 2: {"DtoH", gpu.ToHost}, 3: {"HtoA", gpu.ToDevice}, 4: {"AtoH", gpu.ToHost},
	5: {name: "AtoA"}, 6: {name: "AtoD"}, 7: {name: "DtoA"}, 8: {name: "DtoD"}, 9: {name: "HtoH"}, 10: {name: "PtoP"},
}

// memoryKinds is indexed by the columns srcKind and dstKind.
var memoryKinds = []string{"Pageable", "Pinned", "Device", "Array", "Managed", "Device Static", "Managed Static"}

const (
	pageableMemory, pinnedMemory = 0, 1
	// These kinds of copy, and the one between them, are pages of unified memory that the driver moves.
	firstMigration, lastMigration = 11, 13
)

// describeCopy names a copy as the PyTorch profiler does, and says which calls it would block.
func describeCopy(kind, source, destination int64) (text string, effects effect) {
	if kind < 1 || kind >= int64(len(copyKinds)) {
		return "Memcpy", 0
	}
	text = "Memcpy " + copyKinds[kind].name
	if min(source, destination) >= 0 && max(source, destination) < int64(len(memoryKinds)) {
		text += " (" + memoryKinds[source] + " -> " + memoryKinds[destination] + ")"
	}
	direction := copyKinds[kind].direction
	// Memory of another or an unknown kind is taken for the one that does not block.
	pageable := direction == gpu.ToHost && destination == pageableMemory || direction == gpu.ToDevice && source != pinnedMemory
	if gpu.CopyBlocks(gpu.Copies, direction, pageable) {
		effects |= blocksCopy
	}
	if gpu.CopyBlocks(gpu.CopiesAsync, direction, pageable) {
		effects |= blocksAsyncCopy
	}
	return text, effects
}
