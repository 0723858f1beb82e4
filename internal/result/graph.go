package result

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"strconv"

	"longpole/internal/trace"
)

// The critical path's graph has a node for each site on each rank that the path passes. A site is the call
// path of a communication call, or any call path at which the path enters or leaves a rank outside one.

// Stint describes the two ends of a segment of the critical path.
type Stint struct {
	Rank trace.Rank
	From trace.Ticks
	// Entered and Left are sites.
	Entered, Left int64
	// InScope is 1 if the job's window and phase hold the place where the path entered.
	InScope int64
	Thread  int64
}

// Passage sums up the critical path's time in one call path on the way from one site of a rank to its next.
// Time inside a call has the call's site at both ends. Rows that agree in all but Value add up.
type Passage struct {
	Rank           trace.Rank
	From, To, Path int64
	// Value is in ticks, unless Path is Trips.
	Value int64
}

// Trips is the Path of a Passage that counts how often the critical path went that way.
const Trips = -1

// StintTable names a shard's table of Stint, which is ordered by rank, thread and time.
func StintTable(shard int) string { return "stints/" + strconv.Itoa(shard) }

// PassageTable names a shard's table of Passage, which is ordered by rank.
func PassageTable(shard int) string { return "passages/" + strconv.Itoa(shard) }

// Process says where a rank ran.
type Process struct {
	Rank trace.Rank
	// Node indexes the names that ReadNodes gives.
	Node, Threads int64
}

const (
	// ProcessTable names the table of Process, which is ordered by rank.
	ProcessTable = "processes"
	nodeTable    = "nodes"
)

// WriteSystem stores the run's processes and the names of its machines.
func WriteSystem(w PageWriter, defs *trace.Definitions) error {
	for first := 0; first < len(defs.Nodes); first += rowsPerPage {
		var page bytes.Buffer
		if err := gob.NewEncoder(&page).Encode(defs.Nodes[first:min(len(defs.Nodes), first+rowsPerPage)]); err != nil {
			return err
		}
		if err := w.PutPage(nodeTable, PageKey(int64(first), 0), page.Bytes()); err != nil {
			return err
		}
	}
	rows := NewRowWriter[Process](w, ProcessTable)
	for rank, p := range defs.Processes {
		rows.Add(Process{trace.Rank(rank), int64(p.Node), int64(p.Threads)})
	}
	return rows.Close()
}

// ReadNodes loads the names of the run's machines.
func ReadNodes(r PageReader) ([]string, error) {
	var names []string
	err := r.Pages(nodeTable, func(_, page []byte) error {
		var part []string
		err := gob.NewDecoder(bytes.NewReader(page)).Decode(&part)
		names = append(names, part...)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the names of the machines: %w", err)
	}
	return names, nil
}
