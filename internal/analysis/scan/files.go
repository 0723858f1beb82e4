package scan

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// fileUse is a call path's part in I/O.
type fileUse struct {
	// depth counts the calls on files that the path passes through, as when MPI-IO calls write.
	depth                     int
	read, written, operations int64
}

// CountFiles makes the profile have the time and the bytes of I/O.
func (e *Env) CountFiles() {
	e.countsFiles = true
	trace.WithFiles(e.Reader)
}

// transfer counts bytes once, where the program asked for them.
func (l *Lane) transfer(e *trace.Event) {
	use := &l.Paths.nodes[l.Path].files
	if use.depth > 1 || !l.scope.Holds(e.Time) {
		return
	}
	if use.operations += int64(e.Tag); e.Kind == trace.FileRead {
		use.read += e.Bytes
	} else {
		use.written += e.Bytes
	}
}

func (sc *scanner) chargeFiles(at analysis.CellKey, node *pathNode) {
	use := &node.files
	if use.depth > 0 && sc.countsFiles {
		sc.AddTicks(at, metric.IOTime, node.time)
	}
	sc.Add(at, metric.IOBytesRead, use.read)
	sc.Add(at, metric.IOBytesWritten, use.written)
	sc.Add(at, metric.IOOperations, use.operations)
	*use = fileUse{depth: use.depth}
}
