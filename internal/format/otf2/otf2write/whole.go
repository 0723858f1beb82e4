package otf2write

import (
	"maps"
	"slices"

	"longpole/internal/trace"
)

// Whole is a trace in memory.
type Whole struct {
	Definitions *trace.Definitions
	// Region describes the ids in Events. They need not be dense, and are numbered anew.
	Region func(trace.RegionID) trace.Region
	// Events is indexed by rank and then by thread. Missing threads have no events.
	// Times may be negative.
	Events    [][][]trace.Event
	BigEndian bool
	// RanksPerContainer is as in Options.
	RanksPerContainer int
}

// Load reads all the threads of a trace, for a test to change and write again.
func Load(t trace.Trace) (whole Whole, err error) {
	whole = Whole{Definitions: t.Definitions(), Region: t.Region}
	reader := trace.WithWindows(trace.WithFiles(trace.WithTeams(t.NewReader())))
	defer func() {
		if closing := reader.Close(); err == nil {
			err = closing
		}
	}()
	batch := make([]trace.Event, 1024)
	for rank, process := range whole.Definitions.Processes {
		threads := make([][]trace.Event, process.Threads)
		for i := range threads {
			err = reader.Open(trace.Rank(rank), i)
			for n := 1; n > 0 && err == nil; {
				n, err = reader.Read(batch)
				threads[i] = append(threads[i], batch[:n]...)
			}
			if err != nil {
				return Whole{}, err
			}
		}
		whole.Events = append(whole.Events, threads)
	}
	return whole, nil
}

// Write writes the trace into dir, and returns the path of its anchor file.
// Communicators keep their ids.
func (w Whole) Write(dir string) (string, error) {
	defs := w.Definitions
	var earliest trace.Ticks
	for _, e := range w.all {
		earliest = min(earliest, e.Time)
	}
	a, err := Create(dir, Options{
		Processes: defs.Processes, Nodes: defs.Nodes, TicksPerSecond: defs.TicksPerSecond,
		Start: uint64(-earliest), BigEndian: w.BigEndian, RanksPerContainer: w.RanksPerContainer,
	})
	if err != nil {
		return "", err
	}
	for id, c := range defs.Comms {
		comm := Comm{Name: c.Name}
		switch {
		case c.IsInter():
			both := defs.Groups[c.Both].Members
			comm.Members, comm.Remote = both[:c.FirstSize], both[c.FirstSize:]
		case c.Group == trace.NoGroup:
			comm.Members, comm.Remote = w.sides(trace.CommID(id))
		default:
			comm.Members = defs.Groups[c.Group].Members
		}
		a.AddComm(comm)
	}
	for _, grid := range defs.Grids {
		a.AddGrid(grid)
	}
	regions, teams := map[trace.RegionID]trace.RegionID{}, w.addTeams(a)
	for at, e := range w.all {
		switch e.Kind {
		case trace.Enter, trace.Leave:
			if region := w.Region(e.Region); region.Paradigm == trace.Copy && e.Kind == trace.Enter {
				a.Stream(at.rank, at.thread).BeginCopy(e.Time, region.Name)
				continue
			} else if region.Paradigm == trace.Copy {
				a.Stream(at.rank, at.thread).EndCopy(e.Time)
				continue
			}
			if _, known := regions[e.Region]; !known {
				regions[e.Region] = a.AddRegion(regionOf(w.Region(e.Region)))
			}
			e.Region = regions[e.Region]
		case trace.TeamBegin:
			e.Request = teams[teamKey{at.rank, e.Request}]
		}
		a.Stream(at.rank, at.thread).Write(&e)
	}
	return a.Anchor(), a.Close()
}

type teamKey struct {
	rank trace.Rank
	id   uint64
}

// addTeams defines the teams, and returns their new ids. The event model keeps
// only a team's size, so each is given that many of its rank's first threads.
func (w Whole) addTeams(a *Archive) map[teamKey]uint64 {
	ids := map[teamKey]uint64{}
	for at, e := range w.all {
		if e.Kind != trace.TeamBegin {
			continue
		}
		key := teamKey{at.rank, e.Request}
		if _, known := ids[key]; !known {
			threads := make([]int, e.Tag)
			for i := range threads {
				threads[i] = i
			}
			ids[key] = a.AddTeam(at.rank, threads...)
		}
	}
	return ids
}

type place struct {
	rank   trace.Rank
	thread int
}

func (w Whole) all(yield func(place, trace.Event) bool) {
	for rank, threads := range w.Events {
		for thread, events := range threads {
			for _, e := range events {
				if !yield(place{trace.Rank(rank), thread}, e) {
					return
				}
			}
		}
	}
}

// sides recovers the two groups of an inter-communicator whose definition
// lacks them, from who talks to whom. Both are empty if no rank talks to another.
func (w Whole) sides(comm trace.CommID) (local, remote []trace.Rank) {
	peers := map[trace.Rank][]trace.Rank{}
	for at, e := range w.all {
		switch e.Kind {
		case trace.Send, trace.SendStart, trace.Receive, trace.ReceiveDone, trace.CollectiveEnd, trace.CollectiveDone:
			if peer := trace.Rank(e.Peer); e.Comm == comm && peer != trace.NoRank && peer != at.rank {
				peers[at.rank] = append(peers[at.rank], peer)
				peers[peer] = append(peers[peer], at.rank)
			}
		}
	}
	var sides [2][]trace.Rank
	placed := map[trace.Rank]bool{}
	var put func(trace.Rank, int)
	put = func(rank trace.Rank, side int) {
		if placed[rank] {
			return
		}
		placed[rank] = true
		sides[side] = append(sides[side], rank)
		for _, peer := range peers[rank] {
			put(peer, 1-side)
		}
	}
	for _, rank := range slices.Sorted(maps.Keys(peers)) {
		put(rank, 0)
	}
	return sides[0], sides[1]
}
