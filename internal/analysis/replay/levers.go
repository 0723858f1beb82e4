package replay

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// pathKind says which changes a call path's time is open to.
type pathKind uint8

const (
	// fixedPath is outside the phase, or a communication call that is not analysed.
	fixedPath pathKind = iota
	workPath
	communicationPath
)

// rankView is what the parts of a replay need to know of one rank after another.
type rankView struct {
	shard       *analysis.Shard
	globalKinds []pathKind
	rounds      *table.Table[ownRound]

	rank trace.Rank
	// scope is the job's, cut to the rank's run.
	scope analysis.Scope
	// paths and kinds are indexed by local path.
	paths []analysis.PathID
	kinds []pathKind
	run   analysis.Run
}

func newRankViews(s *analysis.Shard) *rankView {
	v := &rankView{shard: s, globalKinds: make([]pathKind, len(s.Tree)), rounds: ownRounds.Table(s.In)}
	for path, communicates := range analysis.InCommunication(s.Tree) {
		switch {
		case !s.InPhase[path]:
		case !communicates:
			v.globalKinds[path] = workPath
		case s.Tree[path].Paradigm.Analysed():
			v.globalKinds[path] = communicationPath
		}
	}
	return v
}

func (v *rankView) open(rank trace.Rank) *rankView {
	v.rank, v.paths, v.kinds = rank, v.shard.RankPaths(rank, v.paths), v.kinds[:0]
	for _, path := range v.paths {
		v.kinds = append(v.kinds, v.globalKinds[path])
	}
	analysis.Runs.Each(v.shard.In, int64(rank), func(run *analysis.Run) { v.run = *run })
	v.rounds.Open(int64(rank))
	from := max(v.shard.Scope.From, v.run.Start)
	v.scope = analysis.Scope{From: from, To: max(from, min(v.shard.Scope.To, v.run.End))}
	return v
}

// lever is what one scenario does to one rank after another.
type lever struct {
	changes []Change
	marks   [][]bool
	ideal   bool
	// balancers is indexed like changes, and active lists those that cover the rank.
	balancers []balancer
	active    []*balancer
	// balances counts the Balance changes.
	balances int
	view     *rankView
	// effects is indexed by local path.
	effects []effect
}

// effect is what a scenario does to one call path of a rank.
type effect struct {
	keep     float64
	balanced bool
	// cuts has a bit for each Kind that cuts.
	cuts uint8
}

func (e *effect) altersTime() bool { return e.keep != 1 || e.balanced }

func newLevers(s *analysis.Shard, scenarios []Scenario) []lever {
	levers := make([]lever, len(scenarios))
	var number int64
	for n, scenario := range scenarios {
		l := &levers[n]
		*l = lever{changes: scenario.Changes, ideal: scenario.IdealNetwork, balancers: make([]balancer, len(scenario.Changes))}
		for i, change := range l.changes {
			marks := change.marks(len(s.Tree))
			if l.marks = append(l.marks, marks); change.Kind == Balance {
				l.balancers[i] = balancer{number: number, marked: marks, path: analysis.PathID(max(0, slices.Index(marks, true))), all: change.Survey}
				number, l.balances = number+1, l.balances+1
			}
		}
	}
	return levers
}

// start moves on to a rank, once the survey has run.
func (l *lever) start(v *rankView) {
	l.choose(v)
	for _, b := range l.active {
		b.start(v.rounds)
	}
}

// choose finds the changes that cover a rank, and their effects.
func (l *lever) choose(v *rankView) {
	l.view, l.effects, l.active = v, l.effects[:0], l.active[:0]
	for range v.paths {
		l.effects = append(l.effects, effect{keep: 1})
	}
	for i := range l.changes {
		change := &l.changes[i]
		// An ideal network leaves no time in communication to scale.
		if !change.covers(v.rank) || l.ideal && change.Kind == ScaleCommunication {
			continue
		}
		if change.Kind == Balance {
			l.active = append(l.active, &l.balancers[i])
		}
		for local, path := range v.paths {
			if l.marks[i][path] {
				l.effects[local].apply(change, v.kinds[local])
			}
		}
	}
}

func (e *effect) apply(change *Change, kind pathKind) {
	switch {
	case change.Kind == ScaleWork && kind == workPath, change.Kind == ScaleCommunication && kind == communicationPath:
		e.keep = min(e.keep*min(change.Keep, tooLong), tooLong)
	case change.Kind == Balance && kind == workPath:
		e.balanced = true
	case change.Kind >= CutReceives:
		e.cuts |= 1 << change.Kind
	}
}

// factor scales the time in a call path from an instant on. Ask about ascending instants.
func (l *lever) factor(path analysis.LocalPath, at trace.Ticks) float64 {
	e := &l.effects[path]
	factor := e.keep
	if e.balanced {
		for _, b := range l.active {
			if b.marked[l.view.paths[path]] {
				factor *= b.factor(at)
			}
		}
	}
	return factor
}
