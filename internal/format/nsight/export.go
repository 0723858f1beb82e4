package nsight

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"longpole/internal/format/gpu"
	"longpole/internal/table"
	"longpole/internal/trace"
)

const (
	// maxTime leaves room for an export whose times count from 1970, and for differences.
	maxTime = 1<<62 - 1
	// unfinished is the end of a range that was open when the recording ended.
	unfinished = math.MaxInt64

	threadMask = 1<<(2*idBits) - 1
	// maxLanes bounds the threads, the streams and the processes of one file.
	maxLanes = 1 << 17
	// maxEvents bounds the events that are told apart. Waits for further ones count as unnamed.
	maxEvents = 1 << 20
)

// export is what is known of one file, but for its rows.
type export struct {
	stock
	db    *database
	names *names
	into  *records

	version   string
	processOf map[int64]*process
	threads   []*thread
	threadOf  map[int64]*thread
	streams   []*stream
	streamOf  map[[2]int64]*stream
	// recorded has the callKey of each event that was recorded on one of the streams.
	recorded map[int64]bool
	// memberships are the rows of MPI_COMMUNICATORS, by rank and by a handle or a unique id, in the order of time.
	memberships map[commName][]membership
	commUses    int
	// commKeys are those that rows of MPI calls name by position.
	commKeys  []commKey
	commKeyAt map[commKey]int64

	rows, malformed          int64
	hasGraphs, hasMigrations bool
}

// stock is what the plan needs to know of a file.
type stock struct {
	// Epoch is the Unix time of its time 0, or 0 if unknown.
	Epoch     int64
	Host      string
	Processes []*facts
}

// facts is what the plan needs to know of a process.
type facts struct {
	ID int64
	// Rank is MPI's, or none. Device is the lowest that it uses, or math.MaxInt64.
	Rank, Device int64
	First, Last  int64
	// Inits and Finalizes are set if it makes those calls of MPI.
	Inits, Finalizes bool
	// SeveralNCCL is set if it runs NCCL's kernels on more than one GPU.
	UsesNCCL, SeveralNCCL bool
	// Meetings has the times of its earliest kernels of NCCL that cannot end before their partners have begun.
	Meetings [][2]int64
	Comms    map[commKey]*commUse
}

func (f *facts) hasRecords() bool { return f.First <= f.Last }
func (f *facts) usesGPU() bool    { return f.Device != math.MaxInt64 }

func (f *facts) cover(start, end int64) { f.First, f.Last = min(f.First, start), max(f.Last, end) }

type process struct {
	*facts
	threads      []*thread
	streams      []*stream
	deviceOfNCCL int64
	// rank is the run's, or NoRank for a process that is left out. autograd is nil unless one thread is a queue.
	rank           trace.Rank
	main, autograd *thread
	bursts         burstFinder
	// allToAlls and otherExchanges count the launches of NCCL's kernel for sends and receives.
	allToAlls, otherExchanges int64
}

type thread struct {
	process      *process
	id, position int64
	lane         int

	spans, submissions int64
	last               int64
	// steps reaches over all of them, if hasSteps is set.
	steps                     [2]int64
	hasSteps, inits, autograd bool
	// bareMPI is set if it has calls of MPI that are mere ranges.
	bareMPI bool
}

type stream struct {
	process              *process
	device, id, position int64
	lane                 int
	order                trace.StreamOrder
	// computes is set if it runs other kernels than NCCL's.
	computes bool
}

func newExport(db *database) *export {
	return &export{
		db: db, names: newNames(db), processOf: map[int64]*process{}, threadOf: map[int64]*thread{},
		streamOf: map[[2]int64]*stream{}, recorded: map[int64]bool{}, memberships: map[commName][]membership{}, commKeyAt: map[commKey]int64{},
	}
}

func (x *export) limit(count, most int, what string) {
	if count >= most {
		table.Check(fmt.Errorf("%s has more than %d %s, which is the limit", x.db.path, most, what))
	}
}

func (x *export) process(id int64) *process {
	id &= idMask
	p := x.processOf[id]
	if p == nil {
		x.limit(len(x.Processes), maxLanes, "processes")
		p = &process{facts: &facts{ID: id, Rank: none, Device: math.MaxInt64, First: maxTime, Last: -maxTime}, rank: trace.NoRank}
		x.processOf[id], x.Processes = p, append(x.Processes, p.facts)
	}
	return p
}

