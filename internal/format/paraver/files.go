package paraver

import (
	"strings"

	"longpole/internal/trace"
)

// The value of fileCall says which of the C library's calls begins. fileBytes is what that asks to move, and mpiFileBytes what a call of MPI-IO does.
const fileCall, fileBytes, mpiFileBytes = 40000004, 40000011, 50000110

// lastTransfer is pwritev. Up to it, the odd values of fileCall read and the even ones write.
const lastTransfer = 10

// countFileBytes writes what the call or state that has just begun reads or writes.
func (t *translator) countFileBytes(details []item) {
	region := &t.call.region
	if region.Paradigm != trace.IO {
		return
	}
	e, size, moves := trace.Event{Time: t.now, Kind: trace.FileWrite}, int64(fileBytes), false
	if t.call.eventType != 0 {
		if size, moves = mpiFileBytes, !strings.HasSuffix(region.Name, "_end"); strings.Contains(region.Name, "read") {
			e.Kind = trace.FileRead
		}
	}
	for _, it := range details {
		switch {
		case it.kind != detailItem || it.value <= 0:
		case it.which == size:
			e.Bytes = it.value
		case it.which == fileCall && size == fileBytes:
			if moves = it.value <= lastTransfer; it.value%2 == 1 {
				e.Kind = trace.FileRead
			}
		}
	}
	if moves && e.Bytes > 0 && e.Bytes <= maxFileBytes {
		t.out.Write(&e)
	}
}

// maxFileBytes is more than one call has ever moved.
const maxFileBytes = 1 << 48
