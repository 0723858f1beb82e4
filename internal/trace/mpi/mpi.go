// Package mpi knows what MPI's calls do, for the readers of all formats.
package mpi

import (
	"slices"
	"strings"

	"longpole/internal/trace"
)

const prefix = "mpi_"

var standard = strings.Fields(functions)

// bindingSuffixes end the names of Fortran's specific procedures and of the forms for large counts, outermost first.
var bindingSuffixes = []string{"_large", "_f08ts", "_f08", "_fts", "_f", "_cptr", "_c"}

// plain takes off what language bindings and recorders add to a call's name.
func plain(name string) string {
	if i := strings.IndexAny(name, "( "); i >= 0 {
		name = name[:i]
	}
	name = strings.TrimRight(strings.ToLower(name), "_")
	for _, suffix := range bindingSuffixes {
		name = strings.TrimSuffix(name, suffix)
	}
	return name
}

// IsCall reports whether a name is that of one of the standard's functions. A program's own mpi_exchange is not.
func IsCall(name string) bool {
	if len(name) < len(prefix) || !strings.EqualFold(name[:len(prefix)], prefix) {
		return false
	}
	_, found := slices.BinarySearch(standard, strings.TrimPrefix(plain(name), prefix))
	return found
}

// Region describes the call of a name.
func Region(name string) trace.Region {
	call := plain(name)
	r := trace.Region{Name: name, Traits: trace.Communication | traits[call] | collectiveTraits(call)}
	switch {
	case strings.HasPrefix(call, "mpi_file_"):
		r.Paradigm = trace.IO
	case strings.HasPrefix(call, "mpi_win_"), slices.Contains(oneSidedCalls, call):
		if r.Paradigm, r.Window = trace.OneSided, windowCalls[call]; r.Window != trace.NoWindowCall {
			r.Traits |= trace.OnWindow
		}
	}
	return r
}

var traits = map[string]trace.Traits{
	"mpi_test":        trace.Polls | trace.Repeats,
	"mpi_testany":     trace.Polls | trace.Repeats,
	"mpi_testall":     trace.Polls | trace.Repeats,
	"mpi_testsome":    trace.Polls | trace.Repeats,
	"mpi_win_test":    trace.Polls | trace.Repeats,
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
	"mpi_iprobe":      trace.Repeats | trace.Peeks,
	"mpi_improbe":     trace.Repeats | trace.Peeks,
	"mpi_parrived":    trace.Repeats,

	"mpi_request_get_status":      trace.Repeats,
	"mpi_request_get_status_all":  trace.Repeats,
	"mpi_request_get_status_any":  trace.Repeats,
	"mpi_request_get_status_some": trace.Repeats,
}

var oneSidedCalls = []string{
	"mpi_put", "mpi_get", "mpi_accumulate", "mpi_get_accumulate", "mpi_fetch_and_op", "mpi_compare_and_swap",
	"mpi_rput", "mpi_rget", "mpi_raccumulate", "mpi_rget_accumulate",
}