func (x *export) thread(global int64) *thread {
	t := x.threadOf[global&threadMask]
	if t == nil {
		x.limit(len(x.threads), maxLanes, "threads")
		p := x.process(global >> idBits)
		t = &thread{process: p, id: global & idMask, position: int64(len(x.threads)), last: -maxTime, steps: [2]int64{maxTime, -maxTime}}
		x.threadOf[global&threadMask], x.threads, p.threads = t, append(x.threads, t), append(p.threads, t)
	}
	return t
}

// stream goes by the id alone, which CUPTI counts over all of a process's devices. Only a graph's kernels on another device can share one.
func (x *export) stream(p *process, device, id int64) *stream {
	device, id = max(0, device)&noID, max(0, id)&noID
	key := [2]int64{p.ID, id}
	s := x.streamOf[key]
	if s != nil && s.device != device {
		key[0] |= (device + 1) << idBits
		s = x.streamOf[key]
	}
	if s == nil {
		x.limit(len(x.streams), maxLanes, "streams")
		s = &stream{process: p, device: device, id: id, position: int64(len(x.streams))}
		x.streamOf[key], x.streams, p.streams, p.Device = s, append(x.streams, s), append(p.streams, s), min(p.Device, device)
	}
	return s
}

// knownStream is nil for one without work.
func (x *export) knownStream(process, id int64) *stream { return x.streamOf[[2]int64{process, id}] }

func (t *thread) note(n *name, start, end int64, bare bool) {
	p := t.process
	p.cover(start, end)
	t.spans, t.last = t.spans+1, max(t.last, end)
	switch {
	case n.submits:
		t.submissions++
	case n.Traits.Has(trace.Init):
		t.inits, p.Inits = true, true
	case n.Traits.Has(trace.Finalize):
		p.Finalizes = true
	case n.isMPI():
		t.bareMPI = t.bareMPI || bare
	case n.Name == stepRegion:
		t.hasSteps, t.steps = true, [2]int64{min(t.steps[0], start), max(t.steps[1], end)}
	case gpu.InBackwardPass(n.Name):
		t.autograd = true
	}
}

// standing is highest for the main thread.
func (t *thread) standing() []int64 {
	is := func(b bool) int64 {
		if b {
			return 1
		}
		return 0
	}
	first := t.id == t.process.ID
	return []int64{is(t.inits), is(t.hasSteps), is(first && t.submissions > 0), is(first || !t.autograd), t.submissions, is(first), t.spans, -t.id}
}

// layOut numbers a process's lanes, and describes them.
func (p *process) layOut() trace.Process {
	slices.SortFunc(p.threads, func(a, b *thread) int { return cmp.Compare(a.id, b.id) })
	slices.SortFunc(p.streams, func(a, b *stream) int { return cmp.Or(cmp.Compare(a.device, b.device), cmp.Compare(a.id, b.id)) })
	if len(p.threads) > 0 {
		p.main = slices.MaxFunc(p.threads, func(a, b *thread) int { return slices.Compare(a.standing(), b.standing()) })
	}
	for _, t := range p.threads {
		if t.autograd && t != p.main && (p.autograd == nil || t.spans > p.autograd.spans) {
			p.autograd = t
		}
	}
	described := trace.Process{Threads: 1}
	next := func() int {
		described.Threads++
		return described.Threads - 1
	}
	for _, t := range p.threads {
		if t != p.main && t != p.autograd {
			t.lane = next()
		}
	}
	if p.autograd != nil {
		p.autograd.lane, described.Queues = next(), []trace.Queue{{Name: "backward pass", Device: trace.OnHost}}
	}
	for _, s := range p.streams {
		queue := trace.Queue{Name: fmt.Sprintf("GPU %d stream %d", s.device, s.id), Device: int(s.device), Order: s.order}
		s.lane, described.Queues = next(), append(described.Queues, queue)
	}
	return described
}

// recorded is trace.Process.Recorded, in the file's times.
func (p *process) recorded() (from, to int64) {
	switch {
	case p.main == nil:
		return p.First, p.Last
	case p.main.hasSteps:
		return p.main.steps[0], p.main.steps[1]
	}
	return p.First, p.main.last
}

func (p *process) hasSeveralGPUs() bool {
	return len(p.streams) > 0 && p.streams[0].device != p.streams[len(p.streams)-1].device
}
