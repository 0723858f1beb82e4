package otf2

import (
	"slices"
	"strings"

	"longpole/internal/trace"
)

// The paradigms that matter here.
const (
	paradigmUnknown      = 0
	paradigmCompiler     = 2
	paradigmOpenMP       = 3
	paradigmMPI          = 4
	paradigmCUDA         = 5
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
	paradigmHIP          = 23
	paradigmKokkos       = 24
	paradigmOpenMPTarget = 25
)

// The region roles that matter here.
const (
	roleWrapper         = 2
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
)

// mpiTraits is keyed by callName.
var mpiTraits = map[string]trace.Traits{
	"mpi_test":        trace.Polls,
	"mpi_testany":     trace.Polls,
	"mpi_testall":     trace.Polls,
	"mpi_testsome":    trace.Polls,
	"mpi_send":        trace.AwaitsReceiver,
	"mpi_ssend":       trace.AwaitsReceiver | trace.Synchronous,
	"mpi_wait":        trace.AwaitsReceiver,
	"mpi_waitany":     trace.AwaitsReceiver,
	"mpi_waitall":     trace.AwaitsReceiver,
	"mpi_waitsome":    trace.AwaitsReceiver,
	"mpi_issend":      trace.Synchronous,
	"mpi_bsend":       trace.Buffered,
	"mpi_ibsend":      trace.Buffered,
	"mpi_probe":       trace.Probes,
	"mpi_mprobe":      trace.Probes,
	"mpi_init":        trace.Init,
	"mpi_init_thread": trace.Init,
	"mpi_finalize":    trace.Finalize,
}

var oneSidedCalls = []string{
	"mpi_put", "mpi_get", "mpi_accumulate", "mpi_get_accumulate", "mpi_fetch_and_op", "mpi_compare_and_swap",
	"mpi_rput", "mpi_rget", "mpi_raccumulate", "mpi_rget_accumulate",
}

// blindPrefixes knows runtimes by their names in lower case, for recorders that
// give no paradigm or role, or a misleading one. The first match holds.
var blindPrefixes = []struct {
	blind    trace.Blind
	prefixes []string
}{
	{trace.Analysed, []string{"!$omp implicit task", "!$omp implicit_task"}},
	{trace.GPU, []string{
		"!$omp target", "!$omp offloading", "cudadevicesynchronize", "cudastreamsynchronize", "cudaeventsynchronize",
		"cudamemcpy", "cuctxsynchronize", "custreamsynchronize", "cumemcpy",
	}},
	{trace.OpenMP, []string{
		"!$omp parallel", "!$omp idle", "!$omp barrier", "!$omp implicit barrier", "!$omp ibarrier", "!$omp taskwait",
		"openmp barrier", "openmp implicit barrier", "omp_set_lock", "omp_set_nest_lock", "pthread_",
	}},
	{trace.OneSided, []string{"shmem_"}},
}

// classify describes a region but for its source.
func classify(name string, paradigm, role uint8) trace.Region {
	r := trace.Region{Name: name}
	// No name that is looked for is this long, and C++ names can be far longer.
	lower := strings.ToLower(name[:min(len(name), 64)])
	switch {
	case name == flushName:
		r.Blind = trace.Flush
	case name == offName:
		r.Blind = trace.Unrecorded
	case paradigm == paradigmMPI || strings.HasPrefix(lower, "mpi_"):
		call := callName(lower)
		r.Traits, r.Blind = trace.Communication|mpiTraits[call], blindCall(call, role)
	case paradigm != paradigmCompiler: // The program's own functions may have any name.
		if r.Blind = blindRegion(lower, paradigm, role); r.Blind == trace.OpenMP {
			r.Construct = constructOf(lower, role)
		}
	}
	return r
}

// callName drops the arguments and the underscores that language bindings add.
func callName(name string) string {
	if i := strings.IndexAny(name, "( "); i >= 0 {
		name = name[:i]
	}
	return strings.TrimRight(name, "_")
}

func blindCall(call string, role uint8) trace.Blind {
	switch {
	case strings.HasPrefix(call, "mpi_file_"), role == roleFileIO, role == roleFileMetadata:
		return trace.IO
	case strings.HasPrefix(call, "mpi_win_"), role == roleRMA, slices.Contains(oneSidedCalls, call):
		return trace.OneSided
	}
	return trace.Analysed
}

func blindRegion(name string, paradigm, role uint8) trace.Blind {
	if role == roleFileIO || role == roleFileMetadata {
		return trace.IO
	}
	for _, rule := range blindPrefixes {
		if slices.ContainsFunc(rule.prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			return rule.blind
		}
	}
	switch paradigm {
	case paradigmCUDA, paradigmHIP, paradigmOpenCL, paradigmOpenACC, paradigmHMPP, paradigmOpenMPTarget:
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
	return trace.Analysed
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
