package timeline

import (
	"cmp"
	"maps"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/result"
	"longpole/internal/trace"
)

const (
	// reach is how many of a rank's sends and receives on each side of a window are searched for messages that span it.
	reach = blockRows / 2
	// transfersPerCall times MaxCalls is the most transfers that are given.
	transfersPerCall = 4
)

// route is where messages keep their order.
type route struct {
	from, to trace.Rank
	channel  analysis.Channel
}

type messageID struct {
	route
	number int64
}

func (e *messageEnd) id(rank trace.Rank) messageID {
	if e.Sends == 1 {
		return messageID{route{rank, e.Peer, e.Channel}, e.Number}
	}
	return messageID{route{e.Peer, rank, e.Channel}, e.Number}
}

// pairs holds the messages of which an end has been found.
type pairs map[messageID]*Message

func (p pairs) take(rank trace.Rank, e *messageEnd) {
	id := e.id(rank)
	m := p[id]
	if m == nil {
		m = &Message{From: id.from, To: id.to, Sent: e.Time, Received: e.Time, Bytes: e.Bytes, Tag: uint32(id.channel), NoSend: true, NoReceive: true}
		p[id] = m
	}
	if e.Sends == 1 {
		m.Sent, m.Bytes, m.FromThread, m.NoSend = e.Time, e.Bytes, e.Started.Thread, false
	} else {
		m.Received, m.ToThread, m.NoReceive = e.Time, e.Completed.Thread, false
	}
}

func (r *reading) isRead(rank trace.Rank) bool {
	_, found := slices.BinarySearch(r.Ranks, rank)
	return found
}

func (r *reading) findMessages(d *Detail) {
	a := r.Around
	if a == nil {
		d.Messages, d.AllMessages = r.messages(func(_, peer trace.Rank) bool { return r.isRead(peer) })
		d.Messages = slices.DeleteFunc(d.Messages, func(m Message) bool { return m.Unmatched })
		return
	}
	if a.Passing {
		d.Messages, d.AllMessages = r.messages(func(rank, peer trace.Rank) bool { return min(rank, peer) <= a.Last && max(rank, peer) >= a.First })
	}
	if !d.AllMessages {
		shown := func(rank trace.Rank) bool { return rank >= a.First && rank <= a.Last }
		d.Messages, d.AllMessages = r.messages(func(rank, peer trace.Rank) bool { return shown(rank) || shown(peer) })
	}
	d.Peers = slices.SortedFunc(maps.Keys(r.peers), func(a, b trace.Rank) int { return cmp.Or(cmp.Compare(r.peers[a], r.peers[b]), cmp.Compare(a, b)) })
}

// messages finds those between the wanted ranks. It is false if there are over MaxMessages.
func (r *reading) messages(wanted func(rank, peer trace.Rank) bool) ([]Message, bool) {
	found := pairs{}
	for row, t := range r.tracks {
		for i := range t.ends {
			if !r.touches(&t.ends[i]) {
				continue
			}
			r.eachEnd(t.ends[i:i+1], func(e *messageEnd) {
				if e.Time >= r.From && e.Time < r.To && wanted(r.Ranks[row], e.Peer) {
					found.take(r.Ranks[row], e)
				}
			})
			if len(found) > r.MaxMessages {
				return nil, false
			}
		}
	}
	if r.Around != nil {
		if r.findSpanning(found, wanted); len(found) > r.MaxMessages {
			return nil, false
		}
	}
	missing := map[trace.Rank]int{}
	for _, m := range found {
		if m.NoReceive {
			missing[m.To]++
		} else if m.NoSend {
			missing[m.From]++
		}
	}
	for row, rank := range r.Ranks {
		r.findEnds(row, missing[rank], found)
	}
	var messages []Message
	for _, m := range found {
		m.Unmatched = m.NoReceive && r.isRead(m.To) || m.NoSend && r.isRead(m.From)
		messages = append(messages, *m)
	}
	slices.SortFunc(messages, func(a, b Message) int {
		return cmp.Or(cmp.Compare(a.Sent, b.Sent), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To),
			cmp.Compare(a.Received, b.Received), cmp.Compare(a.Tag, b.Tag), cmp.Compare(a.Bytes, b.Bytes))
	})
	return messages, true
}

