package split

import (
	"encoding/binary"

	"longpole/internal/trace"
)

// Groups numbers lists of ranks for trace.Definitions.
type Groups struct {
	All []trace.Group
	ids map[string]trace.GroupID
}

// Add returns the id of a list of distinct ranks, and keeps the slice.
func (g *Groups) Add(members []trace.Rank) trace.GroupID {
	if len(members) < 2 {
		return trace.NoGroup
	}
	return g.add(packMembers(members), members)
}

// add unpacks the members if they are new and not given.
func (g *Groups) add(packed string, members []trace.Rank) trace.GroupID {
	id, known := g.ids[packed]
	if known {
		return id
	}
	if members == nil {
		members = unpackMembers(packed)
	}
	if len(members) < 2 {
		return trace.NoGroup
	}
	if g.ids == nil {
		g.ids = map[string]trace.GroupID{}
	}
	id = trace.GroupID(len(g.All))
	g.ids[packed], g.All = id, append(g.All, trace.NewGroup(members))
	return id
}

// packMembers gives a list as runs of equal strides, so a regular one takes a few bytes however long it is.
func packMembers(members []trace.Rank) string {
	var packed []byte
	var last trace.Rank
	for len(members) > 0 {
		stride, count := members[0]-last, 0
		for ; count < len(members) && members[count]-last == stride; count++ {
			last += stride
		}
		packed, members = binary.AppendVarint(binary.AppendVarint(packed, int64(stride)), int64(count)), members[count:]
	}
	return string(packed)
}

func unpackMembers(packed string) (members []trace.Rank) {
	var last trace.Rank
	for rest := []byte(packed); len(rest) > 0; {
		stride, n := binary.Varint(rest)
		count, m := binary.Varint(rest[max(n, 0):])
		if n <= 0 || m <= 0 {
			break
		}
		for range min(count, trace.MaxRanks) {
			last += trace.Rank(stride)
			members = append(members, last)
		}
		rest = rest[n+m:]
	}
	return members
}
