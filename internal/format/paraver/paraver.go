// Package paraver reads the traces of Extrae and other Paraver tools: a .prv file of states, events and
// messages, with names in a .pcf and a .row file beside it. docs/inputs.md says what becomes of each.
package paraver

import (
	"bytes"
	"fmt"
	"sync"

	"longpole/internal/format/split"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// Extension is that of the trace file.
const Extension = ".prv"

// Companions are the extensions of the files with names.
var Companions = []string{".pcf", ".row"}

const magic = "#Paraver"

// Recognises reports whether a file starts as a Paraver trace does.
func Recognises(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }

// run is what the passes over a file share:
//
//  1. parse posts each thread's items, each task's marks and each sender's messages, and surveys the file.
//  2. preview finds the teams and locks in each task's marks, its visits to collectives, and when it has tracing off.
//  3. align decides which visits belong together, findPauses which times to leave out, and pair how messages match.
//  4. A translator turns each thread's items, with those that the passes have added, into events.
//
// Until the last step, a task goes by its rank in the file.
type run struct {
	job *split.Job
	*header
	names        *labels
	items, marks *split.Exchange[item]
	messages     *split.Exchange[message]
	visits       *split.Exchange[visit]
	edges        *split.Exchange[edge]
	// mutex guards what a pass's goroutines add to the rest.
	mutex sync.Mutex

	seen survey
	// tasks is indexed by the rank in the file, and comms by trace.CommID.
	tasks   []task
	comms   []communicator
	commIDs map[commKey]trace.CommID
	// last is when the records end, and horizon the time of the cut in a truncated file.
	last, horizon                  trace.Ticks
	truncated, sparse, begunInCall bool
	lostVisits                     int
	pauses                         []pause
	retime                         func(trace.Ticks) trace.Ticks
	// counts is set if the counters are translated.
	counts bool
	// callTimes has the time in the regions that may wait for another rank.
	callTimes map[trace.Region]callTime
}

// The items that the passes add follow those of the file, whose turns are its chunks.
const pairTurn, previewTurn, alignTurn = 1 << 30, 1<<30 + 1<<20, 1<<30 + 2<<20

// Split is a split.Format.
func Split(j *split.Job) (*trace.Definitions, error) {
	line, number, err := j.FirstLine()
	if err != nil {
		return nil, err
	}
	r := &run{
		job: j, items: split.NewExchange[item](j), marks: split.NewExchange[item](j), messages: split.NewExchange[message](j),
		visits: split.NewExchange[visit](j), edges: split.NewExchange[edge](j), horizon: trace.MaxTicks, callTimes: map[trace.Region]callTime{},
	}
	if r.header, err = parseHeader(line); err != nil {
		return nil, &split.LineError{Path: j.Path, Line: number, Cause: err}
	}
	if r.names, err = readLabels(j); err != nil {
		return nil, err
	}
	if err := r.parse(); err != nil {
		return nil, err
	}
	defs := &trace.Definitions{Format: "Paraver", TicksPerSecond: r.ticksPerSecond, Nodes: r.nodeNames()}
	for _, pass := range []func(*trace.Definitions) error{r.define, r.defineCounters, r.defineComms, r.preview, r.align, r.findPauses, r.pair, r.translate} {
		if err := pass(defs); err != nil {
			return nil, err
		}
	}
	return defs, nil
}

func (r *run) define(defs *trace.Definitions) error {
	defs.Processes = r.numberRanks()
	r.last, r.sparse = r.findEnds(), r.isSparse()
	defs.OmitsMessages = r.omitsMessages()
	sign := r.signOfTruncation(defs, r.last)
	if r.truncated = sign != ""; r.truncated {
		defs.Damage, r.horizon = []trace.Damage{r.job.Truncated(sign)}, r.seen.lastStart
		if r.last < r.seen.lastStart {
			defs.Damage[0].Message = fmt.Sprintf("%s is a cut that stopped early, as at the cutter's size limit: %s", r.job.Path, sign)
		}
	}
	switch {
	case len(defs.Processes) > 0:
		return nil
	case r.truncated && (r.seen.records == 0 || r.seen.running > 0 || r.seen.cutLine || r.job.EndedEarly()):
		return fmt.Errorf("%s is truncated: %s", r.job.Path, sign)
	}
	return fmt.Errorf("%s has %s, but no state and no MPI call, so it does not show when a task works: filter it again with the states kept, or record with Extrae's MPI library",
		r.job.Path, text.Plural(r.seen.records, "record"))
}

func (r *run) nodeNames() []string {
	names := make([]string, r.nodes)
	for i := range names {
		names[i] = fmt.Sprintf("node %d", i+1)
	}
	copy(names, r.names.nodes)
	return names
}
