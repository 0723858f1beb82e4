package replay

import (
	"math"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// MaxRounds bounds a survey's size: a region with more visits than this is balanced several visits at a time.
const MaxRounds = 1 << 16

// Survey is how the work of a Balance change is spread. Merging is commutative and associative.
type Survey struct {
	// Division is given, and the rest is found.
	Division
	// Ranks counts the ranks that the change covers, and Runners those that visit its paths.
	Ranks, Runners int64
	// FewestVisits and MostVisits are among the runners.
	FewestVisits, MostVisits int64
	Work                     trace.Ticks
	Rounds                   []Round
}

// Division says how a run is cut into the rounds that are evened out.
type Division struct {
	// Stride is the number of visits in a round.
	Stride int64
	// Unless By is byVisits, a visit is the time between two synchronisations. A collective is one if it has so many Members.
	By      boundary
	Members int64
	// Visits is how many real ones the runners make, if they agree. Chosen is set once By is final.
	Visits int64
	Chosen bool
}

// boundary is where rounds end. Those after the first are tried in this order, until the runners agree on their number.
type boundary uint8

const (
	byVisits boundary = iota
	// byCalls is after each call that can wait for another rank, and byCollectives after those in which all wait for each other.
	byCalls
	byCollectives
	wholeRun
)

// Round is the same visits on all runners.
type Round struct {
	Start, Work trace.Ticks
	// Waited is one rank's waiting for others in a round between synchronisations.
	Waited trace.Ticks
}

// Merge adds the survey of other ranks.
func (s *Survey) Merge(other *Survey) {
	if other.Runners > 0 && (s.Runners == 0 || other.FewestVisits < s.FewestVisits) {
		s.FewestVisits = other.FewestVisits
	}
	s.Ranks, s.Runners, s.Work = s.Ranks+other.Ranks, s.Runners+other.Runners, sum(s.Work, other.Work)
	s.MostVisits = max(s.MostVisits, other.MostVisits)
	for i, round := range other.Rounds {
		if i == len(s.Rounds) {
			s.Rounds = append(s.Rounds, Round{Start: round.Start})
		}
		s.Rounds[i] = Round{Start: min(s.Rounds[i].Start, round.Start), Work: sum(s.Rounds[i].Work, round.Work)}
	}
}

// sum adds work, and stops at the most that ticks can count.
func sum(a, b trace.Ticks) trace.Ticks { return min(a, math.MaxInt64-b) + b }

// Refine changes the division if another survey will be better. Work is evened out between synchronisations if the ranks visit
// it unequally often, or if it communicates and those cut it finer than its visits do. Very many visits are taken several at a time.
func (s *Survey) Refine(communicates bool) (again bool) {
	switch {
	case s.Chosen:
	case s.By == byVisits && s.inStep() && !communicates:
		s.Chosen = true
	case s.By == byVisits:
		if s.By, s.Members = byCalls, max(2, s.sharers()); s.inStep() {
			s.Visits = s.MostVisits
		}
		return true
	case !s.inStep():
		s.By++
		return true
	// Ranks that have none of the work take their share as it comes, for which any visits are better than one round.
	case s.MostVisits < s.Visits || s.MostVisits == 1 && s.sharers() != s.Runners:
		s.By, s.Chosen = byVisits, true
		return true
	default:
		s.Chosen = true
	}
	if again = s.MostVisits > s.Stride*MaxRounds; again {
		s.Stride = 1 + s.MostVisits/MaxRounds
	}
	return again
}

// inStep reports whether the runners agree on the number of visits. Then each round is evened out; otherwise only their totals are.
func (s *Survey) inStep() bool { return s.FewestVisits == s.MostVisits }

// sharers is how many ranks the work is spread over. What most ranks run is evened out among
// those, which leaves a master alone. What only a few run is shared out to all.
func (s *Survey) sharers() int64 {
	if 2*s.Runners > s.Ranks {
		return s.Runners
	}
	return s.Ranks
}

// SurveyShard surveys the scenarios' Balance changes on the shard's ranks, in order, and stores each rank's own rounds.
func SurveyShard(s *analysis.Shard, scenarios []Scenario) []Survey {
	alterations, views, out := newAlterations(s, scenarios), newLaneView(s), ownRounds.Writer(s.Out, s.ToSelf())
	var surveys []Survey
	for i := range alterations {
		surveys = append(surveys, make([]Survey, alterations[i].balances)...)
	}
	meters := make([]meter, len(surveys))
	var active []*meter
	var dependencies *analysis.DependencyReader
	for _, rank := range s.Ranks {
		active = active[:0]
		for thread := range s.Lanes.Threads(rank) {
			// No work is handed to a rank that was not recorded.
			view := views.open(s.Lanes.Main(rank) + trace.Lane(thread))
			if view.Linked == 0 {
				continue
			}
			first := len(active) == 0
			for i := range alterations {
				alterations[i].choose(view)
				for _, b := range alterations[i].active {
					if m := &meters[b.number]; first {
						*m, active = meter{Survey: Survey{Division: b.all.Division, Ranks: 1, Rounds: m.Rounds[:0]}, number: b.number}, append(active, m)
					}
					meters[b.number].startLane(b, view, &alterations[i])
				}
			}
			if first && slices.ContainsFunc(active, func(m *meter) bool { return m.By != byVisits }) {
				if dependencies == nil {
					dependencies = analysis.NewDependencyReader(s)
				}
				cutAtCalls(dependencies, rank, &s.Scope, active)
			}
			analysis.Timelines.EachBlock(s.In, int64(view.lane), func(rows []analysis.PathChange) {
				for _, m := range active {
					m.consume(rows, &view.scope)
				}
			})
		}
		out.Start(int64(rank))
		for _, m := range active {
			if m.visitors == 0 {
				m.MostVisits, m.Rounds = 0, m.Rounds[:0]
			}
			m.FewestVisits, m.Runners = m.MostVisits, min(1, m.MostVisits)
			for i := range m.Rounds {
				m.Rounds[i].Work /= trace.Ticks(m.visitors)
				*out.Add(), m.Work = ownRound{m.number, m.Rounds[i]}, sum(m.Work, m.Rounds[i].Work)
			}
			surveys[m.number].Merge(&m.Survey)
		}
	}
	return surveys
}

// cutAtCalls sets a rank's rounds in the meters that go by synchronisations.
func cutAtCalls(dependencies *analysis.DependencyReader, rank trace.Rank, scope *analysis.Scope, meters []*meter) {
	for _, m := range meters {
		if m.By != byVisits {
			m.begin(-trace.MaxTicks)
		}
	}
	// waited is the waiting in the open call, which can wait if meets is set. members is that of its largest collective.
	var waited trace.Ticks
	var meets bool
	var members int64
	dependencies.Each(rank, func(_ int64, op *analysis.Op, d *analysis.Dependency) {
		if op.Thread != 0 || op.Flags.IsLocal() {
			return
		}
		if d != nil && op.Flags.Has(analysis.Completes) && d.Role.Readers() > 0 {
			if waited, meets = sum(waited, waitedIn(op, d, scope)), true; d.Role.Has(analysis.Gathering) {
				members = max(members, min(d.Role.Contributors(), d.Role.Readers()))
			}
		}
		if !meets || !op.Flags.Has(analysis.Closes) {
			return
		}
		for _, m := range meters {
			if m.By == byVisits {
				continue
			}
			round := &m.Rounds[len(m.Rounds)-1]
			if round.Waited = sum(round.Waited, waited); m.By == byCalls || m.By == byCollectives && members >= m.Members {
				m.begin(max(op.Leave(), round.Start))
			}
		}
		waited, meets, members = 0, false, 0
	})
}

// waitedIn is how long a rank's main lane stood in a call for another rank.
func waitedIn(op *analysis.Op, d *analysis.Dependency, scope *analysis.Scope) trace.Ticks {
	if op.Thread != 0 || op.Flags.IsLocal() || d.Role.Readers() == 0 || d.Ready > op.Leave() {
		return 0
	}
	return scope.Overlap(op.Enter, d.Ready)
}

// meter measures one rank's visits of the paths of a Balance change, as scaled. A visit lasts until the lane is in
// another path. The first lane to make any sets the rounds, and the work is the mean of all lanes that do.
type meter struct {
	Survey
	number   int64
	visitors int64
	// weights is indexed by local path: what a tick there counts as, or unmarked.
	weights []float64
	// weight is that of the path which the lane entered at since, in round. visited is set once it has been in a marked one.
	weight  float64
	since   trace.Ticks
	round   int
	visited bool
}

const unmarked = -1

func (m *meter) startLane(b *balancer, v *laneView, l *alteration) {
	m.weights, m.weight, m.round, m.visited = m.weights[:0], unmarked, 0, false
	for local, path := range v.paths {
		weight := l.effect(analysis.LocalPath(local)).keep
		if !b.marked[path] {
			weight = unmarked
		} else if v.kinds[local] != workPath {
			weight = 0
		}
		m.weights = append(m.weights, weight)
	}
}

func (m *meter) consume(rows []analysis.PathChange, scope *analysis.Scope) {
	weights, weight, since := m.weights, m.weight, m.since
	for _, row := range rows {
		next := weights[row.Path]
		if weight > 0 {
			work := scope.Overlap(since, row.Time)
			if weight != 1 {
				work = trace.Ticks(min(float64(work)*weight+0.5, float64(trace.MaxTicks)))
			}
			for m.round+1 < len(m.Rounds) && m.Rounds[m.round+1].Start <= since {
				m.round++
			}
			m.Rounds[m.round].Work = sum(m.Rounds[m.round].Work, work)
		} else if weight < 0 && next >= 0 {
			m.visit(row.Time)
		}
		weight, since = next, row.Time
	}
	m.weight, m.since = weight, since
}

func (m *meter) visit(at trace.Ticks) {
	if !m.visited {
		m.visited = true
		m.visitors++
	}
	if m.visitors == 1 && m.By == byVisits {
		m.begin(at)
	}
}

func (m *meter) begin(at trace.Ticks) {
	if m.MostVisits == int64(len(m.Rounds))*m.Stride && len(m.Rounds) < MaxRounds {
		m.Rounds = append(m.Rounds, Round{Start: at})
	}
	m.MostVisits++
}
