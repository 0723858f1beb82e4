package paraver

import (
	"slices"
	"strings"

	"longpole/internal/format/split"
	"longpole/internal/trace"
)

// teamFinder turns a task's OpenMP events into steps for its threads. Extrae records a parallel region on the thread
// that forks it, and on each member only the function that it runs. So who is in a team is known only at the join,
// and a member that has ended its function is in the implicit barrier until then. Nested regions are not followed.
type teamFinder struct {
	names *labels
	items *split.Poster[item]

	of      trace.Rank
	threads []member
	// joined lists the members of the region at hand.
	joined []int
	// now is the mark at hand, and first the task's start.
	now, first moment
	// fork and join are those of the region at hand. depth counts thread 0's open events of parallel regions.
	fork, join moment
	depth      int
	// cut is set until the first fork. What comes before it may be the rest of a region that a cut begins in.
	cut     bool
	regions int64
	locks   map[lockName]*lock
	waiting [][]item
}

// moment is a time, and a place among the steps of that time. The zero value is none.
type moment struct {
	time  trace.Ticks
	order int64
}

func (m moment) before() moment { return moment{m.time, m.order - 1} }
func (m moment) after() moment  { return moment{m.time, m.order + 1} }

type member struct {
	teamPart
	// syncs are the values of the new library's open synchronisations.
	syncs []int64
	// asking is the construct with which it takes its next lock, if known, and held are those that it has, the latest last.
	asking int64
	held   []holding
}

// teamPart is a thread's part in the region at hand.
type teamPart struct {
	// begin is its first step, and early is set if its function began before the trace.
	begin moment
	early bool
	// depth counts its open parallel functions. exit is the end of the outermost, which is held back as it may be the last.
	depth    int
	exit     moment
	exitType int64
	// firstBarrier is its first entry to one, and unentered the exit from one that it was in when the trace began.
	firstBarrier, unentered moment
	inBarrier               bool
}

// lockName has the kind of an unnamed lock, or the address of a named one.
type lockName struct{ kind, address int64 }

type lock struct{ id, acquisitions int64 }

type holding struct {
	name lockName
	// key has the lock's id above the number of the acquisition.
	key int64
}

// mostHeld bounds the locks and synchronisations that a thread has open, whose ends a filter may have removed.
const mostHeld = 64

func (f *teamFinder) start(of trace.Rank, threads int, at trace.Ticks) {
	first := moment{at, 4}
	*f = teamFinder{names: f.names, items: f.items, of: of, threads: make([]member, threads), now: moment{at, 8}, first: first, fork: first.before(), cut: true}
}

func (f *teamFinder) finish(at trace.Ticks) {
	f.now = moment{max(at, f.now.time), f.now.order + 4}
	f.endRegion()
}

func (f *teamFinder) post(thread int, at moment, what step, value int64) {
	f.items.Post(split.StreamOf(f.of, thread), item{time: at.time, kind: stepItem, which: int64(what), value: value, more: at.order})
}

func (f *teamFinder) postFunction(thread int, at moment, eventType, value int64) {
	f.items.Post(split.StreamOf(f.of, thread), item{time: at.time, kind: functionItem, which: eventType, value: value, more: at.order})
}

// take takes the marks of an instant, which are by thread. Whatever their order in the
// file, workers end their functions before thread 0 joins, and begin the next after it forks.
func (f *teamFinder) take(instant []item) {
	f.waiting = f.waiting[:0]
	for len(instant) > 0 {
		marks := ofOneThread(instant)
		instant = instant[len(marks):]
		for ; len(marks) > 0 && marks[0].more > 0; marks = marks[1:] {
			if isParallelFunction(marks[0].which) && marks[0].value != 0 && f.threads[marks[0].more].depth == 0 {
				break
			}
			f.takeMark(marks)
		}
		f.waiting = append(f.waiting, marks)
	}
	for _, marks := range f.waiting {
		for i := range marks {
			f.takeMark(marks[i:])
		}
	}
}

