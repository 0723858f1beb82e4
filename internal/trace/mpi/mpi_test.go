package mpi

import (
	"maps"
	"slices"
	"testing"
)

func TestOnlyTheStandardsFunctionsAreCalls(t *testing.T) {
	if !slices.IsSorted(standard) {
		t.Error("the functions are out of order")
	}
	for _, name := range standard {
		if !IsCall("MPI_" + name) {
			t.Errorf("MPI_%s is taken for a binding of another function", name)
		}
	}
	for _, name := range append(slices.Collect(maps.Keys(traits)), oneSidedCalls...) {
		if !IsCall(name) {
			t.Errorf("%s has traits, but is no call", name)
		}
	}
	for _, name := range []string{"", "mpi", "mpi_", "MPI_c", "mpi_heat", "mpi_send_halo", "MPI_Sends", "send", "mpi_initialise(int)"} {
		if IsCall(name) {
			t.Errorf("%q is taken for a call", name)
		}
	}
}

func TestEveryBindingIsTheSameCall(t *testing.T) {
	for _, name := range []string{
		"MPI_SSEND", "mpi_ssend__", "MPI_Ssend()", "MPI_Ssend C", "MPI_Ssend_c", "mpi_ssend_f08_", "MPI_Ssend_c_f08ts", "mpi_ssend_f08ts_large_", "MPI_Ssend_fts",
	} {
		if !IsCall(name) || Region(name).Traits != Region("MPI_Ssend").Traits {
			t.Errorf("%s is not MPI_Ssend", name)
		}
	}
}
