package otf2write

import (
	"encoding/json"
	"strings"

	"longpole/internal/trace"
	"longpole/internal/trace/mpi"
)

// Region defines a function or another span of code.
type Region struct {
	Name, File string
	Line       int
	Paradigm   Paradigm
	Role       Role
	// Description is empty, or from Describe.
	Description string
}

// DescriptionPrefix is followed by a Description in JSON.
const DescriptionPrefix = "longpole "

// Description is what OTF2 has no field for. A call's site is in it, as other tools know an MPI call by its file.
type Description struct {
	trace.Code
	File []byte `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

// Describe adds what is known of a region's code.
func (r Region) Describe(known *trace.Region) Region {
	if d := (Description{Code: known.Code}); d.Code != (trace.Code{}) {
		if d.CallSite {
			d.File, d.Line = []byte(known.File), known.Line
		}
		encoded, _ := json.Marshal(d) // It has only texts and numbers.
		r.Description = DescriptionPrefix + string(encoded)
	}
	return r
}

// Paradigm says which library or tool a region belongs to.
type Paradigm uint8

// Some of OTF2's paradigms.
const (
	Compiler          Paradigm = 2
	OpenMP            Paradigm = 3
	MPI               Paradigm = 4
	CUDA              Paradigm = 5
	MeasurementSystem Paradigm = 6
	Pthread           Paradigm = 7
)

// Role says what a region does.
type Role uint8

// Some of OTF2's roles.
const (
	RoleFunction        Role = 1
	RoleWrapper         Role = 2
	RoleBarrier         Role = 15
	RoleOneToAll        Role = 23
	RoleAllToOne        Role = 24
	RoleAllToAll        Role = 25
	RoleOtherCollective Role = 26
	RoleFileIO          Role = 27
	RolePointToPoint    Role = 28
	RoleOneSided        Role = 29
	RoleArtificial      Role = 31
)

// Function is a function of the traced program.
func Function(name, file string, line int) Region {
	return Region{Name: name, File: file, Line: line, Paradigm: Compiler, Role: RoleFunction}
}

// Call is an MPI call, with the role and the file "MPI" by which Scalasca knows it.
func Call(name string) Region {
	return Region{Name: name, File: "MPI", Paradigm: MPI, Role: roleOfCall(name)}
}

func roleOfCall(name string) Role {
	switch name = strings.TrimPrefix(name, "MPI_"); name {
	case "Barrier":
		return RoleBarrier
	case "Bcast", "Scatter", "Scatterv":
		return RoleOneToAll
	case "Reduce", "Gather", "Gatherv":
		return RoleAllToOne
	case "Allreduce", "Allgather", "Allgatherv", "Alltoall", "Alltoallv", "Alltoallw", "Reduce_scatter", "Reduce_scatter_block":
		return RoleAllToAll
	case "Scan", "Exscan":
		return RoleOtherCollective
	}
	if lower := strings.ToLower(name); strings.Contains(lower, "send") || strings.Contains(lower, "recv") {
		return RolePointToPoint
	}
	return RoleFunction
}

// regionOf turns a region of the event model back into a definition. Traits other
// than Communication have no place in the format: a reader finds them by name.
func regionOf(r trace.Region) Region {
	region := Function(r.Name, r.File, r.Line)
	if r.Traits != 0 || mpi.IsCall(r.Name) {
		region = Call(r.Name)
	}
	switch r.Paradigm {
	case trace.OpenMP:
		region = OfThreads(r)
	case trace.GPU:
		region.Paradigm, region.Role = CUDA, RoleWrapper
	case trace.Kernel:
		region = Kernel(r.Name)
	case trace.OneSided:
		region.Role = RoleOneSided
	case trace.IO:
		region.Role = RoleFileIO
	case trace.Flush, trace.Unrecorded:
		region.Paradigm, region.Role = MeasurementSystem, RoleArtificial
	}
	return region.Describe(&r)
}
