// Package paraver reads the traces of Extrae and other Paraver tools: a .prv file of states, events and
// messages, with names in a .pcf and a .row file beside it. docs/inputs.md says what becomes of each.
package paraver

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"longpole/internal/format/split"
	"longpole/internal/table"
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

// run is what the passes over a file share.
type run struct {
	job *split.Job
	*header
	names *labels
	items *split.Exchange[item]
	// seen, comms and horizon are set once the file has been parsed.
	seen  survey
	comms map[commKey]trace.CommID
	// horizon is the time of the cut in a truncated file.
	horizon trace.Ticks
}

// Split is a split.Format.
func Split(j *split.Job) (*trace.Definitions, error) {
	line, number, err := j.FirstLine()
	if err != nil {
		return nil, err
	}
	r := &run{job: j, items: split.NewExchange[item](j), horizon: trace.MaxTicks}
	if r.header, err = parseHeader(line); err != nil {
		return nil, &split.LineError{Path: j.Path, Line: number, Cause: err}
	}
	if r.names, err = readLabels(j); err != nil {
		return nil, err
	}
	messages := split.NewExchange[message](j)
	if err := r.parse(messages); err != nil {
		return nil, err
	}
	defs, err := r.define()
	if err != nil {
		return nil, err
	}
	if err := r.pair(messages, defs); err != nil {
		return nil, err
	}
	return defs, r.items.Collect(func(*table.Workspace) split.Collector[item] { return newTranslator(r) })
}

func (r *run) define() (*trace.Definitions, error) {
	defs := &trace.Definitions{Format: "Paraver", TicksPerSecond: r.ticksPerSecond, Processes: r.processes, Nodes: r.nodeNames()}
	if sign := r.signOfCut(defs); sign != "" {
		defs.Damage, r.horizon = []trace.Damage{r.job.Truncated(sign)}, r.seen.lastStart
	}
	for app := range r.firstRank[1:] {
		world := make([]trace.Rank, r.firstRank[app+1]-r.firstRank[app])
		for i := range world {
			world[i] = r.firstRank[app] + trace.Rank(i)
		}
		r.seen.comms[commKey{app, wholeApplication}] = world
	}
	if len(r.seen.comms) > trace.MaxComms/2 {
		return nil, fmt.Errorf("%s has more than %d communicators, which is the limit", r.job.Path, trace.MaxComms/2)
	}
	var groups split.Groups
	r.comms = map[commKey]trace.CommID{}
	for _, key := range slices.SortedFunc(maps.Keys(r.seen.comms), func(a, b commKey) int { return cmp.Or(a.app-b.app, cmp.Compare(a.id, b.id)) }) {
		name := fmt.Sprintf("communicator %d", key.id)
		if key.id == wholeApplication {
			name = "MPI_COMM_WORLD"
		}
		r.comms[key] = trace.CommID(len(defs.Comms))
		defs.Comms = append(defs.Comms, trace.Comm{Name: name, Group: groups.Add(r.seen.comms[key])})
	}
	defs.Groups = groups.All
	return defs, nil
}

// signOfCut says what shows that the file is truncated, if anything does.
func (r *run) signOfCut(defs *trace.Definitions) string {
	// A filter may take out the last few records and leave the header as it was.
	nearEnd := r.duration - r.duration/100
	switch {
	case r.seen.lastEnd < nearEnd, r.seen.running > 0 && (r.seen.lastEnd < r.duration || r.seen.lastStart < nearEnd):
		return fmt.Sprintf("its records end at %s of %s", text.Seconds(defs.Seconds(r.seen.lastStart)), text.Seconds(defs.Seconds(r.duration)))
	case r.seen.cutLine:
		return "it ends in the middle of a record"
	case r.job.EndedEarly():
		return "its compressed data ends early"
	}
	return ""
}

func (r *run) nodeNames() []string {
	names := make([]string, r.nodes)
	for i := range names {
		names[i] = fmt.Sprintf("node %d", i+1)
	}
	copy(names, r.names.nodes)
	return names
}
