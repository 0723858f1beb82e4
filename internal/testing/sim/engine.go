package sim

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// engine runs each thread as a coroutine until it blocks. Times follow from the
// program alone, so ranks may run in any order, and they take turns in one that
// suits the caches. A wildcard receive and a lock are the exceptions: they wait in the
// timed queue until no other thread can still do anything earlier.
type engine struct {
	program Program
	network Network
	// ranks holds each rank's thread 0.
	ranks []*Rank
	// ready holds the ranks that can go on. Only when there are none does the earliest in timed.
	ready []*Rank
	timed heap[*Rank]
	comms []communicator
	// archive is nil if no trace is wanted.
	archive   *otf2write.Archive
	functions map[*Func]*function
	calls     [callCount]trace.RegionID
	speedups  []job.Speedup
	balances  map[string]*balance
	spare     []*transfer
	err       error

	events, messages int64
	waits            [metric.Count]trace.Ticks
	// forked is set once there has been a team.
	forked bool
	// crossings counts messages by the bit length of the difference of their ends' finest blocks.
	crossings [blockBits + 1]int64
	// started is when MPI_Init ended, and finished when the last rank entered MPI_Finalize.
	started, finished trace.Ticks
}

// blockBits is the base-2 logarithm of the most blocks in Truth.BlockCrossing.
const blockBits = 10

func simulate(p Program, speedups []job.Speedup, balances map[string]*balance, dir string) (Truth, error) {
	e := &engine{
		program: p, network: *p.Network,
		functions: map[*Func]*function{}, speedups: speedups, balances: balances,
	}
	world := make([]trace.Rank, p.Ranks)
	for i := range world {
		world[i] = trace.Rank(i)
		e.addRank()
	}
	comms := append([]namedRanks{{name: "MPI_COMM_WORLD", members: world}}, p.comms...)
	for _, c := range comms {
		e.comms = append(e.comms, communicator{group: trace.NewGroup(c.members), entered: make([]int, len(c.members))})
	}
	if dir != "" {
		if err := e.createArchive(dir, comms); err != nil {
			return Truth{}, err
		}
	}
	if err := e.run(); err != nil {
		return Truth{}, err
	}
	truth := e.truth()
	if e.archive == nil {
		return truth, nil
	}
	truth.Trace = e.archive.Anchor()
	return truth, e.archive.Close()
}

func (e *engine) addRank() {
	id := len(e.ranks)
	p := &process{
		id: id, threads: make([]Rank, max(1, e.program.Threads)), block: uint(id << blockBits / e.program.Ranks),
		teamIDs: map[string]uint64{}, locks: map[any]*lock{},
	}
	for i := range p.threads {
		p.threads[i] = Rank{process: p, engine: e, thread: i, changes: changes{scale: 1}, wakeTime: never}
	}
	e.ranks = append(e.ranks, &p.threads[0])
}

// allThreads yields them by rank.
func (e *engine) allThreads(yield func(*Rank) bool) {
	for _, r := range e.ranks {
		for i := range r.threads {
			if !yield(&r.threads[i]) {
				return
			}
		}
	}
}

func (e *engine) createArchive(dir string, comms []namedRanks) (err error) {
	processes := make([]trace.Process, len(e.ranks))
	for i := range processes {
		processes[i] = trace.Process{Node: i / cmp.Or(e.program.RanksPerNode, len(e.ranks)), Threads: e.program.Threads}
	}
	e.archive, err = otf2write.Create(dir, otf2write.Options{Processes: processes, TicksPerSecond: int64(Second), RanksPerContainer: e.program.RanksPerContainer})
	if err != nil {
		return err
	}
	for _, c := range comms {
		first := cmp.Or(c.first, len(c.members))
		e.archive.AddComm(otf2write.Comm{Name: c.name, Members: c.members[:first], Remote: c.members[first:]})
	}
	if e.program.Grid != nil {
		e.archive.AddGrid(trace.Grid{Sizes: e.program.Grid, Ranks: comms[World].members})
	}
	for i, name := range callNames {
		e.calls[i] = e.archive.AddRegion(otf2write.Call(name))
	}
	for r := range e.allThreads {
		r.stream = e.archive.Stream(trace.Rank(r.id), r.thread)
	}
	return nil
}

func (e *engine) function(f *Func) *function {
	if known := e.functions[f]; known != nil {
		return known
	}
	added := &function{balance: e.balances[f.region.Name]}
	for _, s := range e.speedups {
		if s.Region == f.region.Name {
			added.speedups = append(added.speedups, s)
		}
	}
	if e.archive != nil {
		added.region = e.archive.AddRegion(f.region)
	}
	e.functions[f] = added
	return added
}

