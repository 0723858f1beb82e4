package result

import (
	"strconv"

	"longpole/internal/metric"
)

// IsScoped reports whether a job was asked for only a part of its run.
func (s *Summary) IsScoped() bool {
	return s.Request.Phase != "" || s.Request.Window != nil || s.Request.Steps != nil
}

// LeavesOutSends reports whether some of the trace's sends may lie outside the job's scope, or have no receive.
func (s *Summary) LeavesOutSends() bool {
	return s.IsScoped() || s.Totals[metric.UnmatchedSends.Name()] > 0
}

// ReceivedTable is EdgeTable for the messages that were sent in scope and have a receive. Only a job that LeavesOutSends has it.
func ReceivedTable(shard int) string { return "received/" + strconv.Itoa(shard) }

const receivedMark = "received"

// MarkReceived tells a job whose ReceivedTables are empty from one that was stored without them.
func MarkReceived(w PageWriter) error { return w.PutPage(receivedMark, PageKey(0, 0), []byte{1}) }

// HasReceived reports whether a job has that mark.
func HasReceived(r PageReader) (has bool, err error) {
	err = r.Pages(receivedMark, func(_, _ []byte) error {
		has = true
		return nil
	})
	return has, err
}
