package conformance

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"longpole/internal/trace"
	"longpole/internal/trace/mpi"
)

// A recipe says what a random program may contain. It follows from the seed.
type recipe struct {
	seed         uint64
	ranks, steps int
	// coarse clocks tick so seldom that many times tie and many calls have no length.
	coarse bool
	// skewed clocks have an offset and a drift for each rank.
	skewed bool
	// damaged runs have ranks cut short, records with the wrong peer or operation, and teams with records lost or moved.
	damaged bool
	// threads gives ranks a helper thread, and teams gives them workers.
	threads, teams bool
	// posix has the helper created and joined, and threads call the library of POSIX threads.
	posix bool
	// bare runs have records outside any MPI call, and nested ones MPI calls inside others.
	bare, nested bool
	// windows has one-sided communication.
	windows bool
}

func (r recipe) String() string {
	text := fmt.Sprintf("seed %d: %d ranks, %d steps", r.seed, r.ranks, r.steps)
	names := []string{"coarse", "skewed", "damaged", "threads", "teams", "posix", "bare", "nested", "windows"}
	for i, on := range []bool{r.coarse, r.skewed, r.damaged, r.threads, r.teams, r.posix, r.bare, r.nested, r.windows} {
		if on {
			text += ", " + names[i]
		}
	}
	return text
}

// A generator simulates a run one operation at a time. A call that depends on another
// rank first makes that rank do its part, and ends no earlier, so every run could have happened.
type generator struct {
	*program
	recipe
	random *rand.Rand
	actors [][]*actor
	// members lists the ranks of each communicator that has a group.
	members  map[trace.CommID][]trace.Rank
	channels []*channel
	// windowComms stand for windows. Locks on the first are granted before their call returns.
	windowComms []trace.CommID
	// pending holds each rank's open requests.
	pending [][]*request
	turns   map[any]turn
	// teamIDs is keyed by the list of threads.
	teamIDs map[string]uint64
	locks   map[lockID]*lock
}

// An actor is a thread being simulated.
type actor struct {
	rank, thread int
	now          trace.Ticks
	open         []string
	// isWorker is set if it runs only in teams, and in holds those that it is in, innermost last.
	isWorker bool
	in       []*seat
	// owed writes the records of the end of its last team, if it has put that off.
	owed func()
}

// A turn is the last use of something whose order the threads of a rank must agree on.
type turn struct {
	by *actor
	at trace.Ticks
}

// The communicators that every program has. Sub-communicators follow them.
const (
	world trace.CommID = iota
	self
	// evenToOdd is an inter-communicator.
	evenToOdd
)

func generate(seed uint64) (*program, recipe) {
	g := &generator{
		program: &program{defs: trace.Definitions{TicksPerSecond: 1e6, Nodes: []string{"a", "b", "c"}}},
		random:  rand.New(rand.NewPCG(seed, 0)),
		members: map[trace.CommID][]trace.Rank{},
		turns:   map[any]turn{},
		teamIDs: map[string]uint64{},
		locks:   map[lockID]*lock{},
	}
	g.recipe = recipe{
		seed: seed, ranks: 2 + g.random.IntN(8), steps: 20 + g.random.IntN(280),
		coarse: seed&1 != 0, skewed: seed&2 != 0, damaged: g.oneIn(4),
		threads: g.oneIn(3), teams: seed&4 != 0, bare: g.oneIn(4), nested: g.oneIn(4),
	}
	g.posix = seed&8 != 0 && (g.threads || g.teams)
	g.windows = !g.threads && !g.teams && !g.bare && !g.nested
	g.define()
	g.run()
	if g.skewed {
		g.skew()
	}
	if g.damaged {
		g.damage()
	}
	return g.program, g.recipe
}

func (g *generator) oneIn(n int) bool { return g.random.IntN(n) == 0 }

func pick[T any](g *generator, items ...T) T { return items[g.random.IntN(len(items))] }