// takeMark takes the first of the marks that a thread has left at an instant.
func (f *teamFinder) takeMark(marks []item) {
	mark, thread := &marks[0], int(marks[0].more)
	if mark.kind != functionItem && mark.kind != stepItem {
		return
	}
	f.now = moment{mark.time, f.now.order + 4}
	switch m := &f.threads[thread]; mark.which {
	case parallelRegion, newParallelRegion:
		if thread == 0 && len(f.threads) > 1 {
			// The new library has odd values for a fork, and even ones for each thread's part inside it.
			f.forkOrJoin(mark.value != 0, mark.which == parallelRegion || mark.value%2 == 1)
		}
	case parallelFunction, newParallelFunction:
		f.function(thread, mark)
	case threadBarrier:
		f.barrier(thread, mark.value != 0, explicitBarrier)
	case loopEnd:
		if mark.value != loopEndWithoutBarrier {
			f.barrier(thread, mark.value != 0, possibleBarrier)
		}
	case newSync:
		f.sync(thread, mark.value)
	case newCall:
		if mark.value == newSetLock || strings.HasSuffix(f.names.label(newCall, mark.value), "_set_lock") {
			m.asking = lockCall
		}
	case namedLock, unnamedLock, newLock:
		if len(f.threads) > 1 {
			f.lock(thread, marks)
		}
	case lockAddress, newLockAddress:
	default:
		f.postFunction(thread, f.now, mark.which, mark.value)
	}
}

func (f *teamFinder) forkOrJoin(opens, forks bool) {
	switch {
	case opens && f.depth > 0:
		f.depth++
	case opens && forks:
		f.endRegion()
		f.fork, f.depth = f.now, 1
	case opens:
	case f.depth > 1:
		f.depth--
	case f.depth == 1:
		f.endRegion()
	case f.cut:
		// The new library closes the thread's part and then the fork, so the last counts.
		f.join = f.now
	}
}

// involve makes a thread a member of the region at hand, if there is one.
func (f *teamFinder) involve(thread int, entersFunction bool) *member {
	m := &f.threads[thread]
	if m.exit.order != 0 && m.exitType != 0 {
		f.postFunction(thread, m.exit, m.exitType, 0)
	}
	m.exit = moment{}
	if m.begin.order == 0 && (f.cut || f.depth > 0 && entersFunction) && len(f.threads) > 1 {
		m.begin, f.joined = f.now.before(), append(f.joined, thread)
	}
	m.early = m.early || f.cut && m.depth == 0 && !entersFunction
	return m
}

func (f *teamFinder) function(thread int, mark *item) {
	outermost := f.threads[thread].depth == 1
	m := f.involve(thread, mark.value != 0 || f.threads[thread].depth > 0)
	switch {
	case mark.value != 0:
		m.depth++
		f.postFunction(thread, f.now, mark.which, mark.value)
	case m.depth == 0:
		m.exit, m.exitType = f.now, 0
	case outermost && m.begin.order != 0:
		m.exit, m.exitType, m.depth = f.now, mark.which, 0
	default:
		m.depth--
		f.postFunction(thread, f.now, mark.which, 0)
	}
}

func (f *teamFinder) barrier(thread int, enters bool, kind int64) {
	m := &f.threads[thread]
	if !enters && !m.inBarrier && (!f.cut || m.begin.order != 0) {
		f.post(thread, f.now, leaveStep, barrierFrame)
		return
	}
	switch f.involve(thread, false); {
	case enters && m.firstBarrier.order == 0:
		m.firstBarrier = f.now
	case !enters && !m.inBarrier:
		m.unentered = f.now
	}
	if m.inBarrier = enters; enters {
		f.post(thread, f.now, enterStep, kind)
	} else {
		f.post(thread, f.now, leaveStep, barrierFrame)
	}
}

// sync takes an event of the new library, whose value 0 ends the innermost synchronisation of any kind.
func (f *teamFinder) sync(thread int, value int64) {
	m := &f.threads[thread]
	kind, enters := value, value != 0
	if last := len(m.syncs) - 1; enters && last < mostHeld {
		m.syncs = append(m.syncs, value)
	} else if !enters && last >= 0 {
		kind, m.syncs = m.syncs[last], m.syncs[:last]
	}
	switch kind {
	case newBarrier, 0:
		f.barrier(thread, enters, explicitBarrier)
	case newLoopBarrier:
		f.barrier(thread, enters, implicitBarrier)
	case newAtomic:
		if enters {
			m.asking = atomic
		}
	}
}

