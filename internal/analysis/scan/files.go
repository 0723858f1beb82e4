package scan

import (
	"longpole/internal/result"
	"longpole/internal/trace"
)

// useFile takes an event that UsesFile. It counts bytes once, where the program asked for them.
func (l *Lane) useFile(e *trace.Event) {
	if l.classic {
		return
	}
	if read, written := e.FileBytes(); read+written > 0 && e.Kind != trace.CollectiveDone && l.Paths.nodes[l.Path].fileDepth <= 1 && l.scope.Holds(e.Time) {
		use := l.Paths.transfersOf(l.Path)
		use.read, use.written, use.fileOperations = use.read+read, use.written+written, use.fileOperations+1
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