func (r *reading) eachEnd(blocks []block, visit func(*messageEnd)) {
	for b := range blocks {
		r.ends = readBlock(r, &blocks[b], r.ends)
		for i := range r.ends {
			visit(&r.ends[i])
		}
	}
}

// findSpanning takes the receives after the window whose sends came before it. On the way it notes the peers that were not read.
func (r *reading) findSpanning(found pairs, wanted func(rank, peer trace.Rank) bool) {
	// Sends are numbered in the order of time, so a count for each route says which those are.
	sent := map[route]int64{}
	r.peers = map[trace.Rank]trace.Ticks{}
	for row, rank := range r.Ranks {
		r.eachEnd(r.near(r.tracks[row].ends), func(e *messageEnd) {
			switch {
			case !wanted(rank, e.Peer):
			case !r.isRead(e.Peer):
				distance := max(0, r.From-e.Time, e.Time-r.To)
				if nearest, known := r.peers[e.Peer]; !known || distance < nearest {
					r.peers[e.Peer] = distance
				}
			case e.Sends == 1 && e.Time < r.From:
				sent[e.id(rank).route] = e.Number + 1
			}
		})
	}
	for row, rank := range r.Ranks {
		r.eachEnd(r.near(r.tracks[row].ends), func(e *messageEnd) {
			if e.Sends == 0 && e.Time >= r.To && e.Number < sent[e.id(rank).route] {
				found.take(rank, e)
			}
		})
	}
}

// near is the blocks of ends that are within reach of the window.
func (r *reading) near(blocks []block) []block {
	first, end := 0, len(blocks)
	for first < end && blocks[first].to < r.From {
		first++
	}
	for end > first && blocks[end-1].from >= r.To {
		end--
	}
	for rows := 0; first > 0 && rows < reach; rows += blocks[first].rows {
		first--
	}
	for rows := 0; end < len(blocks) && rows < reach; end++ {
		rows += blocks[end].rows
	}
	return blocks[first:end]
}

// findEnds looks for a rank's missing ends outside the window, nearest first.
func (r *reading) findEnds(row, missing int, found pairs) {
	if missing == 0 {
		return
	}
	distance := func(b block) trace.Ticks { return max(0, b.from-r.To, r.From-b.to) }
	blocks := slices.SortedFunc(slices.Values(r.tracks[row].ends), func(a, b block) int { return cmp.Compare(distance(a), distance(b)) })
	for b := 0; b < len(blocks) && missing > 0; b++ {
		r.eachEnd(blocks[b:b+1], func(e *messageEnd) {
			if m := found[e.id(r.Ranks[row])]; m != nil && (e.Sends == 1 && m.NoSend || e.Sends == 0 && m.NoReceive) {
				found.take(r.Ranks[row], e)
				missing--
			}
		})
	}
}

// transfers appends those of some calls of one rank.
func (r *reading) transfers(all []Transfer, t *track, calls []Call, tree result.CallTree) []Transfer {
	sites, entered := map[site]bool{}, Window{From: trace.MaxTicks, To: -trace.MaxTicks}
	for _, c := range calls {
		if tree[c.Path].Traits.Has(trace.Communication) {
			sites[site{c.Thread, c.Enter}], entered.From, entered.To = true, min(entered.From, c.Enter), max(entered.To, c.Enter+1)
		}
	}
	add := func(e *messageEnd, in site) {
		if in.Enter >= entered.From && in.Enter < entered.To && sites[in] {
			all = append(all, Transfer{Lane{calls[0].Rank, in.Thread}, in.Enter, e.Peer, e.Sends == 1, e.Time, e.Bytes, uint32(e.Channel)})
		}
	}
	for i := range t.ends {
		if entered.touches(&t.ends[i]) && len(all) <= transfersPerCall*r.MaxCalls {
			r.eachEnd(t.ends[i:i+1], func(e *messageEnd) {
				if add(e, e.Started); e.Completed != e.Started {
					add(e, e.Completed)
				}
			})
		}
	}
	return all
}
