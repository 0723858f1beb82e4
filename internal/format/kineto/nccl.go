package kineto

import (
	"cmp"
	"fmt"
	"strings"

	"longpole/internal/format/gpu"
	"longpole/internal/trace"
)

// maxSequence bounds the number of a collective.
const maxSequence = 1 << 36

// describeNCCL takes a kernel of NCCL or a record_param_comms. Before 2024 they say nothing.
func (f *file) describeNCCL(p *process, m *meaning, r *record) detail {
	d := detail{number: r.sequence.number(), peer: trace.Rank(r.peer.number()), group: -1, comm: trace.NoComm}
	p.usesNCCL = p.usesNCCL || m.role == ncclKernel
	if r.collective == nil {
		return d
	}
	name := r.collective.text()
	switch is, ok := gpu.CollectiveOf(name); {
	case ok:
		d.action, d.collective = meets, is
	case name == "wait":
		return detail{action: waits, number: -1, group: -1, peer: trace.NoRank}
	case strings.HasPrefix(name, "send"):
		d.action = sends
	case strings.HasPrefix(name, "recv"):
		d.action = receives
	}
	if d.number < 0 && m.role == describingOperator {
		d.number = r.inputs.item(1).number()
	}
	f.numbered = f.numbered || d.action == meets && d.number >= 0
	d.in, d.out = bytesOf(r.elementsIn.number(), r.elementType), bytesOf(r.elementsOut.number(), r.elementType)
	if described := (describedGroup{r.group.text(), r.members.text(), r.groupSize.number()}); described.name != "" || described.size > 0 {
		d.group, p.namesGroups = f.groups.position(described), true
	}
	return d
}

// completed takes what a detail lacks from another.
func (d detail) completed(from detail) detail {
	if d.action == unknownAction {
		d.action, d.collective = from.action, from.collective
	}
	if d.group < 0 {
		d.group, d.in, d.out, d.peer = from.group, from.in, from.out, from.peer
	}
	if d.number < 0 {
		d.number = from.number
	}
	return d
}

func (m *meaning) asDetail() detail {
	d := detail{number: -1, group: -1, peer: trace.NoRank, collective: m.collective}
	if m.collective != trace.OtherCollective {
		d.action = meets
	}
	return d
}

// followNCCL gives each of NCCL's kernels its communicator, and a collective its number, in the order of their launches.
func (c *converter) followNCCL() {
	n := numbering{converter: c, comms: map[int32]trace.CommID{}, next: map[trace.CommID]int64{}, streams: map[int32]int{}}
	for _, l := range c.threads {
		for i := l.first; i < l.end && l.has[ncclKernel] > 0; i++ {
			if s := c.spans.At(i); c.roleOf(s) == ncclKernel {
				if _, known := n.streams[s.lane]; !known {
					n.streams[s.lane] = len(n.streams) + 1
				}
				*c.ncclSpans.Add() = reference{2*s.id + 1, i}
			}
		}
	}
	nothing := (&meaning{}).asDetail()
	around, launch := nothing, int64(-1)
	c.ncclSpans.Drain(func(r *reference) {
		if r.key/2 != launch {
			around, launch = nothing, r.key/2
		}
		// What encloses a launch comes from the outermost in, and the innermost knows best.
		switch s := *c.spans.At(r.span); c.roleOf(&s) {
		case describingOperator:
			around = c.detailOf(&s).completed(around)
		case ncclRange:
			around = around.completed(c.meanings[s.meaning].asDetail())
		default:
			d := c.detailOf(&s).completed(around).completed(c.meanings[s.meaning].asDetail())
			n.place(&d, s.lane)
			*c.details.Edit(s.detail - 1) = d
		}
	})
	if n.lacksPeers && len(c.defs.Processes) > 1 {
		c.caveat("Some of NCCL's kernels do not name their group or peer, as with batch_isend_irecv, CUDA graphs or launches before the recording. " +
			"Their waiting cannot be told from transfer.")
	}
}

type numbering struct {
	*converter
	// comms is by a position in groups.described, and streams counts the lanes that have NCCL's kernels.
	comms   map[int32]trace.CommID
	streams map[int32]int
	// next is the least number that a communicator has not had.
	next       map[trace.CommID]int64
	lacksPeers bool
}

// place sets a kernel's comm, which stays NoComm if its partners are unknown, and its number.
func (n *numbering) place(d *detail, stream int32) {
	d.comm = n.commOf(d, stream)
	switch {
	case d.comm == trace.NoComm:
	case d.action == sends || d.action == receives:
		if d.peer < 0 || int(d.peer) >= len(n.defs.Processes) {
			d.comm = trace.NoComm
		}
	case d.action != meets, n.numbered && (d.number < n.next[d.comm] || d.number >= maxSequence):
		d.comm = trace.NoComm
	default:
		if d.peer = trace.NoRank; !n.numbered {
			d.number = n.next[d.comm]
		}
		n.next[d.comm] = d.number + 1
	}
	n.lacksPeers = n.lacksPeers || d.comm == trace.NoComm && (d.group < 0 || n.groups.described[d.group].size != 1)
}

func (n *numbering) commOf(d *detail, stream int32) trace.CommID {
	var described describedGroup
	if d.group >= 0 {
		described = n.groups.described[d.group]
	}
	switch {
	case described.name != "":
		if _, known := n.comms[d.group]; !known {
			n.comms[d.group] = n.describedComm(described)
		}
		return n.comms[d.group]
	case d.group < 0 && n.namesGroups, cmp.Or(described.size, int64(len(n.defs.Processes))) != int64(len(n.defs.Processes)):
		return trace.NoComm
	}
	// Each group has a stream of its own. It is taken to hold all ranks, and joining the parts checks that by the times.
	return n.commOfEveryone(trace.Comm{Name: fmt.Sprintf("NCCL stream %d", n.streams[stream]), Numbered: true})
}
