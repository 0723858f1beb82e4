package pvm

import (
	"cmp"
	"path"
	"slices"

	"longpole/internal/format/split"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// translator turns a task's records into events, a call at a time: only the exit says what a call did.
type translator struct {
	*run
	out *split.Writer

	task *task
	// entry, list and comm describe the call that is open, if entry.kind says that there is one.
	entry step
	list  []int64
	comm  trace.CommID
	// context is the last that a call of the task has named. pvm_bcast names none.
	context  int64
	unlisted []*task
}

func (t *translator) Finish() { t.out.Finish() }

func (t *translator) Collect(id split.Stream, _ int64, steps *table.Sorter[step]) {
	if t.task = t.seen.tasks[int64(id)]; t.task.rank == trace.NoRank {
		return
	}
	t.out.Start(split.StreamOf(t.task.rank, 0))
	t.entry, t.list, t.context, t.unlisted = step{}, t.list[:0], 0, t.task.unlisted
	program := t.job.Region(trace.Region{Name: t.task.name()})
	t.out.Enter(t.task.born-t.origin, program)
	if process := t.defs.Processes[t.task.rank]; process.Spawned {
		t.writeSpawn(t.task.born-t.origin, t.task)
	}
	var end trace.Ticks
	for batch := steps.Batch(); len(batch) > 0; batch = steps.Batch() {
		for _, s := range batch {
			s.time -= t.origin
			end = max(end, s.time)
			t.take(&s)
		}
	}
	// A call that never returns, as pvm_exit, ends the task's part in the run. What follows is the daemon's delay, or a wait to be killed.
	if t.entry.kind == entryStep {
		t.close(&step{time: t.entry.time})
	} else if t.task.ended != never {
		end = max(end, t.task.ended-t.origin)
	}
	t.spawnUnlisted(never)
	t.out.Leave(end, program)
}

// name is that of the task's program. One that was started from a shell has none.
func (t *task) name() string {
	if t.program == "" || t.program == "-" {
		return "main"
	}
	return path.Base(t.program)
}

func (t *translator) take(s *step) {
	open := t.entry.kind == entryStep
	if open && s.role == other && s.kind <= exitStep && t.entry.role != other && t.entry.role != exits {
		return // A message's handler has made this call, inside one that matters.
	}
	switch s.kind {
	case listStep:
		t.list = append(t.list, s.peer)
	case noteStep:
		t.comm = trace.CommID(s.peer)
	case entryStep:
		if open {
			t.close(&step{time: t.entry.time})
		}
		t.entry, t.comm = *s, trace.NoComm
	default:
		if open && t.entry.region != s.region {
			t.close(&step{time: t.entry.time})
		}
		if t.entry.kind != entryStep {
			t.entry, t.comm = step{time: s.time, role: s.role, region: s.region, context: noContext}, trace.NoComm
		}
		t.close(s)
	}
}

// close writes the open call.
func (t *translator) close(exit *step) {
	entry := &t.entry
	for _, context := range []int64{entry.context, exit.context} {
		if context != noContext && exit.kind == exitStep && (entry.role != receives || context != anyContext) {
			t.context = context
		}
	}
	t.spawnUnlisted(entry.time - 1)
	t.out.Enter(entry.time, trace.RegionID(entry.region))
	if exit.code >= 0 && exit.kind == exitStep {
		t.writeEffects(entry, exit)
	}
	t.spawnUnlisted(exit.time)
	t.out.Leave(exit.time, trace.RegionID(entry.region))
	t.entry, t.list = step{}, t.list[:0]
}

// anyContext is a receive's wildcard.
const anyContext = -1

func (t *translator) writeEffects(entry, exit *step) {
	switch entry.role {
	case sends:
		t.writeMessage(trace.Send, entry, entry.peer)
	case multicasts:
		// PVM sends one copy to each task in the list, and none to the sender.
		slices.Sort(t.list)
		for _, id := range slices.Compact(t.list) {
			if id != t.task.id {
				t.writeMessage(trace.Send, entry, id)
			}
		}
	case receives:
		t.writeMessage(trace.Receive, exit, exit.peer)
	case spawns:
		t.writeSpawns(entry.time, exit.time)
	case barrier, reduces, gathers, scatters:
		t.out.Write(&trace.Event{Time: exit.time, Kind: trace.CollectiveEnd, Collective: collectives[entry.role], Comm: t.comm, Peer: int32(trace.Unstated)})
	default:
	}
}

// writeMessage leaves out a receive that got nothing, and what passes to and from PVM's daemons and its group server.
func (t *translator) writeMessage(kind trace.Kind, s *step, id int64) {
	rank, peer := trace.NoRank, t.seen.tasks[id]
	if id <= 0 || id&localBits == 0 || peer != nil && peer.name() == groupServer {
		return
	}
	if peer != nil {
		rank = peer.rank
	}
	t.out.Write(&trace.Event{Time: s.time, Kind: kind, Peer: int32(rank), Comm: t.contexts[t.context], Tag: uint32(s.tag), Bytes: s.bytes})
}

// writeSpawns keeps the moment of each spawn inside the call, as a child on another host has another clock.
func (t *translator) writeSpawns(from, to trace.Ticks) {
	var children []*task
	for _, id := range t.list {
		if child := t.seen.tasks[id]; child != nil && child.rank != trace.NoRank && child.listedBy == t.task.id && child.parent == t.task.id && t.defs.Processes[child.rank].Spawned {
			children = append(children, child)
		}
	}
	slices.SortFunc(children, func(a, b *task) int { return cmp.Compare(a.rank, b.rank) })
	for _, child := range slices.Compact(children) {
		t.writeSpawn(min(max(child.born-t.origin, from), to), child)
	}
}

// spawnUnlisted writes the spawns up to a time whose calls were not recorded.
func (t *translator) spawnUnlisted(until trace.Ticks) {
	for ; len(t.unlisted) > 0 && t.unlisted[0].born-t.origin <= until; t.unlisted = t.unlisted[1:] {
		t.writeSpawn(t.unlisted[0].born-t.origin, t.unlisted[0])
	}
}

func (t *translator) writeSpawn(at trace.Ticks, child *task) {
	t.out.Write(&trace.Event{Time: at, Kind: trace.CollectiveBegin})
	t.out.Write(&trace.Event{Time: at, Kind: trace.CollectiveEnd, Collective: trace.Spawn, Comm: child.spawn, Peer: int32(t.defs.Processes[child.rank].Parent)})
}
