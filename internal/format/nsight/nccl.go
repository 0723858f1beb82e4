package nsight

import (
	"cmp"
	"slices"
	"strings"

	"longpole/internal/format/gpu"
	"longpole/internal/trace"
)

const (
	ncclComm = "NCCL"
	// keptMeetings is how many kernels of each process show whether all are of one group.
	keptMeetings = 128
)

func (f *facts) noteMeeting(start, end int64) {
	if f.Meetings = append(f.Meetings, [2]int64{start, end}); len(f.Meetings) == 2*keptMeetings {
		f.trimMeetings()
	}
}

func (f *facts) trimMeetings() {
	slices.SortFunc(f.Meetings, func(a, b [2]int64) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1])) })
	f.Meetings = f.Meetings[:min(keptMeetings, len(f.Meetings))]
}

// groupOfNCCL returns the ranks that use NCCL, unless there is an obstacle to taking them for one group.
// Those of one host share a clock, so there each kernel must overlap one of every other rank.
func groupOfNCCL(members []member, stocks []stock, origins []int64) (group []trace.Rank, obstacle string) {
	firstOn, apart := map[string]member{}, false
	for rank, m := range members {
		if !m.UsesNCCL {
			continue
		} else if m.SeveralNCCL {
			return nil, "That takes a process for each GPU."
		}
		group = append(group, trace.Rank(rank))
		m.trimMeetings()
		host := stocks[m.file].Host
		if first, known := firstOn[host]; !known {
			firstOn[host] = m
		} else if first.file == m.file || host != "" {
			// Each file has its own reading of the time at which it starts.
			shift, slack := origins[m.file]-origins[first.file], int64(1e6)
			if first.file == m.file {
				slack = 20e3
			}
			apart = apart || misses(first.Meetings, m.Meetings, shift, slack) || misses(m.Meetings, first.Meetings, -shift, slack)
		}
	}
	switch {
	case len(group) == 1:
		return nil, "That takes the exports of all ranks."
	case len(group) > 2 && apart:
		return nil, "The ranks form several groups, which the export does not name. PyTorch's own profiler does."
	}
	return group, ""
}

// misses reports whether some kernels, moved by shift, overlap none of others that were being recorded. A few may have lost their partner's record.
func misses(some, others [][2]int64, shift, slack int64) bool {
	var compared, missed int
	for _, kernel := range some {
		start, end := kernel[0]+shift-slack, kernel[1]+shift+slack
		if len(others) == 0 || start < others[0][0] || end > others[len(others)-1][1] {
			continue
		}
		if compared++; !slices.ContainsFunc(others, func(other [2]int64) bool { return other[0] <= end && start <= other[1] }) {
			missed++
		}
	}
	return 50*missed > compared
}

// An exchange is one of NCCL's kernels. The export names neither its group nor its peers.
type exchange struct {
	process int64
	// collective is a trace.Collective, or none for sends and receives.
	collective int64
	launched   int64
	// number counts the process's collectives.
	number int64
}

func (t *translator) addExchange(p *process, kernel *name, launched bool) int64 {
	e := exchange{process: p.ID, collective: none}
	if kernel.collective != trace.OtherCollective {
		e.collective = int64(kernel.collective)
	}
	if launched {
		e.launched = 1
	}
	*t.exchanges.Add() = e
	return t.exchanges.Len() - 1
}

func (w *threadWriter) followNCCL(name string) {
	switch name {
	case "ncclSend":
		w.sends++
	case "ncclRecv":
		w.receives++
	}
}

// nameExchange takes a kernel's operation from the ranges around its launch, as one kernel may serve several.
func (w *threadWriter) nameExchange(position int64) {
	e, members := w.exchanges.Edit(position), len(w.plan.NCCL)
	sendsAndReceives := e.collective == none
	if sendsAndReceives && w.sends == members && w.receives == members && members > 0 {
		e.collective = int64(trace.AllToAll)
	}
	for i := range w.stack {
		if f := &w.stack[i]; f.kind == inRange && strings.HasPrefix(w.names.all[f.name].Name, "nccl") {
			if collective, ok := gpu.CollectiveOf(w.names.all[f.name].Name); ok {
				e.collective = int64(collective)
			}
		}
	}
	if w.sends, w.receives = 0, 0; sendsAndReceives && e.collective == int64(trace.AllToAll) {
		w.process.allToAlls++
	} else if sendsAndReceives {
		w.process.otherExchanges++
	}
}

// numberExchanges counts each rank's collectives. A kernel that was launched before the recording began is an all-to-all if all its like are.
func (t *translator) numberExchanges() {
	var collectives, messages bool
	var p *process
	var count int64
	for i := range t.exchanges.Len() {
		e := t.exchanges.Edit(i)
		if p == nil || p.ID != e.process {
			p, count = t.processOf[e.process], 0
		}
		if e.collective == none && e.launched == 0 && p.allToAlls > 0 && p.otherExchanges == 0 {
			e.collective = int64(trace.AllToAll)
		}
		if e.collective == none {
			messages = true
		} else {
			e.number, count, collectives = count, count+1, true
		}
	}
	d := t.defs
	switch members := len(t.plan.NCCL); {
	case !collectives && !messages:
		return
	case members < 2:
		d.OmitsMessages = true
		return
	case collectives:
		t.addComm(trace.Comm{Name: ncclComm, Numbered: true}, t.plan.NCCL)
		if members > 2 {
			d.Caveats = append(d.Caveats, "The export does not name NCCL's groups. Each collective is taken to involve all ranks that use NCCL.")
		}
	}
	if messages {
		d.OmitsMessages, d.Caveats = true, append(d.Caveats, "The export does not name the peers of NCCL's sends and receives, so waiting in them counts as transfer.")
	}
}

func (t *translator) writeExchange(e exchange, start, end trace.Ticks) {
	if comm, ok := t.commIDs[ncclComm]; ok && e.collective != none {
		t.out.Write(&trace.Event{Time: start, Kind: trace.CollectiveBegin})
		t.out.WriteOrdered(&trace.Event{
			Time: end, Kind: trace.CollectiveEnd, Collective: trace.Collective(e.collective), Comm: comm, Peer: int32(trace.Unstated), Request: uint64(e.number),
		}, start)
	}
}