func (e *engine) run() error {
	var stops []func()
	defer func() {
		for _, stop := range stops {
			stop()
		}
	}()
	for r := range e.allThreads {
		var stop func()
		r.resume, stop = iter.Pull(r.run)
		stops = append(stops, stop)
	}
	for _, r := range e.ranks {
		r.job = (*Rank).runMain
		e.wake(r)
	}
	for r := e.next(); r != nil && e.err == nil; r = e.next() {
		r.resume()
		if e.archive != nil && e.err == nil {
			e.err = e.archive.Err()
		}
	}
	return cmp.Or(e.err, e.unfinished(), e.unusedChange())
}

// next takes the rank whose turn it is, or nil.
func (e *engine) next() *Rank {
	if len(e.ready) > 0 {
		r := e.ready[0]
		e.ready = e.ready[1:]
		return r
	}
	for len(e.timed) > 0 {
		// An entry is stale if an earlier one replaced it.
		if first := e.timed.remove(0); first.time == first.value.wakeTime {
			first.value.wakeTime = never
			return first.value
		}
	}
	return nil
}

func (e *engine) wake(r *Rank) { e.ready = append(e.ready, r) }

// wakeAt has a rank resumed once no other can do anything before a time, unless it will be sooner.
func (e *engine) wakeAt(r *Rank, t trace.Ticks) {
	if t < r.wakeTime {
		r.wakeTime = t
		e.timed.push(entry[*Rank]{t, int64(r.id)<<32 | int64(r.thread), r})
	}
}

func (e *engine) unfinished() error {
	for r := range e.allThreads {
		// Those in MPI_Finalize only wait for the one that is stuck.
		if r.job != nil && r.call != callFinalize {
			place := callNames[r.call]
			if r.team != nil {
				place = "a team"
			}
			return fmt.Errorf("deadlock: rank %d is stuck in %s at %d ns, on thread %d", r.id, place, r.now, r.thread)
		}
	}
	for i := range e.ranks {
		if inbox := e.ranks[i].inbox; len(inbox) > 0 {
			return fmt.Errorf("rank %d never receives a message from rank %d", i, inbox[0].value.source)
		}
	}
	return nil
}

func (e *engine) unusedChange() error {
	var entered []string
	for f := range e.functions {
		entered = append(entered, f.region.Name)
	}
	for name := range e.balances {
		if !slices.Contains(entered, name) {
			return fmt.Errorf("there is no function %q to balance", name)
		}
	}
	for _, s := range e.speedups {
		if !slices.Contains(entered, s.Region) {
			return fmt.Errorf("there is no function %q to speed up", s.Region)
		}
	}
	return nil
}

func (e *engine) truth() Truth {
	seconds := func(t trace.Ticks) float64 { return float64(t) / float64(Second) }
	share := func(part, whole float64) float64 {
		if whole == 0 {
			return 0
		}
		return part / whole
	}
	truth := Truth{
		Ranks: len(e.ranks), Events: e.events, Messages: e.messages, Runtime: seconds(e.finished - e.started),
		Totals: map[string]float64{}, BlockCrossing: map[int]float64{}, Culprit: e.program.Culprit,
	}
	for id := range metric.Waits {
		if id.IsIn(nil) || e.waits[id] > 0 {
			truth.Totals[id.Name()] = seconds(e.waits[id])
		}
	}
	for id := range metric.Of(metric.Wait | metric.Loss) {
		if e.forked && id.Is(metric.TeamsOnly) || e.waits[id] > 0 {
			truth.Totals[id.Name()] = seconds(e.waits[id])
		}
	}
	var sum, most trace.Ticks
	for i := range e.ranks {
		sum, most = sum+e.ranks[i].useful, max(most, e.ranks[i].useful)
	}
	mean := seconds(sum) / float64(len(e.ranks))
	truth.Totals[metric.LoadBalance] = share(mean, seconds(most))
	truth.Totals[metric.CommunicationEfficiency] = share(seconds(most), truth.Runtime)
	truth.Totals[metric.ParallelEfficiency] = share(mean, truth.Runtime)
	var crossing int64
	for bits := 1; bits <= blockBits; bits++ {
		crossing += e.crossings[blockBits+1-bits]
		truth.BlockCrossing[1<<bits] = share(float64(crossing), float64(e.messages))
	}
	return truth
}