func (g *generator) define() {
	g.pending = make([][]*request, g.ranks)
	var everyone []trace.Rank
	for rank := range g.ranks {
		actors := []*actor{{rank: rank}}
		if g.threads && !g.oneIn(3) {
			actors = append(actors, &actor{rank: rank, thread: 1})
		}
		if g.teams {
			for range g.random.IntN(5) {
				actors = append(actors, &actor{rank: rank, thread: len(actors), isWorker: true})
			}
		}
		g.actors = append(g.actors, actors)
		g.events = append(g.events, make([][]trace.Event, len(actors)))
		g.defs.Processes = append(g.defs.Processes, trace.Process{Node: rank / 3, Threads: len(actors)})
		everyone = append(everyone, trace.Rank(rank))
	}
	g.addComm(everyone)
	g.defs.Comms = append(g.defs.Comms, trace.Comm{Name: "self", Group: trace.NoGroup}, trace.Comm{Name: "inter", Group: trace.NoGroup})
	g.defineInter(everyone)
	for range 3 {
		var some []trace.Rank
		for _, rank := range g.random.Perm(g.ranks)[:2+g.random.IntN(g.ranks-1)] {
			some = append(some, trace.Rank(rank))
		}
		g.addComm(some)
	}
	if g.windows {
		g.defineWindows()
	}
	for range 2 + g.random.IntN(4*g.ranks) {
		g.addChannel()
	}
}

func (g *generator) groupOf(members []trace.Rank) trace.GroupID {
	id := slices.IndexFunc(g.defs.Groups, func(other trace.Group) bool { return slices.Equal(other.Members, members) })
	if id < 0 {
		id = len(g.defs.Groups)
		g.defs.Groups = append(g.defs.Groups, trace.NewGroup(members))
	}
	return trace.GroupID(id)
}

func (g *generator) addComm(members []trace.Rank) {
	g.members[trace.CommID(len(g.defs.Comms))] = members
	g.defs.Comms = append(g.defs.Comms, trace.Comm{Name: fmt.Sprint("comm ", len(g.defs.Comms)), Group: g.groupOf(members)})
}

// someComm picks a communicator that has a group.
func (g *generator) someComm() trace.CommID {
	return pick(g, world, evenToOdd+1, evenToOdd+2, evenToOdd+3)
}

// actorOf picks a running thread of a rank, most often the first.
func (g *generator) actorOf(rank int) *actor {
	if g.oneIn(2) {
		return g.actors[rank][0]
	}
	return pick(g, filter(g.actors[rank], (*actor).isRunning)...)
}

func (g *generator) run() {
	outermost := !g.oneIn(4)
	for _, a := range slices.Concat(g.actors...) {
		if g.compute(a); g.posix && a.isHelper() {
			g.create(a)
		}
		if a.isWorker && g.oneIn(8) {
			g.enter(a, "pool")
		} else if outermost && !a.isWorker {
			g.enter(a, []string{"main", "helper"}[a.thread])
		}
	}
	g.bracket(pick(g, "MPI_Init", "MPI_Init_thread"))
	collectives := pick(g, 3, 10, 50)
	for range g.steps {
		for g.teams && g.oneIn(2) {
			g.teamStep(g.actorOf(g.random.IntN(g.ranks)))
		}
		for g.posix && g.oneIn(3) {
			g.handOver(g.random.IntN(g.ranks))
		}
		a := g.actorOf(g.random.IntN(g.ranks))
		switch choice := g.random.IntN(20); {
		case g.windows && g.oneIn(6):
			g.useWindow()
		case g.oneIn(4 * collectives):
			g.useFiles()
		case g.oneIn(collectives):
			g.collective()
		case choice < 6:
			g.work(a)
		case choice < 10:
			g.send(pick(g, g.channels...), true)
		case choice < 14:
			g.receive(pick(g, g.channels...))
		case choice < 18:
			g.complete(a)
		case choice < 19:
			g.cancel(pick(g, g.channels...))
		default:
			g.shift()
		}
	}
	g.joinAll()
	g.drain()
	for _, a := range filter(slices.Concat(g.actors...), func(a *actor) bool { return g.posix && a.isHelper() }) {
		g.joinHelper(a)
	}
	g.bracket("MPI_Finalize")
	for _, a := range slices.Concat(g.actors...) {
		for len(a.open) > 0 && !g.oneIn(10) {
			g.leave(a, a.open[len(a.open)-1])
		}
	}
}

