package nsight

import (
	"strings"

	"longpole/internal/format/gpu"
	"longpole/internal/trace"
)

const ncclComm = "NCCL"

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
	if collective, ok := gpu.CollectiveOf(kernel.Name); ok {
		e.collective = int64(collective)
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
		d.OmitsMessages, d.Caveats = true, append(d.Caveats, "Waiting in NCCL's kernels cannot be told from transfer. That takes the exports of all ranks, with one GPU for each process.")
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
