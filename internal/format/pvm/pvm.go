// Package pvm reads the SDDF traces that PVM 3.4's console and tracer write. Each task of the
// program is a rank. docs/inputs.md says what becomes of each call.
package pvm

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"

	"longpole/internal/format/split"
	"longpole/internal/table"
	words "longpole/internal/text"
	"longpole/internal/trace"
)

// Extension is the usual one of a trace file.
const Extension = ".sddf"

var start = regexp.MustCompile(`^(SDDFA|#\d+:\s*"|/\*[\s*]*"(Creation Date|Machine)")`)

// Recognises reports whether a file starts as an SDDF trace does.
func Recognises(head []byte) bool { return start.Match(head) }

// run is what the passes over a file share.
type run struct {
	job  *split.Job
	defs *trace.Definitions
	// steps has the records of each task in the file's order, and meetings those of all groups by time.
	steps    *split.Exchange[step]
	meetings *split.Exchange[meeting]
	seen     survey

	// ranks lists the tasks of the program by their start, which for the first is at origin.
	ranks    []*task
	origin   trace.Ticks
	contexts map[int64]trace.CommID
	groups   split.Groups
}

// Split is a split.Format.
func Split(j *split.Job) (*trace.Definitions, error) {
	r := &run{
		job: j, steps: split.NewExchange[step](j), meetings: split.NewExchange[meeting](j),
		defs: &trace.Definitions{Format: "PVM SDDF", TicksPerSecond: 1e6, RankWord: "task", Library: "PVM", ComeAndGo: true},
	}
	if err := r.parse(); err != nil {
		return nil, err
	}
	if err := r.numberTasks(); err != nil {
		return nil, err
	}
	r.describeTasks()
	r.contexts = map[int64]trace.CommID{}
	for _, id := range slices.Sorted(maps.Keys(r.seen.contexts)) {
		r.contexts[id] = r.addComm(fmt.Sprintf("context %d", id), nil)
	}
	if err := r.meetings.Collect(func(ws *table.Workspace) split.Collector[meeting] {
		return &groupMatcher{run: r, notes: r.steps.NewPoster(ws)}
	}); err != nil {
		return nil, err
	}
	if r.defs.Groups = r.groups.All; len(r.defs.Comms) > trace.MaxComms {
		return nil, fmt.Errorf("%s has more than %d contexts, groups and spawned tasks, which is the limit", j.Path, trace.MaxComms)
	}
	if sign := r.signOfCut(); sign != "" {
		r.defs.Damage = []trace.Damage{j.Truncated(sign)}
	}
	return r.defs, r.steps.Collect(func(*table.Workspace) split.Collector[step] { return &translator{run: r, out: j.NewWriter()} })
}

func (r *run) addComm(name string, members []trace.Rank) trace.CommID {
	r.defs.Comms = append(r.defs.Comms, trace.Comm{Name: name, Group: r.groups.Add(members)})
	return trace.CommID(len(r.defs.Comms) - 1)
}

// groupServer is the program that PVM starts for a run's groups.
const groupServer = "pvmgs"

// numberTasks gives a rank to each task that made a call, but for PVM's own.
func (r *run) numberTasks() error {
	for _, t := range r.seen.tasks {
		if t.rank = trace.NoRank; t.firstCall != never && path.Base(t.program) != groupServer {
			t.born = min(t.born, t.firstCall)
			r.ranks = append(r.ranks, t)
		}
	}
	switch {
	case len(r.ranks) == 0:
		return fmt.Errorf("%s has no calls of any task: choose the calls to record, as with \"trace xpvm\" in PVM's console, before the program is spawned", r.job.Path)
	case len(r.ranks) > trace.MaxRanks:
		return fmt.Errorf("%s has %d tasks, and the limit is %d", r.job.Path, len(r.ranks), trace.MaxRanks)
	}
	slices.SortFunc(r.ranks, func(a, b *task) int { return cmp.Or(cmp.Compare(a.born, b.born), cmp.Compare(a.id, b.id)) })
	for rank, t := range r.ranks {
		t.rank = trace.Rank(rank)
	}
	r.origin = r.ranks[0].born
	return nil
}

// localBits are those of a task's id that tell it from others on its host. The host's daemon has none set.
const localBits = 1<<18 - 1

func (r *run) describeTasks() {
	nodes := map[int64]int{}
	for _, t := range r.ranks {
		daemon := t.id &^ localBits
		if _, known := nodes[daemon]; !known {
			nodes[daemon] = len(r.defs.Nodes)
			r.defs.Nodes = append(r.defs.Nodes, cmp.Or(r.seen.hosts[daemon], fmt.Sprintf("t%x", daemon)))
		}
		process := trace.Process{Node: nodes[daemon], Threads: 1}
		if parent := r.seen.tasks[t.parent]; parent != nil && parent.rank != trace.NoRank && parent.rank < t.rank {
			process.Spawned, process.Parent = true, parent.rank
			t.spawn = r.addComm("spawn", []trace.Rank{parent.rank, t.rank})
			if t.listedBy != t.parent {
				parent.unlisted = append(parent.unlisted, t)
			}
		}
		r.defs.Processes, r.defs.RankNames = append(r.defs.Processes, process), append(r.defs.RankNames, fmt.Sprintf("t%x", t.id))
	}
}

// signOfCut says what shows that the file is truncated, if anything does.
func (r *run) signOfCut() string {
	running := 0
	for _, t := range r.ranks {
		if t.ended == never && !t.exits {
			running++
		}
	}
	switch {
	case r.seen.cutRecord:
		return "it ends in the middle of a record"
	case r.job.EndedEarly():
		return "its compressed data ends early"
	case running > 0:
		return "it ends with " + words.Plural(running, "rank") + " still running"
	}
	return ""
}
