package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"longpole/internal/format/split"
	"longpole/internal/source/files"
	"longpole/internal/trace"
	"longpole/internal/trace/mpi"
)

// Journals that cannot be converted where they lie are a format like any other, and a job splits them into its scratch.

// Pattern matches the name of a rank's journal.
const Pattern = "[0-9]*-of-*[0-9]"

// maxParts is a bound because each part reads the program's symbols anew.
const maxParts = 64

// Recognises reports whether a file that starts with these bytes is a journal.
func Recognises(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }

// plan is what a part needs to know that only all the journals together can tell.
type plan struct {
	Ranks                     int
	Until                     trace.Ticks
	Hidden, Warnings, Caveats []string
	HotSpots                  []hotSpot
	Journals                  []plannedJournal
}

type plannedJournal struct {
	Rank         trace.Rank
	Host         string
	Ending       Ending
	Shift, Limit int64
	// From and To are the times at which the clock was measured, and Drift what it has lost in between.
	From, To, Drift trace.Ticks
}

// Parts reads a recording through once, and divides its ranks.
func Parts(ctx context.Context, in split.Input) ([]split.Part, error) {
	f, err := rehearse(ctx, inputOf(in))
	if err != nil {
		return nil, err
	}
	// Wrappers are no damage, which a plan's warnings become.
	hidden := f.names.hidden
	f.names.hidden = nil
	f.warnOfLosses()
	whole := plan{
		Ranks: len(f.journals), Until: f.until, Hidden: hidden, Warnings: f.warnings,
		HotSpots: f.names.hotSpots(), Caveats: f.names.caveats(func(string) string { return "" }),
	}
	var parts []split.Part
	for journals := range slices.Chunk(f.journals, (len(f.journals)+maxParts-1)/maxParts) {
		p, path := whole, in.Path
		for _, j := range journals {
			planned := plannedJournal{Rank: j.rank, Host: f.defs.Nodes[f.defs.Processes[j.rank].Node], Shift: j.shift, Limit: j.limit}
			if planned.From, planned.To, planned.Drift = j.drift(); j.ending == Absent {
				planned.Ending = Absent
			} else {
				path = j.path // It goes into the trace's fingerprint.
			}
			p.Journals = append(p.Journals, planned)
		}
		encoded, err := json.Marshal(p)
		if err != nil {
			return nil, err
		}
		parts, whole.Warnings = append(parts, split.Part{Path: path, Plan: encoded}), nil
	}
	return parts, nil
}

func inputOf(in split.Input) input { return input{in.Files, files.Dir(in.Path), in.OpenProgram} }

// Split writes the events of a part's ranks.
func Split(job *split.Job) (*trace.Definitions, error) {
	var p plan
	f, err := inputOf(job.Input).follow()
	if err = errors.Join(err, json.Unmarshal(job.Plan, &p)); err != nil {
		return nil, err
	}
	f.final, f.teams.rehearsed, f.until, f.names.hidden = true, true, p.Until, p.Hidden
	f.defs.Processes, f.defs.Caveats = make([]trace.Process, p.Ranks), p.Caveats
	f.defs.addWorld()
	s := splitter{follower: f, job: job, hotSpots: p.HotSpots}
	err = job.Alone(func(ctx context.Context) error {
		for _, planned := range p.Journals {
			if err := s.splitRank(ctx, planned); err != nil {
				return err
			}
		}
		return nil
	})
	for identity, id := range f.defs.identities {
		if id != trace.NoComm { // Its number depends on which ranks were read.
			f.defs.Comms[id].Name = fmt.Sprintf("communicator %x", identity)
		}
	}
	for _, warning := range p.Warnings {
		f.defs.Damage = append(f.defs.Damage, trace.Damage{Kind: "incomplete-recording", Message: warning})
	}
	return &f.defs.Definitions, err
}

// splitter hands a Follower's events to a job, one rank after another.
type splitter struct {
	follower *Follower
	job      *split.Job
	hotSpots []hotSpot
	// regions has the job's id for each of the follower's.
	regions []trace.RegionID
}

func (s *splitter) splitRank(ctx context.Context, p plannedJournal) error {
	f := s.follower
	j := f.newJournal(p.Rank, len(f.defs.Processes))
	j.ending, j.shift, j.limit = p.Ending, p.Shift, p.Limit
	f.journals, f.defs.Processes[p.Rank] = []*rankJournal{j}, f.defs.process(p.Host)
	// The first reading finds the samples for the earliest gaps.
	if err := f.drain(ctx, func(trace.Rank, int, []trace.Event) {}); err != nil {
		return err
	}
	writers := make([]*split.Writer, len(j.threads))
	for thread := range writers {
		writers[thread] = s.job.NewWriter()
		writers[thread].Start(split.StreamOf(p.Rank, thread))
		defer writers[thread].Finish()
	}
	f.defs.markHotSpots(s.hotSpots)
	for _, region := range f.defs.Regions[len(s.regions):] {
		if site := region; mpi.IsCall(region.Name) { // as the OTF2 reader would have it
			if region = mpi.Region(region.Name); site.CallSite {
				region.CallSite, region.File, region.Line = true, site.File, site.Line
			}
		}
		s.regions = append(s.regions, s.job.Region(region))
	}
	j.rewind()
	return f.drain(ctx, func(_ trace.Rank, thread int, events []trace.Event) {
		s.job.Records += int64(len(events))
		for _, e := range events {
			if p.Drift != 0 {
				e.Time += trace.Ticks(math.RoundToEven(float64(p.Drift) / float64(p.To-p.From) * float64(e.Time-p.From)))
			}
			switch e.Kind {
			case trace.Enter:
				writers[thread].Enter(e.Time, s.regions[e.Region])
			case trace.Leave:
				writers[thread].Leave(e.Time, s.regions[e.Region])
			default:
				writers[thread].Write(&e)
			}
		}
	})
}
