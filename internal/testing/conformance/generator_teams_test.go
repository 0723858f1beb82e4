package conformance

import (
	"fmt"
	"slices"

	"longpole/internal/trace"
)

// A team is a parallel region in progress. Its first thread leads it.
type team struct {
	threads []*actor
	region  string
}

// A seat is a thread's place in a team.
type seat struct {
	*team
	// depth counts the regions that were open when it began.
	depth int
}

func (a *actor) seat() *seat { return a.in[len(a.in)-1] }

func (a *actor) isRunning() bool { return !a.isWorker || len(a.in) > 0 }

// isNested reports whether one of its threads is in a further team.
func (t *team) isNested() bool {
	return slices.ContainsFunc(t.threads, func(a *actor) bool { return a.seat().team != t })
}

func (g *generator) teamStep(a *actor) {
	switch choice := g.random.IntN(10); {
	case len(a.in) == 0 && choice < 9, len(a.in) == 1 && choice == 0:
		g.fork(a)
	case len(a.in) == 0, choice < 4:
		g.contend(a)
	case a.seat().isNested():
		g.work(a)
	case choice < 6:
		g.barrier(a.seat().team, pick(g, "barrier", "implicit_barrier"))
	default:
		g.join(a.seat().team)
	}
}

// fork starts a team with some of the idle workers, or none.
func (g *generator) fork(leader *actor) {
	t, numbers := &team{[]*actor{leader}, pick(g, "parallel", "parallel_for")}, []int{leader.thread}
	for _, a := range g.actors[leader.rank][leader.thread+1:] {
		if !a.isRunning() && !g.oneIn(4) {
			t.threads, numbers = append(t.threads, a), append(numbers, a.thread)
		}
	}
	// As in Score-P's traces, all teams of one thread have the same id.
	key := fmt.Sprint(numbers)
	if len(numbers) == 1 {
		key = "alone"
	}
	if g.teamIDs[key] == 0 {
		g.teamIDs[key] = uint64(len(g.teamIDs) + 1)
	}
	g.compute(leader)
	if !g.oneIn(10) {
		g.emit(leader, trace.Event{Kind: trace.Fork, Tag: uint32(len(numbers))})
	}
	forked := leader.now
	for _, a := range t.threads {
		a.await(forked)
		a.settle()
		g.emit(a, trace.Event{Kind: trace.TeamBegin, Request: g.teamIDs[key], Tag: uint32(len(numbers))})
		a.in = append(a.in, &seat{t, len(a.open)})
		g.enter(a, t.region)
		if g.oneIn(2) {
			g.work(a)
		}
	}
}

func (a *actor) settle() {
	if a.owed != nil {
		a.owed()
		a.owed = nil
	}
}

// arrive brings a team into a barrier, in which its threads may run tasks, and lets all wait for the last.
func (g *generator) arrive(t *team, name string) {
	var last trace.Ticks
	for _, a := range t.threads {
		g.compute(a)
		g.enter(a, name)
		for g.oneIn(5) {
			inner := pick(g, "task", "task", "task", "barrier", "implicit_barrier")
			g.compute(a)
			g.enter(a, inner)
			g.compute(a)
			if inner == "task" && g.oneIn(3) {
				g.hold(a, lockID{a.rank, 0})
			}
			g.leave(a, inner)
		}
		last = max(last, a.now)
	}
	for _, a := range t.threads {
		a.await(last)
	}
}

func (g *generator) barrier(t *team, name string) {
	g.arrive(t, name)
	for _, a := range t.threads {
		g.leave(a, name)
	}
}

// join ends a team. A member may write its last records only when it is next needed, as with OMPT.
func (g *generator) join(t *team) {
	hasBarrier := !g.oneIn(5)
	if hasBarrier {
		g.arrive(t, "implicit_barrier")
	}
	leader := t.threads[0]
	var last trace.Ticks
	for _, a := range t.threads {
		depth := a.seat().depth
		a.in = a.in[:len(a.in)-1]
		a.owed = func() {
			if hasBarrier {
				g.leave(a, "implicit_barrier")
			} else {
				g.compute(a)
			}
			if a == leader || !g.oneIn(10) {
				g.leave(a, t.region)
			}
			g.emit(a, trace.Event{Kind: trace.TeamEnd})
			a.open = a.open[:min(depth, len(a.open))]
		}
		if a == leader || !hasBarrier || !g.oneIn(5) {
			a.settle()
		}
		last = max(last, a.now)
	}
	leader.await(last)
	if !g.oneIn(10) {
		g.emit(leader, trace.Event{Kind: trace.Join})
	}
}

func (g *generator) joinAll() {
	for _, threads := range g.actors {
		for slices.ContainsFunc(threads, func(a *actor) bool { return len(a.in) > 0 }) {
			if a := pick(g, threads...); len(a.in) > 0 && !a.seat().isNested() {
				g.join(a.seat().team)
			}
		}
		for _, a := range threads {
			a.await(threads[0].now * trace.Ticks(g.random.IntN(2)))
			a.settle()
		}
	}
}

type lockID struct {
	rank   int
	number uint64
}

type lock struct {
	acquisitions uint32
	released     trace.Ticks
}

// contend has a few threads of a rank take the same lock, one after another.
func (g *generator) contend(a *actor) {
	id := lockID{a.rank, uint64(g.random.IntN(3))}
	g.hold(a, id)
	for !g.oneIn(3) {
		g.hold(pick(g, filter(g.actors[a.rank], (*actor).isRunning)...), id)
	}
}

// hold takes a lock and releases it. Lock 0 is that of a critical section.
func (g *generator) hold(a *actor, id lockID) {
	if g.locks[id] == nil {
		g.locks[id] = &lock{}
	}
	l, name := g.locks[id], "critical"
	if id.number > 0 {
		name = pick(g, "omp_set_lock", "omp_set_lock", "omp_set_lock", "omp_test_lock")
	}
	l.acquisitions++
	g.enter(a, name)
	a.await(l.released)
	g.emit(a, trace.Event{Kind: trace.Acquire, Request: id.number, Tag: l.acquisitions})
	if id.number > 0 {
		g.leave(a, name)
	}
	body := pick(g, "update", "io")
	g.enter(a, body)
	g.compute(a)
	if c := pick(g, g.channels...); c.from == a.rank && g.oneIn(2) {
		leave := g.call(a, "MPI_Bsend")
		c.sent = append(c.sent, g.emit(a, c.message(trace.Send, len(c.sent)), &c.sent))
		leave()
	}
	g.leave(a, body)
	if id.number > 0 {
		name = "omp_unset_lock"
		g.enter(a, name)
	}
	l.released = g.emit(a, trace.Event{Kind: trace.Release, Request: id.number, Tag: l.acquisitions})
	g.leave(a, name)
}

// damageTeams loses records of teams and locks, and sets the clocks of some threads back.
func (g *generator) damageTeams() {
	for _, threads := range g.events {
		for i := range threads {
			threads[i] = filter(threads[i], func(e trace.Event) bool {
				return !e.Kind.OfTeams() || e.Kind >= trace.ThreadCreate && e.Kind <= trace.ThreadWait || !g.oneIn(30)
			})
			if g.oneIn(6) {
				for k := range threads[i] {
					threads[i][k].Time -= threads[i][k].Time / 20
				}
			}
		}
	}
}