// lock takes a change of a lock's status. Its address may follow at the same instant.
func (f *teamFinder) lock(thread int, marks []item) {
	m, mark := f.involve(thread, false), &marks[0]
	var address int64
	for _, next := range marks[1:] {
		if next.which == lockAddress || next.which == newLockAddress {
			address = next.value
		}
		if next.which == mark.which || address != 0 {
			break
		}
	}
	name := lockName{address: address}
	if address == 0 {
		name.kind = mark.which<<8 | m.asking
	}
	switch mark.value {
	case lockAsked, newLockAsked:
		f.post(thread, f.now, enterStep, max(critical, m.asking))
	case lockTaken, newLockTaken:
		m.held = append(m.held[max(0, len(m.held)-mostHeld):], holding{name, f.acquisition(name, 1)})
		f.post(thread, f.now, acquireStep, m.held[len(m.held)-1].key)
		m.asking = 0
	case lockGivenBack, newLockGivenBack:
		f.post(thread, f.now.before(), enterStep, unlock)
		// The old library does not say which lock it is, so it is taken to be the latest of its type.
		for i, h := range slices.Backward(m.held) {
			if h.name.address == address && (address != 0 || h.name.kind>>8 == mark.which) || mark.which == namedLock && h.name.address != 0 {
				f.post(thread, f.now, releaseStep, h.key)
				m.held = slices.Delete(m.held, i, i+1)
				return
			}
		}
		// It was taken before the trace began.
		if key := f.acquisition(name, 0); uint32(key) == 0 {
			f.post(thread, f.now, releaseStep, key)
		}
	case 0:
		f.post(thread, f.now, leaveStep, lockFrame)
	}
}

// acquisition adds to a lock's count, and returns the key of the latest.
func (f *teamFinder) acquisition(name lockName, more int64) int64 {
	if f.locks == nil {
		f.locks = map[lockName]*lock{}
	}
	if f.locks[name] == nil {
		f.locks[name] = &lock{id: int64(len(f.locks))}
	}
	l := f.locks[name]
	l.acquisitions += more
	return l.id<<32 | int64(uint32(l.acquisitions))
}

// endRegion gives the members of the region at hand their steps.
func (f *teamFinder) endRegion() {
	join, isTeam := f.now, f.threads[0].begin.order != 0
	if f.cut {
		join, isTeam = f.completeCutRegion()
	}
	// Each thread counts the regions of a team, so one that leaves threads out has a number of its own.
	var team int64
	if f.regions++; len(f.joined) < len(f.threads) {
		team = f.regions
	}
	if isTeam {
		f.post(0, f.fork, forkStep, 0)
		f.post(0, join.before(), joinStep, 0)
	}
	for _, thread := range f.joined {
		m := &f.threads[thread]
		if isTeam {
			f.post(thread, m.begin, beginStep, team<<16|int64(len(f.joined)))
			f.post(thread, join.before().before(), endStep, 0)
		}
		if isTeam && m.exit.order != 0 {
			f.post(thread, m.exit, finishStep, 0)
		} else if m.exit.order != 0 && m.exitType != 0 {
			f.postFunction(thread, m.exit, m.exitType, 0)
		}
		m.teamPart = teamPart{}
	}
	f.joined, f.depth, f.cut = f.joined[:0], 0, false
}

