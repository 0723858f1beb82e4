package conformance

import "longpole/internal/trace"

// posixCall makes a call of POSIX threads that lasts at least until a time, with records at its start and at its end.
func (g *generator) posixCall(a *actor, name string, until trace.Ticks, first, last []trace.Event) {
	g.compute(a)
	for _, e := range filter(first, func(e trace.Event) bool { return e.Kind == trace.Object }) {
		g.emit(a, e)
	}
	named := len(g.events[a.rank][a.thread]) - 1
	g.enter(a, name)
	if events := g.events[a.rank][a.thread]; named >= 0 && events[named].Kind == trace.Object {
		events[named].Time = events[named+1].Time
	}
	for _, e := range filter(first, func(e trace.Event) bool { return e.Kind != trace.Object }) {
		g.emit(a, e)
	}
	a.await(until)
	for _, e := range last {
		g.emit(a, e)
	}
	g.leave(a, name)
}

func one(kind trace.Kind, object uint64) []trace.Event {
	return []trace.Event{{Kind: kind, Request: object}}
}

// handOver has one running thread of a rank let another go on, or all meet in a barrier.
func (g *generator) handOver(rank int) {
	running := filter(g.actors[rank], (*actor).isRunning)
	from, to, object := pick(g, running...), pick(g, running...), uint64(1+g.random.IntN(2))
	taken, freed, named := one(trace.MutexAcquire, object), one(trace.MutexRelease, object), one(trace.Object, object)
	switch g.random.IntN(5) {
	case 0:
		g.posixCall(from, "pthread_mutex_unlock", 0, freed, nil)
		g.posixCall(to, "pthread_mutex_lock", from.now, nil, taken)
	case 1:
		g.posixCall(from, "pthread_mutex_lock", 0, nil, taken)
		g.posixCall(from, "pthread_cond_signal", 0, pick(g, named, nil), nil)
		g.posixCall(from, "pthread_mutex_unlock", 0, freed, nil)
		g.posixCall(to, "pthread_cond_wait", from.now, freed, taken)
		g.posixCall(to, "pthread_mutex_unlock", 0, freed, nil)
	case 2:
		g.posixCall(from, "sem_post", 0, named, nil)
		g.posixCall(to, "sem_wait", from.now, named, nil)
	case 3:
		g.posixCall(from, "create_task", 0, nil, nil)
		g.enter(to, "taskwait")
		if to.await(from.now); g.oneIn(2) {
			g.posixCall(to, "task", 0, nil, nil)
		}
		g.leave(to, "taskwait")
	default:
		var last trace.Ticks
		for _, a := range running {
			g.compute(a)
			g.enter(a, "pthread_barrier_wait")
			last = max(last, a.now)
		}
		for _, a := range running {
			a.await(last)
			g.leave(a, "pthread_barrier_wait")
		}
	}
}

func (a *actor) isHelper() bool { return a.thread > 0 && !a.isWorker }

func (g *generator) create(helper *actor) {
	main := g.actors[helper.rank][0]
	g.posixCall(main, "pthread_create", 0, one(trace.ThreadCreate, 7), nil)
	helper.await(main.now)
	g.emit(helper, trace.Event{Kind: trace.ThreadBegin, Request: 7})
}

func (g *generator) joinHelper(helper *actor) {
	for len(helper.open) > 0 {
		g.leave(helper, helper.open[len(helper.open)-1])
	}
	g.emit(helper, trace.Event{Kind: trace.ThreadEnd, Request: 7})
	g.posixCall(g.actors[helper.rank][0], "pthread_join", helper.now, nil, one(trace.ThreadWait, 7))
}
