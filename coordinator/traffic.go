package coordinator

import (
	"longpole/internal/analysis"
	"longpole/internal/analysis/structure"
	"longpole/internal/result"
)

// writeReceived stores the messages in scope that were received, unless those are all that were sent.
func (r *run) writeReceived(s *analysis.Shard, pages result.PageWriter) error {
	if !r.summary.LeavesOutSends() {
		return nil
	}
	writeRows(s, structure.ReceivedEdges, pages, result.ReceivedTable, func(e *analysis.Edge) result.Edge { return result.Edge(*e) })
	return result.MarkReceived(pages)
}
