package scan

import (
	"longpole/internal/analysis"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// Sizes is central, by shard, and has each shard's own numbering of call paths.
const Sizes table.Topic[result.Sizes] = "sizes"

// heldSizes bounds memory. Once there are so many rows they are written, and the sums start again.
const heldSizes = 1 << 12

// histograms sums up the sizes of a shard's transfers, over all its ranks.
type histograms struct {
	defs  *trace.Definitions
	shard int64
	index flatmap.Map
	rows  []result.Sizes
	out   *table.Writer[result.Sizes]
}

func newHistograms(s *analysis.Shard) *histograms {
	return &histograms{defs: s.Defs, shard: int64(s.Index), out: Sizes.Writer(s.Out, s.ToCentral())}
}

func (h *histograms) add(path analysis.PathID, transfer result.Transfer, comm trace.CommID, bytes int64) {
	bytes = max(0, bytes)
	key := int64(path)<<40 | int64(comm+1)<<10 | int64(transfer)<<7 | int64(result.SizeClass(bytes))
	i := h.index.Get(key)
	if i < 0 {
		if len(h.rows) == heldSizes {
			h.flush()
		}
		i = int64(len(h.rows))
		h.index.Put(key, i)
		h.rows = append(h.rows, result.Sizes{Shard: h.shard, Path: int64(path), Comm: int64(comm), Transfer: transfer, Least: bytes})
	}
	row := &h.rows[i]
	row.Count, row.Bytes, row.Least, row.Most = row.Count+1, row.Bytes+bytes, min(row.Least, bytes), max(row.Most, bytes)
}

func (h *histograms) flush() {
	h.out.Append(h.rows)
	h.rows = h.rows[:0]
	h.index.Clear()
}

func (h *histograms) addCollective(path analysis.PathID, rank trace.Rank, e *trace.Event) {
	switch {
	case e.Collective == trace.FileAccess: // Its bytes count as those of a file.
	case e.Bytes <= 0 && e.Received <= 0:
		h.add(path, result.Met, e.Comm, 0)
	case h.defs.CountsPartners:
		h.add(path, result.Collective, e.Comm, perPartner(e, h.partners(rank, e.Comm)))
	default:
		h.add(path, result.Collective, e.Comm, max(e.Bytes, e.Received))
	}
}

// addEither takes an event that may move data in both directions.
func (h *histograms) addEither(path analysis.PathID, comm trace.CommID, out, in result.Transfer, outgoing, incoming int64) {
	if outgoing > 0 {
		h.add(path, out, comm, outgoing)
	}
	if incoming > 0 {
		h.add(path, in, comm, incoming)
	}
}

// partners counts the ranks with which one exchanges data in a collective. It is at least 1.
func (h *histograms) partners(rank trace.Rank, id trace.CommID) int64 {
	if id < 0 || int(id) >= len(h.defs.Comms) || h.defs.Comms[id].Everyone() == trace.NoGroup {
		return 1
	}
	comm := &h.defs.Comms[id]
	group := &h.defs.Groups[comm.Everyone()]
	count := len(group.Members)
	if comm.IsInter() {
		if position, _ := group.Position(rank); position < comm.FirstSize {
			count -= comm.FirstSize
		} else {
			count = comm.FirstSize
		}
	}
	return int64(max(1, count))
}

// perPartner undoes a recorder's counting of a collective's bytes once for each partner, so that an allreduce of a double has 8.
func perPartner(e *trace.Event, partners int64) int64 {
	all, own := max(e.Bytes, e.Received), int64(0)
	switch e.Collective {
	case trace.Broadcast, trace.Scatter, trace.ScatterV:
		own = e.Received
	case trace.Reduce, trace.Gather, trace.GatherV:
		own = e.Bytes
	case trace.AllGatherV:
		own = e.Bytes / partners
	case trace.Scan:
		all, partners = e.Bytes+e.Received, partners+1
	case trace.ExScan:
		all, partners = e.Bytes+e.Received, max(1, partners-1)
	default:
	}
	if own > 0 {
		return own
	}
	return (all + partners - 1) / partners
}
