package journal

import (
	"context"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/trace"
)

// converter hands a Follower's events and definitions to an archive, under the same ids.
type converter struct {
	*Follower
	archive                *otf2write.Archive
	regions, comms, probes int
	// started is when the last rank left MPI_Init, and last the time of the last event.
	started, last trace.Ticks
	initialised   []bool
	// teamIDs has the archive's id for each of the Follower's teams that it has been given.
	teamIDs map[uint64]uint64
}

func (c *converter) writeArchive(ctx context.Context, dir string) (err error) {
	// Correcting for drift can move the first events before 0.
	const origin = 1e9
	if c.archive, err = otf2write.Create(dir, otf2write.Options{Processes: c.defs.Processes, Nodes: c.defs.Nodes, Start: origin}); err != nil {
		return err
	}
	c.noteAbout()
	for _, j := range c.journals {
		j.rewind()
	}
	if err := c.drain(ctx, c.write); err != nil {
		return err
	}
	c.define()
	for _, grid := range c.defs.Grids {
		c.archive.AddGrid(grid)
	}
	c.correctDrift()
	c.archive.Note(otf2write.CaveatNote, c.defs.Caveats...)
	c.archive.SetUsage(c.usage())
	return c.archive.Close()
}

func (c *converter) define() {
	for _, r := range c.defs.Regions[c.regions:] {
		region := otf2write.Function(r.Name, r.File, r.Line)
		switch {
		case r.Traits.Has(trace.Communication):
			region = otf2write.Call(r.Name)
		case r.Paradigm == trace.OpenMP:
			region = otf2write.OfThreads(r)
		case r.Paradigm == trace.IO:
			region = otf2write.FileCall(r.Name)
		}
		c.archive.AddRegion(region.Describe(&r))
	}
	for _, comm := range c.defs.comms[c.comms:] {
		c.archive.AddComm(comm.Comm)
	}
	for _, counter := range c.defs.Counters[c.probes:] {
		if counter.Cumulative {
			c.archive.AddCounter(counter.Name)
		} else {
			c.archive.AddProbe(counter.Name)
		}
	}
	c.regions, c.comms, c.probes = len(c.defs.Regions), len(c.defs.comms), len(c.defs.Counters)
}

func (c *converter) write(rank trace.Rank, thread int, events []trace.Event) {
	c.define()
	stream := c.archive.Stream(rank, thread)
	for i := range events {
		switch e := &events[i]; {
		case e.Kind == trace.Sample:
			stream.WriteProbe(e)
		case e.Kind == trace.TeamBegin:
			e.Request = c.team(rank, e.Request)
			stream.Write(e)
		case e.Kind <= trace.Leave && c.defs.Regions[e.Region].Paradigm == trace.Unrecorded:
			stream.Measurement(e.Time, e.Kind == trace.Leave)
		default:
			stream.Write(e)
			if !c.initialised[rank] && e.Kind == trace.Leave && c.defs.Regions[e.Region].Traits.Has(trace.Init) {
				c.initialised[rank], c.started = true, max(c.started, e.Time)
			}
		}
	}
	c.last = max(c.last, events[len(events)-1].Time)
}

// team may take the next id of a communicator, since the rehearsal has found all the real ones.
func (c *converter) team(rank trace.Rank, id uint64) uint64 {
	if _, known := c.teamIDs[id]; !known {
		c.teamIDs[id] = c.archive.AddTeam(rank, c.teams.members[id]...)
	}
	return c.teamIDs[id]
}

// correctDrift adds what the clocks have moved between the two measurements. The first is in the times already.
func (c *converter) correctDrift() {
	for _, j := range c.journals {
		from, to, drift := j.drift()
		for thread := 0; thread < len(j.threads) && from < to; thread++ {
			c.archive.Stream(j.rank, thread).ClockOffset(from, 0)
			c.archive.Stream(j.rank, thread).ClockOffset(to, drift)
		}
	}
}

// drift is what the rank's clock has lost between its two measurements. All are 0 if the run did not get to the second.
func (j *rankJournal) drift() (from, to, drift trace.Ticks) {
	r := j.f.journals[0].readings[j.header.ClockID]
	if len(r) != 2 || j.ticks(r[1].at) <= j.ticks(r[0].at) {
		return 0, 0, 0
	}
	return j.ticks(r[0].at), j.ticks(r[1].at), trace.Ticks(r[1].offset - r[0].offset)
}
