package otf2

import (
	"fmt"
	"slices"

	"longpole/internal/trace"
)

// layout assigns every location to one stream of one rank.
type layout struct {
	processes []trace.Process
	nodes     []string
	// locations holds each rank's streams in order, those of rank r from first[r] on.
	locations []uint64
	first     []int
}

func (l *layout) streams(r trace.Rank) []uint64 { return l.locations[l.first[r]:l.first[r+1]] }

func newLayout(path string, g *globals, withQueues bool) (layout, error) {
	masters := g.commLocations[paradigmMPI]
	if len(masters) == 0 {
		masters = firstThreads(g)
	}
	switch {
	case len(masters) == 0:
		return layout{}, fmt.Errorf("%s defines no process with a CPU thread, so there is nothing to analyse", path)
	case len(masters) > trace.MaxRanks:
		return layout{}, beyondLimit(path, len(masters), "ranks", trace.MaxRanks)
	}

	groups := make([]uint32, len(masters))
	isMaster := make([]bool, len(g.locations))
	for rank, id := range masters {
		i, ok := g.locations.index(id)
		if !ok || isMaster[i] {
			return layout{}, corrupt(path, "rank %d is location %d, which is not defined or is another rank's", rank, id)
		}
		isMaster[i], groups[rank] = true, g.locations[i].value.group
	}
	l := layout{processes: make([]trace.Process, len(masters))}
	l.placeOnNodes(g, groups)
	l.listStreams(masters, otherStreams(g, groups, isMaster, withQueues))
	for rank := range l.processes {
		if p := &l.processes[rank]; len(p.Queues) > 0 {
			p.Queues = describeQueues(g, l.streams(trace.Rank(rank))[p.FirstQueue():p.Threads])
		}
	}
	return l, nil
}

// firstThreads finds the ranks of a run without MPI: each location group's CPU thread with the lowest id.
func firstThreads(g *globals) []uint64 {
	var byGroup table[uint64]
	for _, l := range slices.Backward(g.locations) {
		if l.value.kind == locationCPUThread {
			byGroup = append(byGroup, row[uint64]{uint64(l.value.group), l.id})
		}
	}
	byGroup.seal()
	masters := make([]uint64, len(byGroup))
	for i, r := range byGroup {
		masters[i] = r.value
	}
	return masters
}

func (l *layout) placeOnNodes(g *globals, groups []uint32) {
	numbers := map[uint32]int{}
	for rank, id := range groups {
		group, ok := g.locationGroups.get(id)
		if !ok {
			group.node = undefined
		}
		number, seen := numbers[group.node]
		if !seen {
			number = len(l.nodes)
			numbers[group.node] = number
			name, ok := g.nodeNames.get(group.node)
			if !ok {
				name = undefined
			}
			l.nodes = append(l.nodes, g.texts.get(name))
		}
		l.processes[rank] = trace.Process{Node: number, Threads: 1}
	}
}

// An otherStream is a location that is not a rank's thread 0.
type otherStream struct {
	location uint64
	rank     int
	role     streamRole
}

// A streamRole says what a location is to its rank. They come in this order.
type streamRole uint8

const (
	asThread streamRole = iota
	asQueue
	asAuxiliary
)

// otherStreams lists them by location id. One that belongs to no rank goes to rank 0, to be counted there.
func otherStreams(g *globals, groups []uint32, isMaster []bool, withQueues bool) []otherStream {
	if len(groups) == len(g.locations) {
		return nil
	}
	rankOf := make(map[uint32]int, len(groups))
	for rank, group := range slices.Backward(groups) {
		rankOf[group] = rank
	}
	delete(rankOf, undefined)
	others := make([]otherStream, 0, len(g.locations)-len(groups))
	for i, l := range g.locations {
		if isMaster[i] {
			continue
		}
		rank, own := rankOf[l.value.group]
		created, role := false, asAuxiliary
		if group, ok := g.locationGroups.get(l.value.group); ok && !own {
			rank, created = rankOf[group.creator]
		}
		if own && l.value.kind == locationCPUThread {
			role = asThread
		} else if (own || created) && withQueues && l.value.kind == locationAccelerator {
			role = asQueue
		}
		others = append(others, otherStream{l.id, rank, role})
	}
	return others
}

func (l *layout) listStreams(masters []uint64, others []otherStream) {
	for _, s := range others {
		switch p := &l.processes[s.rank]; s.role {
		case asThread:
			p.Threads++
		case asQueue:
			p.Threads, p.Queues = p.Threads+1, append(p.Queues, trace.Queue{})
		case asAuxiliary:
			p.Auxiliary++
		}
	}
	l.locations = make([]uint64, len(masters)+len(others))
	l.first = make([]int, len(masters)+1)
	for rank, p := range l.processes {
		l.locations[l.first[rank]] = masters[rank]
		l.first[rank+1] = l.first[rank] + p.Threads + p.Auxiliary
	}
	last := slices.Clone(l.first)
	for role := range asAuxiliary + 1 {
		for _, s := range others {
			if s.role == role {
				last[s.rank]++
				l.locations[last[s.rank]] = s.location
			}
		}
	}
}