// completeCutRegion gives the region that a cut begins in what it had before the cut, if there is such a region.
func (f *teamFinder) completeCutRegion() (join moment, found bool) {
	master := &f.threads[0]
	if join = f.join; join.order == 0 {
		// The whole cut may lie in one region. Burst mode has functions but no forks, and no such members.
		if join = f.now; len(f.joined) < 2 || !master.early || master.exit.order != 0 {
			return join, false
		}
	}
	if master.begin.order == 0 {
		master.early, master.exit, f.joined = true, f.first.after().after(), append(f.joined, 0)
	}
	// Threads that were in a barrier get its entry, unless another had already left it.
	firstExit := trace.MaxTicks
	for _, thread := range f.joined {
		if m := &f.threads[thread]; m.unentered.order != 0 {
			firstExit = min(firstExit, m.unentered.time)
		}
	}
	allCome := !slices.ContainsFunc(f.joined, func(thread int) bool {
		m := &f.threads[thread]
		return m.unentered.order == 0 && (m.firstBarrier.order == 0 || m.firstBarrier.time > firstExit)
	})
	for _, thread := range f.joined {
		m := &f.threads[thread]
		if m.early {
			m.begin = f.first
			f.postFunction(thread, f.first.after(), parallelFunction, cutFunction)
		}
		if allCome && m.unentered.order != 0 {
			f.post(thread, f.first.after().after(), enterStep, explicitBarrier)
		}
	}
	return join, true
}

// step is what a thread does in its team, in the which of a stepItem.
type step int64

const (
	forkStep step = iota
	joinStep
	// beginStep has the team's id above 16 bits of its size.
	beginStep
	// finishStep ends the thread's function, and endStep the implicit barrier that follows.
	finishStep
	endStep
	// enterStep has a construct, and leaveStep its frame.
	enterStep
	leaveStep
	// These have a holding's key.
	acquireStep
	releaseStep
)

// The constructs. A possibleBarrier is the end of a loop in the old library, where only the state tells whether it has one.
const (
	explicitBarrier = iota
	implicitBarrier
	possibleBarrier
	unlock
	critical
	atomic
	lockCall
)

// These stand for the type of event that opens a construct.
const barrierFrame, lockFrame = 1, 2

var constructs = [...]struct {
	name  string
	role  trace.Construct
	frame int64
}{
	explicitBarrier: {"!$omp barrier", trace.ExplicitBarrier, barrierFrame},
	implicitBarrier: {"!$omp implicit barrier", trace.ImplicitBarrier, barrierFrame},
	possibleBarrier: {"!$omp implicit barrier", trace.ImplicitBarrier, barrierFrame},
	unlock:          {"!$omp unlock", trace.RuntimeCall, lockFrame},
	critical:        {"!$omp critical", trace.Critical, lockFrame},
	atomic:          {"!$omp atomic", trace.Critical, lockFrame},
	lockCall:        {"omp_set_lock", trace.LockCall, lockFrame},
}

// step writes the events of a stepItem.
func (t *translator) step(it *item) {
	event := trace.Event{Time: t.now}
	switch step(it.which) {
	case forkStep:
		event.Kind = trace.Fork
	case joinStep:
		event.Kind = trace.Join
	case beginStep:
		event.Kind, event.Request, event.Tag = trace.TeamBegin, uint64(it.value>>16), uint32(uint16(it.value))
		t.stack.outsideTeam = t.stack.frames.Depth()
	case endStep:
		t.stack.leaveFrames(t.now, t.stack.outsideTeam)
		event.Kind, t.stack.outsideTeam = trace.TeamEnd, noTeam
	case releaseStep:
		event.Kind, event.Request, event.Tag = trace.Release, uint64(it.value>>32), uint32(it.value)
	case acquireStep:
		if !t.stack.innermostIs(lockFrame) {
			t.stack.construct(t.now, critical)
		}
		t.out.Write(&trace.Event{Time: t.now, Kind: trace.Acquire, Request: uint64(it.value >> 32), Tag: uint32(it.value)})
		t.stack.close(t.now, lockFrame)
		return
	case finishStep:
		t.stack.leaveFrames(t.now, t.stack.outsideTeam+1)
		t.stack.construct(t.now, implicitBarrier)
		return
	case enterStep:
		if it.value != possibleBarrier || t.state.which != scheduling || t.state.time != t.now {
			t.stack.construct(t.now, it.value)
		}
		return
	case leaveStep:
		if t.stack.innermostIs(it.value) {
			t.stack.close(t.now, it.value)
		}
		return
	}
	t.out.Write(&event)
}
