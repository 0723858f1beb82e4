package scan

import (
	"maps"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// sampleBatches reaches past the set-up of most programs, and costs little beside the scan.
const sampleBatches = 64

// Sample counts the messages at the start of a few ranks, by which the plan chooses among partitions.
func Sample(ws *table.Workspace, tr trace.Trace, ranks []trace.Rank) ([]analysis.Edge, error) {
	reader, batch := tr.NewReader(), make([]trace.Event, batchEvents)
	defer reader.Close() //nolint:errcheck // It was only read.
	var edges []analysis.Edge
	for _, rank := range ranks {
		ws.Poll()
		if err := reader.Open(rank, 0); err != nil {
			return nil, err
		}
		sent := map[trace.Rank]int64{}
		for range sampleBatches {
			n, err := reader.Read(batch)
			if err != nil {
				return nil, err
			}
			for i := range batch[:n] {
				if e := &batch[i]; (e.Kind == trace.Send || e.Kind == trace.SendStart) && e.Peer >= 0 {
					sent[trace.Rank(e.Peer)]++
				}
			}
			if n == 0 {
				break
			}
		}
		for _, peer := range slices.Sorted(maps.Keys(sent)) {
			edges = append(edges, analysis.Edge{From: rank, To: peer, Messages: sent[peer]})
		}
	}
	return edges, nil
}
