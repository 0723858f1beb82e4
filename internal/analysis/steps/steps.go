// Package steps finds a run's main loop from its repeating communication, and measures each step.
//
// Find looks for the loop on a few ranks, and Agree picks the one that they share. Cut then divides every rank's
// time at the loop's marks, Sum merges the shards' steps, and Wait finds the waiting in each. Only Find and Agree
// infer anything, and not even they if the trace names the region of its steps.
package steps

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// The tables of steps.
const (
	// marks is for everyone, by Marker.Table.
	marks table.Topic[mark] = "step marks"
	// partials is central, by shard: a stream with a row for each step.
	partials table.Topic[partial] = "partial steps"
	// outside is central, by shard: the time in scope before each rank's first step and after its last.
	outside table.Topic[pathTime] = "time outside steps"
	// Bounds is by rank: when each of its steps begins, and then when the last one ends.
	Bounds table.Topic[trace.Ticks] = "step bounds"
	// rows is for everyone: the steps in the job's scope, without their waiting.
	rows table.Topic[result.Step] = "steps"
	// waiting is central, by shard: a stream with a number for each of those.
	waiting table.Topic[trace.Ticks] = "waiting by step"
)

// The topics of the stages.
var (
	FindReads  = table.Topics{analysis.Timelines, analysis.Operations, analysis.LocalPaths, analysis.LaneInfos}
	FindWrites = table.Topics{marks}
	CutReads   = table.Topics{marks, analysis.Timelines, analysis.LocalPaths, analysis.LaneInfos}.With(analysis.DependencyReads...)
	CutWrites  = table.Topics{partials, outside, Bounds}
	SumReads   = table.Topics{partials, outside}
	SumWrites  = table.Topics{rows}
	WaitReads  = table.Topics{rows, analysis.Waits}
	WaitWrites = table.Topics{waiting}
	StoreReads = table.Topics{rows, waiting}
)

// A Marker is a call path, some of whose visits on one rank mark the steps.
type Marker struct {
	Rank trace.Rank
	Path analysis.PathID
	// Steps counts the marks, and Visits all of the rank's visits.
	Steps, Visits int64
	Table         int64
	// Collective is set if the call that showed the loop is one.
	Collective bool
	// Named is set if the marker is the trace's StepRegion. A further mark then ends the last step.
	Named bool
}

// mark is a visit of a marker, counted from 0, and about when it was.
type mark struct {
	Visit int64
	Time  trace.Ticks
}

// Loop is a run's main loop. It has several markers if ranks have different jobs, all with as many steps.
type Loop struct {
	Markers []Marker
	// Spares mark a later place in each step, with a call that more ranks may make alike.
	Spares []Marker
}

// Count is the number of steps.
func (l *Loop) Count() int64 { return l.Markers[0].Steps }

// Witnesses picks the ranks on which to look for the loop. Rank 0 comes last, as it often has other duties.
func Witnesses(infos []analysis.RankInfo) (witnesses []trace.Rank) {
	var recorded []trace.Rank
	for rank := range infos {
		if infos[rank].Recorded {
			recorded = append(recorded, trace.Rank(rank))
		}
	}
	for _, i := range []int{len(recorded) / 2, len(recorded) - 1, 0} {
		if len(recorded) > 0 && !slices.Contains(witnesses, recorded[i]) {
			witnesses = append(witnesses, recorded[i])
		}
	}
	return witnesses
}

// Agree takes the markers that Find gave on all shards. It returns nil unless the witnesses show one loop.
func Agree(witnesses []trace.Rank, found []Marker) *Loop {
	if loop := agreeOnNamed(found); loop != nil {
		return loop
	}
	// Each offer has the witness's own choice first, and then the loops around that.
	var offers [][]Marker
	for _, rank := range witnesses {
		if offer := slices.DeleteFunc(slices.Clone(found), func(m Marker) bool { return m.Rank != rank }); len(offer) > 0 {
			offers = append(offers, offer)
		}
	}
	if len(offers) == 0 || 2*len(offers) < len(witnesses) {
		return nil
	}
	sharing := func(steps int64, depth int) (markers []Marker) {
		for _, offer := range offers {
			if i := slices.IndexFunc(offer, func(m Marker) bool { return m.Steps == steps }); i >= 0 && i < depth {
				markers = append(markers, offer[i])
			}
		}
		return markers
	}
	for _, offer := range offers {
		if 2*len(sharing(offer[0].Steps, 1)) > len(offers) {
			loop := &Loop{Markers: sharing(offer[0].Steps, mostOffers)}
			for _, o := range offers {
				if len(o) > 1 && o[0].Steps == loop.Count() && o[1].Steps == loop.Count() {
					loop.Spares = append(loop.Spares, o[1])
				}
			}
			return loop
		}
	}
	// A run that was cut short has one step more on some ranks.
	const fewestToDiffer = 10
	first := offers[0][0]
	if first.Steps >= fewestToDiffer && !slices.ContainsFunc(offers, func(o []Marker) bool { return abs(o[0].Steps-first.Steps) > 1 }) {
		return &Loop{Markers: []Marker{first}}
	}
	// Coupled solvers take steps of their own between those that they share.
	for _, m := range offers[0] {
		if markers := sharing(m.Steps, mostOffers); len(markers) == len(offers) {
			return &Loop{Markers: markers}
		}
	}
	return nil
}

func abs(n int64) int64 { return max(n, -n) }

// localPaths describes the call paths of one rank. Its slices are indexed by analysis.LocalPath.
type localPaths struct {
	ids    []analysis.PathID
	parent []analysis.LocalPath
	// communicates is set in and under a communication call.
	communicates []bool
	// inJob and local are indexed by analysis.PathID.
	inJob []bool
	local []analysis.LocalPath
}

func newLocalPaths(s *analysis.Shard) *localPaths {
	return &localPaths{inJob: s.Tree.InCommunication(), local: make([]analysis.LocalPath, len(s.Tree))}
}

func (p *localPaths) open(s *analysis.Shard, rank trace.Rank) {
	p.ids, p.parent, p.communicates = s.RankPaths(rank, p.ids), slices.Grow(p.parent[:0], len(s.Paths)), p.communicates[:0]
	for local, id := range p.ids {
		p.local[id] = analysis.LocalPath(local)
		p.parent, p.communicates = append(p.parent, p.local[s.Tree[id].Parent]), append(p.communicates, p.inJob[id])
	}
}

// find reports whether the rank has a call path of the job.
func (p *localPaths) find(id analysis.PathID) (analysis.LocalPath, bool) {
	local := p.local[id]
	return local, int(local) < len(p.ids) && p.ids[local] == id
}

// enters tells a call from a return. A rank numbers a caller before its callees.
func (p *localPaths) enters(from, to analysis.LocalPath) bool {
	return to > from && p.parent[to] == from
}
