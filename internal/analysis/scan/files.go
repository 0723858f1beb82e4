package scan

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// fileUse is a call path's part in I/O.
type fileUse struct {
	// depth counts the calls on files that the path passes through, as when MPI-IO calls write.
	depth                     int
	read, written, operations int64
}

// useFile takes an event that UsesFile. It counts bytes once, where the program asked for them.
func (l *Lane) useFile(e *trace.Event) {
	if l.classic {
		return
	}
	use := &l.Paths.nodes[l.Path].files
	if read, written := e.FileBytes(); read+written > 0 && e.Kind != trace.CollectiveDone && use.depth <= 1 && l.scope.Holds(e.Time) {
		use.read, use.written, use.operations = use.read+read, use.written+written, use.operations+1
		comm := e.Comm
		if e.Kind == trace.FileRead || e.Kind == trace.FileWrite {
			comm = trace.NoComm
		}
		l.sizes.addEither(l.Paths.ID(l.Path), comm, result.Written, result.Read, written, read)
	}
	if e.Kind == trace.FileRead || e.Kind == trace.FileWrite || len(l.calls) == 0 {
		return
	}
	// Either half of a split collective may be the one that blocks, so each is taken for a call without a record.
	if e.Kind == trace.CollectiveEnd || l.calls[len(l.calls)-1].role != trace.SharesFile {
		member := *e
		member.Bytes, member.Received = 0, 0
		l.communicate(&member)
	}
}

func (sc *scanner) chargeFiles(at analysis.CellKey, node *pathNode) {
	use := &node.files
	if use.depth > 0 && !sc.classic {
		sc.AddTicks(at, metric.IOTime, node.time)
	}
	sc.Add(at, metric.IOBytesRead, use.read)
	sc.Add(at, metric.IOBytesWritten, use.written)
	sc.Add(at, metric.IOOperations, use.operations)
	*use = fileUse{depth: use.depth}
}
