package paraver

import (
	"fmt"
	"sort"

	"longpole/internal/format/split"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// A Paraver message names both its ends, whereas the event model matches first in, first out. So the
// messages from one rank to another are dealt to lanes, within each of which the receives are posted in
// the order of the sends. Each lane is a communicator, and matching then finds exactly the file's pairs.
type pairer struct {
	*run
	items *split.Poster[item]
	// lanes holds, by receiver, when the last receive of each lane was posted. That descends.
	lanes map[trace.Rank][]trace.Ticks
	// firstLane is the communicator of lane 0.
	firstLane, mostLanes int
	// allLanes is the most of all pairers.
	allLanes *int
}

// pair turns each message into items at its two ends, and adds the lanes to the definitions.
func (r *run) pair(defs *trace.Definitions) error {
	var lanes int
	err := r.messages.Collect(func(ws *table.Workspace) split.Collector[message] {
		return &pairer{run: r, items: r.items.NewPoster(ws), lanes: map[trace.Rank][]trace.Ticks{}, firstLane: len(defs.Comms), allLanes: &lanes}
	})
	if len(defs.Comms)+lanes > trace.MaxComms {
		return fmt.Errorf("%s has %d messages that all overtake each other, which is beyond the limit", r.job.Path, lanes)
	}
	for range lanes {
		defs.Comms = append(defs.Comms, trace.Comm{Name: "messages", Group: trace.NoGroup})
	}
	return err
}

func (p *pairer) Collect(sender split.Stream, turn int64, messages *table.Sorter[message]) {
	p.items.Turn(pairTurn + turn)
	clear(p.lanes)
	for count, m := int64(0), messages.Peek(); m != nil; count, m = count+1, messages.Peek() {
		// A cut of some tasks keeps their messages to and from the others.
		if from, to := &p.tasks[sender.Rank()], &p.tasks[m.to.Rank()]; m.received <= p.horizon && from.recorded && to.recorded {
			comm, id := p.firstLane+p.lane(m), count*trace.MaxRanks+int64(from.rank)
			p.items.Post(m.from, messageItem(m.sent, sendItem, m, comm, int64(to.rank)))
			p.items.Post(m.to, item{time: m.posted, kind: postItem, more: id})
			p.items.Post(m.to, messageItem(m.received, arrivalItem, m, comm, id))
		}
		messages.Next()
	}
}

func (p *pairer) lane(m *message) int {
	lanes := p.lanes[m.to.Rank()]
	lane := sort.Search(len(lanes), func(i int) bool { return lanes[i] <= m.posted })
	if lane == len(lanes) {
		p.lanes[m.to.Rank()], p.mostLanes = append(lanes, m.posted), max(p.mostLanes, lane+1)
	} else {
		lanes[lane] = m.posted
	}
	return lane
}

func (p *pairer) Finish() {
	p.items.Finish()
	p.mutex.Lock()
	defer p.mutex.Unlock()
	*p.allLanes = max(*p.allLanes, p.mostLanes)
}

// messageItem packs one end of a message. id tells it from the receiver's others, and modulo trace.MaxRanks is the peer.
func messageItem(at trace.Ticks, kind itemKind, m *message, comm int, id int64) item {
	return item{time: at, kind: kind, which: int64(comm)<<32 | int64(uint32(m.tag)), value: m.bytes, more: id}
}

// event unpacks a messageItem.
func (i *item) event(kind trace.Kind) trace.Event {
	return trace.Event{Time: i.time, Kind: kind, Peer: int32(i.more % trace.MaxRanks), Comm: trace.CommID(i.which >> 32), Tag: uint32(i.which), Bytes: i.value}
}
