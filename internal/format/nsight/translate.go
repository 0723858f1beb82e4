package nsight

import (
	"cmp"
	"fmt"
	"strconv"

	"longpole/internal/format/split"
	"longpole/internal/table"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// translator turns one file's records into events.
type translator struct {
	*export
	job  *split.Job
	ws   *table.Workspace
	plan *plan
	out  *split.Writer
	defs *trace.Definitions

	groups  split.Groups
	commIDs map[string]trace.CommID
	// exchanges are NCCL's kernels, by process and in the order of their launches.
	exchanges *table.Spill[exchange]
	// unplaced counts the rows of MPI calls whose partners are unknown.
	unplaced int64
}

func translate(job *split.Job, ws *table.Workspace, x *export, p *plan) *trace.Definitions {
	t := &translator{
		export: x, job: job, ws: ws, plan: p, out: job.NewWriter(), commIDs: map[string]trace.CommID{}, exchanges: table.NewSpill[exchange](ws),
	}
	t.define()
	others, calls := t.separateCalls()
	works := t.join(calls, others)
	// A sorter is stable, so the last key counts most: lanes, then starts, and then the outermost first.
	byStart := resort(ws, others, func(s *span) { s.key = s.start })
	t.writeThreads(resort(ws, byStart, func(s *span) { s.key = laneKey(t.threads[s.thread].process, t.threads[s.thread].lane) }))
	t.numberExchanges()
	t.writeStreams(resort(ws, works, func(w *work) { w.key = laneKey(t.streams[w.stream].process, t.streams[w.stream].lane) }))
	t.out.Finish()
	t.defs.Groups, job.Records = t.groups.All, x.rows
	t.explain()
	return t.defs
}

func laneKey(p *process, lane int) int64 { return int64(p.rank)<<32 | int64(lane) }

func resort[T any](ws *table.Workspace, from *table.Sorter[T], rekey func(*T)) *table.Sorter[T] {
	to := table.NewSorter[T](ws)
	from.Drain(func(row *T) {
		rekey(row)
		*to.Add() = *row
	})
	return to
}

func (t *translator) define() {
	t.defs = &trace.Definitions{
		Format: "Nsight Systems", TicksPerSecond: 1e9, Excerpt: t.plan.Excerpt, CountsPartners: true, Caveats: t.plan.Caveats,
		Processes: make([]trace.Process, t.plan.Ranks), Nodes: []string{cmp.Or(t.Host, "unknown")},
	}
	if t.version != "" {
		t.defs.Format += " " + t.version
	}
	for _, number := range t.plan.Numbers {
		t.defs.RankNames = append(t.defs.RankNames, strconv.FormatInt(number, 10))
	}
	for id, rank := range t.plan.RankOf {
		p := t.processOf[id]
		if p == nil || p.First < t.plan.Origin || p.Last-t.plan.Origin > 2*longestRun {
			table.Check(fmt.Errorf("%s has changed", t.job.Path))
		}
		p.rank, t.defs.Processes[rank] = rank, p.layOut()
		if from, to := p.recorded(); t.plan.Excerpt {
			t.defs.Processes[rank].Recorded = trace.Span{From: trace.Ticks(from - t.plan.Origin), To: trace.Ticks(to - t.plan.Origin)}
		}
		if p.main != nil && p.main.hasSteps {
			t.defs.StepRegion = stepRegion
		}
	}
}

// outermostFirst is the key of spans that start together.
func outermostFirst(s span) span {
	s.key = -s.end*int64(spanKinds) + int64(s.kind)
	return s
}

// separateCalls moves the spans to the run's clock and adds the bursts. Calls that have a correlation id come out by that.
func (t *translator) separateCalls() (others, calls *table.Sorter[span]) {
	others, calls = table.NewSorter[span](t.ws), table.NewSorter[span](t.ws)
	add := func(s span) { *others.Add() = outermostFirst(s) }
	repeats := repeatFinder{t.into.mpi, map[[2]int64]int64{}}
	t.into.spans.Drain(func(s *span) {
		thread := t.threads[s.thread]
		p := thread.process
		if p.rank == trace.NoRank {
			return
		}
		if s.end == unfinished {
			s.end = thread.last
		}
		s.start, s.end = s.start-t.plan.Origin, s.end-t.plan.Origin
		if p.autograd != nil {
			p.bursts.take(p, s, thread, add)
		}
		if s.kind == inMPI {
			repeats.take(p, t.names.all[s.name].action, s.id)
		}
		if s.kind == inCall && s.id != 0 {
			s.key = callKey(p, s.id)
			*calls.Add() = *s
		} else {
			add(*s)
		}
	})
	for _, f := range t.Processes {
		p := t.processOf[f.ID]
		p.bursts.finish(p, add)
	}
	return others, calls
}

// join tells calls and GPU operations of each other. It adds the calls to spans, and returns the operations by their start.
func (t *translator) join(calls, spans *table.Sorter[span]) *table.Sorter[work] {
	works, details, joined := t.into.works, t.into.details, table.NewSorter[work](t.ws)
	works.Sort()
	details.Sort()
	// pass moves on the works up to a key. call has that key, or is nil.
	pass := func(key int64, call *span) {
		for w := works.Peek(); w != nil && w.key <= key; w = works.Peek() {
			if p := t.streams[w.stream].process; p.rank != trace.NoRank {
				if call != nil && w.key == key {
					*joined.Add() = t.place(*w, call)
				} else {
					*joined.Add() = t.place(*w, nil)
				}
			}
			works.Next()
		}
	}
	// A runtime call shares its id with the driver's calls inside it, and in some versions with a copy of itself.
	outer := span{key: none}
	calls.Drain(func(call *span) {
		if call.key != outer.key {
			pass(call.key, call)
			for d := details.Peek(); d != nil && d.key <= call.key; d = details.Peek() {
				if d.key == call.key {
					call.stream, call.event, call.effects = d.stream, d.event, call.effects|detailed
				}
				details.Next()
			}
			outer = *call
		} else if call.name == outer.name && call.thread == outer.thread && call.start <= outer.end {
			return
		}
		*spans.Add() = outermostFirst(*call)
	})
	pass(maxTime, nil)
	return joined
}

// place gives a work the run's clock and its launch, which may be nil.
func (t *translator) place(w work, launch *span) work {
	w.start, w.end = w.start-t.plan.Origin, w.end-t.plan.Origin
	w.key = w.start
	if n := t.names.all[w.name]; n.isKernelOfNCCL() {
		w.exchange = t.addExchange(t.streams[w.stream].process, n, launch != nil)
	}
	if launch == nil {
		w.launch = 0
		return w
	}
	if launch.effects |= launches | w.effects; launch.exchange == none {
		launch.exchange = w.exchange
	}
	return w
}

func (t *translator) region(id nameID) trace.RegionID {
	n := t.names.all[id]
	if !n.written {
		region := n.Region
		if t.plan.Excerpt {
			region.Traits &^= trace.Init | trace.Finalize
		}
		n.id, n.written = t.job.Region(region), true
	}
	return n.id
}

// comm is nil if the members are unknown.
func (t *translator) comm(position int64) (*communicator, trace.CommID) {
	c := t.plan.Comms[t.commKeys[position]]
	if c == nil {
		return nil, trace.NoComm
	}
	id, known := t.commIDs[c.Name]
	if !known {
		id = t.addComm(trace.Comm{Name: c.Name}, c.ranks())
	}
	return c, id
}

func (t *translator) addComm(comm trace.Comm, members []trace.Rank) trace.CommID {
	id := trace.CommID(len(t.defs.Comms))
	comm.Group = t.groups.Add(members)
	t.commIDs[comm.Name], t.defs.Comms = id, append(t.defs.Comms, comm)
	return id
}

func (t *translator) writeStreams(works *table.Sorter[work]) {
	lane, busyUntil := int64(none), trace.Ticks(0)
	works.Drain(func(w *work) {
		if s := t.streams[w.stream]; w.key != lane {
			lane, busyUntil = w.key, 0
			t.out.Start(split.StreamOf(s.process.rank, s.lane))
		}
		start, region := max(trace.Ticks(w.start), busyUntil), t.region(w.name)
		busyUntil = max(trace.Ticks(w.end), start)
		t.out.Write(&trace.Event{Time: start, Kind: trace.WorkBegin, Request: uint64(w.launch)})
		t.out.Enter(start, region)
		if w.exchange != none {
			t.writeExchange(*t.exchanges.At(w.exchange), start, busyUntil)
		}
		t.out.Leave(busyUntil, region)
		t.out.Write(&trace.Event{Time: busyUntil, Kind: trace.WorkEnd})
	})
}

// explain says what the file leaves open. Files that share a fault give the same sentence, which the report then has once.
func (t *translator) explain() {
	d := t.defs
	say := func(applies bool, sentence string) {
		if applies {
			d.Caveats = append(d.Caveats, sentence)
		}
	}
	var bare, assumed bool
	for _, thread := range t.threads {
		bare = bare || thread.bareMPI && thread.process.rank != trace.NoRank && len(thread.process.Comms) == 0
	}
	for _, c := range t.plan.Comms {
		assumed = assumed || c.Assumed
	}
	d.OmitsMessages = d.OmitsMessages || bare || t.unplaced > 0
	say(bare, "MPI's calls are recorded without their peers, so waiting in them is not seen. Newer versions of Nsight Systems record those with --trace=mpi.")
	say(t.unplaced > 0, "Some MPI calls have no certain partners, so waiting in them is not seen: receives from any source or with any tag, "+
		"calls on a communicator that is not described, or collectives that only some ranks have recorded.")
	say(assumed, "The export does not describe the MPI communicator that all ranks use. It is taken to hold them all, in their order.")
	say(t.hasGraphs, "Each launch of a CUDA graph counts as one kernel. Record with --cuda-graph-trace=node to see those inside.")
	say(t.hasMigrations, "Migrations of unified memory count as part of the kernels and the host code that caused them.")
	if t.malformed > 0 {
		d.Damage = append(d.Damage, trace.Damage{Kind: "corrupt-file", Message: fmt.Sprintf(
			"%s has %s without valid times or without a process, which the analysis leaves out", t.job.Path, text.Plural(t.malformed, "record"))})
	}
}
