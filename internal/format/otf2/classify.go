package otf2

import (
	"slices"
	"strings"

	"longpole/internal/trace"
	"longpole/internal/trace/mpi"
)

// The paradigms that matter here.
const (
	paradigmUnknown      = 0
	paradigmUser         = 1
	paradigmCompiler     = 2
	paradigmOpenMP       = 3
	paradigmMPI          = 4
	paradigmCUDA         = 5
	paradigmMeasurement  = 6
	paradigmPthread      = 7
	paradigmHMPP         = 8
	paradigmOmpSs        = 9
	paradigmGASPI        = 11
	paradigmUPC          = 12
	paradigmSHMEM        = 13
	paradigmWinThread    = 14
	paradigmQtThread     = 15
	paradigmACEThread    = 16
	paradigmTBBThread    = 17
	paradigmOpenACC      = 18
	paradigmOpenCL       = 19
	paradigmMTAPI        = 20
	paradigmSampling     = 21
	paradigmHIP          = 23
	paradigmKokkos       = 24
	paradigmOpenMPTarget = 25
)

// The region roles that matter here.
const (
	roleFunction        = 1
	roleWrapper         = 2
	roleCode            = 4
	roleParallel        = 5
	roleCritical        = 12
	roleAtomic          = 14
	roleBarrier         = 15
	roleImplicitBarrier = 16
	roleFlush           = 17
	roleOrdered         = 18
	roleTaskCreate      = 21
	roleTaskWait        = 22
	roleFileIO          = 27
	roleRMA             = 29
	roleDataTransfer    = 30
	roleThreadCreate    = 32
	roleThreadWait      = 33
	roleFileMetadata    = 38
	roleKernel          = 40
)

// paradigmPrefixes knows runtimes by their names in lower case, for recorders that
// give no paradigm or role, or a misleading one. The first match holds.
var paradigmPrefixes = []struct {
	paradigm trace.Paradigm
	prefixes []string
}{
	{trace.Ordinary, []string{"!$omp implicit task", "!$omp implicit_task"}},
	{trace.GPU, []string{
		"!$omp target", "!$omp offloading", "cudadevicesynchronize", "cudastreamsynchronize", "cudaeventsynchronize",
		"cudamemcpy", "cuctxsynchronize", "custreamsynchronize", "cumemcpy",
	}},
	{trace.OpenMP, []string{
		"!$omp parallel", "!$omp idle", "!$omp barrier", "!$omp implicit barrier", "!$omp ibarrier", "!$omp taskwait",
		"openmp barrier", "openmp implicit barrier", "omp_set_lock", "omp_set_nest_lock", "pthread_",
		"openmp parallel", "openmp critical", "openmp ordered", "openmp task wait", "openmp set ", "openmp unset ", "openmp test ",
	}},
	{trace.OneSided, []string{"shmem_"}},
}

// classify describes a region but for its source.
func classify(name string, paradigm, role uint8) trace.Region {
	r := trace.Region{Name: name}
	// No name that is looked for is this long, and C++ names can be far longer.
	lower := strings.ToLower(name[:min(len(name), 64)])
	switch call, isPOSIX := trace.POSIXCall(name); {
	case isPOSIX && paradigm != paradigmCompiler:
		r = call
	case name == flushName:
		r.Paradigm = trace.Flush
	case name == offName:
		r.Paradigm = trace.Unrecorded
	case paradigm == paradigmMPI || paradigm != paradigmMeasurement && mpi.IsCall(name): // The recorder names a region after the program.
		r = mpi.Region(name)
		r.Paradigm = paradigmOfCall(r.Paradigm, role)
	case paradigm != paradigmCompiler || role == roleFileIO: // The program's own functions may have any name.
		if r.Paradigm = paradigmOfRegion(lower, paradigm, role); r.Paradigm == trace.OpenMP {
			r.Construct = constructOf(lower, role)
		}
	}
	return r
}

func paradigmOfCall(byName trace.Paradigm, role uint8) trace.Paradigm {
	switch {
	case byName == trace.IO, role == roleFileIO, role == roleFileMetadata:
		return trace.IO
	case role == roleRMA:
		return trace.OneSided
	}
	return byName
}

func paradigmOfRegion(name string, paradigm, role uint8) trace.Paradigm {
	// A user may give a region of their own any name.
	if _, named := trace.FileCall(name); role == roleFileIO || role == roleFileMetadata || named && paradigm != paradigmUser && paradigm != paradigmMeasurement && paradigm != paradigmSampling {
		return trace.IO
	}
	for _, rule := range paradigmPrefixes {
		if slices.ContainsFunc(rule.prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			return rule.paradigm
		}
	}
	switch paradigm {
	case paradigmCUDA, paradigmHIP:
		if role != roleCode { // That is a range which the user has named.
			return trace.GPU
		}
	case paradigmOpenCL, paradigmOpenACC, paradigmHMPP, paradigmOpenMPTarget:
		return trace.GPU
	case paradigmKokkos:
		if role == roleDataTransfer {
			return trace.GPU
		}
	case paradigmSHMEM, paradigmGASPI, paradigmUPC:
		return trace.OneSided
	case paradigmOpenMP, paradigmPthread, paradigmOmpSs, paradigmMTAPI,
		paradigmWinThread, paradigmQtThread, paradigmACEThread, paradigmTBBThread:
		if threadsMayWait(role) {
			return trace.OpenMP
		}
	}
	return trace.Ordinary
}

// threadsMayWait tells a threading runtime's own constructs from the bodies of
// loops, sections and tasks, which are the program's work.
func threadsMayWait(role uint8) bool {
	switch role {
	case roleWrapper, roleParallel, roleCritical, roleAtomic, roleBarrier, roleImplicitBarrier,
		roleFlush, roleOrdered, roleTaskCreate, roleTaskWait, roleThreadCreate, roleThreadWait:
		return true
	}
	return false
}
