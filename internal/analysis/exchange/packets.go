package exchange

import (
	"encoding/binary"
	"errors"
	"time"

	"longpole/internal/table"
)

// A packet is pieces of mail for one member, each after a header of words: its shard, its chain, and its length.
const headerWords = 4

// post sends off the mail for other members, and leaves only this one's shards due. They must be in order.
func (x *Exchange) post() {
	_, members := x.link.Place()
	own, member := x.due[:0], 0
	for _, shard := range x.due {
		if x.First <= shard && shard < x.End {
			own = append(own, shard)
			continue
		}
		b, to := &x.boxes[shard], shard*members/len(x.boxes)
		for _, piece := range b.mail {
			if to != member || len(x.packet)+8*(headerWords+len(piece)) > x.link.MaxPacket() {
				x.sendPacket(member)
			}
			member = to
			x.pack(int64(shard), int64(b.arrival.CPU), b.arrival.Hops, int64(len(piece)))
			x.pack(piece...)
		}
		x.spare, b.mail, b.due = append(x.spare, b.mail...), b.mail[:0], false
	}
	x.due = own
	x.sendPacket(member)
}

func (x *Exchange) pack(words ...int64) {
	packet := x.packet
	for _, word := range words {
		packet = binary.LittleEndian.AppendUint64(packet, uint64(word))
	}
	x.packet = packet
}

func (x *Exchange) sendPacket(member int) {
	if len(x.packet) > 0 {
		table.Check(x.link.Send(member, x.packet))
		x.packet = x.packet[:0]
	}
}

var errMalformed = errors.New("a worker sent malformed mail; run the same longpole everywhere")

func (x *Exchange) unpack(packet []byte) {
	read := func(words []int64) {
		for i := range words {
			words[i] = int64(binary.LittleEndian.Uint64(packet[8*i:]))
		}
		packet = packet[8*len(words):]
	}
	for len(packet) > 0 {
		var header [headerWords]int64
		if len(packet) < 8*headerWords {
			table.Check(errMalformed)
		}
		read(header[:])
		shard, words := int(header[0]), int(header[3])
		if shard < x.First || shard >= x.End || words < 0 || words > len(packet)/8 {
			table.Check(errMalformed)
		}
		read(x.extend(&x.boxes[shard], words))
		x.boxes[shard].arrival.follow(Chain{time.Duration(header[1]), header[2]})
		x.schedule(shard)
	}
}