// bracket makes every rank call a function together. Now and then one rank, or all, leave it out.
func (g *generator) bracket(name string) {
	callers := slices.Clone(g.actors)
	switch g.random.IntN(10) {
	case 0:
		return
	case 1:
		skipped := g.random.IntN(g.ranks)
		callers = slices.Delete(callers, skipped, skipped+1)
	}
	var last trace.Ticks
	for _, threads := range callers {
		g.compute(threads[0])
		g.enter(threads[0], name)
		last = max(last, threads[0].now)
	}
	for _, threads := range callers {
		threads[0].await(last)
		g.leave(threads[0], name)
	}
}

func (a *actor) await(t trace.Ticks) { a.now = max(a.now, t) }

// emit lets a moment pass and records an event. It comes after the rank's other events that use the same things.
func (g *generator) emit(a *actor, e trace.Event, uses ...any) trace.Ticks {
	if !g.coarse {
		a.now += trace.Ticks(1 + g.random.IntN(40))
	} else if g.oneIn(5) {
		a.now++
	}
	for _, thing := range uses {
		if last, used := g.turns[thing]; used && last.by != a {
			a.await(last.at + 1)
		}
	}
	for _, thing := range uses {
		g.turns[thing] = turn{a, a.now}
	}
	e.Time = a.now
	g.events[a.rank][a.thread] = append(g.events[a.rank][a.thread], e)
	return a.now
}

func (g *generator) compute(a *actor) {
	if g.coarse {
		a.now += trace.Ticks(g.random.IntN(4))
	} else {
		a.now += trace.Ticks(g.random.IntN(pick(g, 100, 1000)))
	}
}

func (g *generator) enter(a *actor, name string) {
	g.emit(a, trace.Event{Kind: trace.Enter, Region: g.regionID(name)})
	a.open = append(a.open, name)
}

func (g *generator) leave(a *actor, name string) {
	g.emit(a, trace.Event{Kind: trace.Leave, Region: g.regionID(name)})
	for depth, open := range slices.Backward(a.open) {
		if open == name {
			a.open = a.open[:depth]
			return
		}
	}
}

// work moves through the user's functions, which may recurse, and need not nest properly.
func (g *generator) work(a *actor) {
	name := pick(g, "solve", "pack", "refine", "io")
	switch {
	case g.oneIn(12):
		g.leave(a, name)
	case len(a.in) > 0 && len(a.open) <= a.seat().depth+1:
		g.enter(a, name)
	case len(a.open) > 1+g.random.IntN(3) || len(a.open) == 1 && a.open[0] != "main" && g.oneIn(2):
		g.leave(a, a.open[len(a.open)-1])
	default:
		g.enter(a, name)
	}
	g.compute(a)
}

// call enters an MPI call, and returns the function that leaves it.
func (g *generator) call(a *actor, name string) (leave func()) {
	if g.oneIn(2) {
		g.compute(a)
	}
	if g.bare && g.oneIn(6) && !slices.ContainsFunc(a.open, mpi.IsCall) {
		return func() {}
	}
	outermost := name
	if g.nested && g.oneIn(6) {
		outermost = "MPI_Wrapper"
		g.enter(a, outermost)
	}
	g.enter(a, name)
	if g.nested && g.oneIn(6) {
		inner := pick(g, "MPI_Comm_rank", "callback")
		g.enter(a, inner)
		g.compute(a)
		g.leave(a, inner)
	}
	return func() {
		if outermost != name && g.oneIn(2) {
			g.leave(a, name)
		}
		g.leave(a, outermost)
	}
}

func (g *generator) skew() {
	for _, threads := range g.events {
		offset, drift := trace.Ticks(g.random.IntN(1000)), trace.Ticks(g.random.IntN(5))
		if g.coarse {
			offset %= 6
		}
		for _, events := range threads {
			for i := range events {
				events[i].Time += offset + events[i].Time*drift/100
			}
		}
	}
}

func (g *generator) damage() {
	for range 1 + g.random.IntN(2) {
		threads := pick(g, g.events...)
		kept := pick(g, 0, 30, 60, 80, 90, 95)
		for i, events := range threads {
			threads[i] = events[:len(events)*kept/100]
		}
	}
	if g.teams {
		g.damageTeams()
	}
	for _, events := range slices.Concat(g.events...) {
		for i := range events {
			if usesWindow(events[i]) {
				continue
			}
			if g.oneIn(100) {
				events[i].Peer = int32(trace.NoRank)
			}
			if g.oneIn(100) {
				events[i].Collective = trace.AllGather
			}
		}
	}
}
