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
	// fixedPath is outside the phase, a communication call that is not analysed, or a part of the threading runtime.
	fixedPath pathKind = iota
	workPath
	communicationPath
	// filePath is a call on a file that counts as communication or overhead.
	filePath
)

// laneView is what the parts of a replay need to know of one lane after another.
type laneView struct {
	shard       *analysis.Shard
	globalKinds []pathKind
	rounds      *table.Table[ownRound]

	lane   trace.Lane
	rank   trace.Rank
	isMain bool
	analysis.LaneInfo
	// scope is the job's, cut to the rank's run.
	scope analysis.Scope
	// paths and kinds are indexed by local path.
	paths []analysis.PathID
	kinds []pathKind
}

func newLaneView(s *analysis.Shard) *laneView {
	v := &laneView{shard: s, globalKinds: make([]pathKind, len(s.Tree)), rounds: ownRounds.Table(s.In), rank: trace.NoRank}
	for path, communicates := range analysis.InCommunication(s.Tree) {
		switch {
		case !s.InPhase[path]:
		case !communicates:
			v.globalKinds[path] = workPath
		case s.Tree[path].Paradigm == trace.IO:
			v.globalKinds[path] = filePath
		case s.Tree[path].Paradigm.Analysed():
			v.globalKinds[path] = communicationPath
		}
	}
	return v
}

func (v *laneView) open(lane trace.Lane) *laneView {
	rank := v.shard.Lanes.Rank(lane)
	v.lane, v.isMain, v.LaneInfo = lane, lane == v.shard.Lanes.Main(rank), v.shard.Info(lane)
	if rank != v.rank {
		v.rank, v.paths = rank, v.shard.RankPaths(rank, v.paths)
	}
	v.kinds = v.kinds[:0]
	for _, path := range v.paths {
		kind := v.globalKinds[path]
		// Without teams, a barrier's time is waiting for work that a speed-up shortens too.
		if c := v.shard.Tree[path].Construct; c.IsPOSIX() || v.Teamed != 0 && (c.IsBarrier() || c == trace.LockCall || c == trace.RuntimeCall || c == trace.TaskWait) {
			kind = fixedPath
		}
		v.kinds = append(v.kinds, kind)
	}
	from := max(v.shard.Scope.From, v.Start)
	v.scope = analysis.Scope{From: from, To: max(from, min(v.shard.Scope.To, v.End))}
	return v
}

func (v *laneView) isKernel(path analysis.LocalPath) bool {
	return v.shard.Tree[v.paths[path]].Paradigm == trace.Kernel
}

func (v *laneView) awaitsQueue(path analysis.LocalPath) bool {
	node := &v.shard.Tree[v.paths[path]]
	return node.Paradigm == trace.GPU && node.Operates
}

// alteration is what one scenario does to one lane after another.
type alteration struct {
	changes []Change
	marks   [][]bool
	ideal   bool
	// balancers is indexed like changes, and active lists those that cover the rank.
	balancers []balancer
	active    []*balancer
	// balances counts the Balance changes.
	balances int
	view     *laneView
	// effects are distinct, and effectOf has the place among them of each local path's.
	effects  []effect
	effectOf []int32
}

// effect is what a scenario does to one call path of a rank.
type effect struct {
	keep     float64
	balanced bool
	// cuts has the roles whose dependencies are ignored, and Flies if only their flights are.
	cuts analysis.Role
}

func (e *effect) altersTime() bool { return e.keep != 1 || e.balanced }

func newAlterations(s *analysis.Shard, scenarios []Scenario) []alteration {
	alterations := make([]alteration, len(scenarios))
	var number int64
	for n, scenario := range scenarios {
		l := &alterations[n]
		*l = alteration{changes: scenario.Changes, ideal: scenario.IdealNetwork, balancers: make([]balancer, len(scenario.Changes))}
		for i, change := range l.changes {
			marks := change.marks(len(s.Tree))
			if l.marks = append(l.marks, marks); change.Kind == Balance {
				l.balancers[i] = balancer{number: number, marked: marks, path: analysis.PathID(max(0, slices.Index(marks, true))), all: change.Survey}
				number, l.balances = number+1, l.balances+1
			}
		}
	}
	return alterations
}

// start moves on to a lane, once the survey has run.
func (l *alteration) start(v *laneView) {
	l.choose(v)
	v.rounds.Open(int64(v.rank))
	for _, b := range l.active {
		b.start(v.rounds)
	}
}

// choose finds the changes that cover a rank, and their effects.
func (l *alteration) choose(v *laneView) {
	l.view, l.effects, l.active = v, append(l.effects[:0], effect{keep: 1}), l.active[:0]
	l.effectOf = append(l.effectOf[:0], make([]int32, len(v.paths))...)
	for i := range l.changes {
		change := &l.changes[i]
		// An ideal network leaves no time in communication to scale.
		if !change.covers(v.rank) || l.ideal && change.Kind == Instant {
			continue
		}
		if change.Kind == Balance {
			l.active = append(l.active, &l.balancers[i])
		}
		for local, path := range v.paths {
			if !l.marks[i][path] {
				continue
			}
			kind := v.kinds[local]
			// A communication kernel's transfer gets faster if it is named itself, and not with the code around it.
			if change.Kind == ScaleWork && kind == communicationPath && !l.ideal && v.isKernel(analysis.LocalPath(local)) && !l.marks[i][v.shard.Tree[path].Parent] {
				kind = workPath
			}
			e := *l.effect(analysis.LocalPath(local))
			e.apply(change, kind)
			at := slices.Index(l.effects, e)
			if at < 0 {
				at, l.effects = len(l.effects), append(l.effects, e)
			}
			l.effectOf[local] = int32(at)
		}
	}
}

func (l *alteration) effect(path analysis.LocalPath) *effect { return &l.effects[l.effectOf[path]] }

func (e *effect) apply(change *Change, kind pathKind) {
	switch {
	case change.Kind == Instant && kind == communicationPath:
		e.keep, e.cuts = 0, e.cuts|analysis.Flies
	case change.Kind == ScaleWork && (kind == workPath || kind == filePath):
		e.keep = min(e.keep*min(change.Keep, tooLong), tooLong)
	case change.Kind == Balance && kind == workPath:
		e.balanced = true
	default:
		e.cuts |= cutRoles[change.Kind]
	}
}

var cutRoles = map[Kind]analysis.Role{CutReceives: analysis.Receiving, CutSends: analysis.Sending, CutCollectives: analysis.Gathering, CutSynchronisations: analysis.Synchronising}

// factor scales the time in a call path from an instant on. Ask about ascending instants.
func (l *alteration) factor(path analysis.LocalPath, at trace.Ticks) float64 {
	e := l.effect(path)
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
