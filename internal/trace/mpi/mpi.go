// Package mpi knows what MPI's calls do, for the readers of all formats.
package mpi

import (
	"slices"
	"strings"

	"longpole/internal/trace"
)

// Region describes the call of a name.
func Region(name string) trace.Region {
	call := strings.ToLower(name)
	// Language bindings add arguments and underscores.
	if i := strings.IndexAny(call, "( "); i >= 0 {
		call = call[:i]
	}
	call = strings.TrimRight(call, "_")
	r := trace.Region{Name: name, Traits: trace.Communication | traits[call]}
	switch {
	case strings.HasPrefix(call, "mpi_file_"):
		r.Blind = trace.IO
	case strings.HasPrefix(call, "mpi_win_"), slices.Contains(oneSidedCalls, call):
		r.Blind = trace.OneSided
	}
	return r
}

var traits = map[string]trace.Traits{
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
