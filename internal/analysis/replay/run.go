package replay

import (
	"math"

	"longpole/internal/analysis"
	"longpole/internal/analysis/exchange"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// runner is what the parts of one task share.
type runner struct {
	shard    *analysis.Shard
	exchange *exchange.Exchange
	variants []variant
	// firstVariant has each scenario's first variant, and then their number.
	firstVariant []int
	// keep is, by variant, the share of communication time that remains.
	keep   []float64
	traced []tracedVariant
	// window is how much measured time a standstill lets the lanes that are held back go on in.
	window trace.Ticks

	// lanes is indexed by place, and leads has each one's. A lane as an int32 is its place.
	places *analysis.Places
	lanes  []laneState
	leads  []float64
	// bufferBytes is the most of its program that a lane holds.
	bufferBytes int64
	nodes
	trails
	finishes []float64
	// times and origins are space for one node's.
	times   []float64
	origins []origin
}

type variant struct {
	scenario int
	strength float64
}

type tracedVariant struct{ variant, scenario int }

// part executes the programs of one shard. A lane runs until it needs a node that is not complete, so
// no order of time has to be kept; only a lane that gets far ahead of its readers is held back.
type part struct {
	*runner
	index int
	// programs is nil until the part has started.
	programs *table.ByteReader
	// ready holds the lanes that can run. The last woken runs first, while its nodes are still in
	// the processor's cache. later holds those that are no longer held back.
	ready, later []int32
	// fuel is how many more steps may be run before the mail goes out.
	fuel int
	// proxies finds the nodes that stand for those of other shards. unsent lists the ones with news.
	proxies flatmap.Map
	unsent  []int32
	stops
	trail
}

type laneState struct {
	// steps is the unread part of buffer. The program goes on from offset up to end.
	steps       []byte
	buffer      []byte
	offset, end int64
	context     stepContext
	base        base
	// measured is the time in the measured run, and stoppedAt that for which the lane is blocked or held back.
	measured, stoppedAt trace.Ticks
	// feeds is the node that the next one published feeds.
	feeds analysis.RecordKey
	// jump is the lane's last, or none.
	jump int64
	lane int32
	// unread counts the lane's nodes that still have readers, and allowed how many it may have.
	unread, allowed int32
	// blockedOn is the node that the lane waits for, or none. nextWaiter links the lanes that wait for it.
	blockedOn, nextWaiter int32
	// begun is set if the next step has taken its time, and forced if it is not to wait.
	begun, forced, held, listed bool
	nodeIndex
}

const (
	none = -1
	// runAhead is how many unread nodes a lane may have at first.
	runAhead = 32
	// stepsPerTurn keeps other members from waiting for more than a millisecond or two.
	stepsPerTurn = 1 << 14
)

// Run replays an experiment. It returns when the last of the task's lanes would finish, for each scenario and strength.
func Run(s *analysis.Shard, x *exchange.Exchange, e *Experiment) [][]float64 {
	r := newRunner(s, x, e)
	var parts []exchange.Part
	for index := x.First; index < x.End; index++ {
		parts = append(parts, &part{runner: r, index: index})
	}
	x.Run(parts)
	finishes := make([][]float64, len(e.Scenarios))
	for i := range finishes {
		finishes[i] = r.finishes[r.firstVariant[i]:r.firstVariant[i+1]]
	}
	return finishes
}

// Latest merges what the tasks of Run have returned.
func Latest(tasks [][][]float64) [][]float64 {
	for _, finishes := range tasks[1:] {
		for i := range finishes {
			for l, finish := range finishes[i] {
				tasks[0][i][l] = max(tasks[0][i][l], finish)
			}
		}
	}
	return tasks[0]
}

func newRunner(s *analysis.Shard, x *exchange.Exchange, e *Experiment) *runner {
	const windows, smallestBuffer, largestBuffer = 1024, 192, 8 << 10
	r := &runner{shard: s, exchange: x, firstVariant: []int{0}, window: e.Length / windows, places: s.Places(x.First, x.End)}
	for i := range e.Scenarios {
		scenario, keep := &e.Scenarios[i], 1.0
		if scenario.IdealNetwork {
			keep = 0
		}
		for _, strength := range scenario.strengths() {
			r.variants, r.keep, r.finishes = append(r.variants, variant{i, strength}), append(r.keep, keep), append(r.finishes, math.Inf(-1))
		}
		if r.firstVariant = append(r.firstVariant, len(r.variants)); scenario.Traced {
			r.traced = append(r.traced, tracedVariant{variant: len(r.variants) - 1, scenario: i})
		}
	}
	lanes := len(r.places.Lanes)
	r.lanes, r.leads = make([]laneState, lanes), make([]float64, lanes*len(r.variants))
	r.bufferBytes = min(max(s.WS.Memory()/4/int64(max(1, lanes)), smallestBuffer), largestBuffer)
	r.times, r.origins = make([]float64, len(r.variants)), make([]origin, len(r.traced))
	r.initNodes()
	r.trails = trails{blocks: table.NewSpill[int64](s.WS), segments: segments.ShardMailer(s.Out, x.First)}
	return r
}

// start makes the part's lanes, unless it has them.
func (p *part) start() {
	if p.programs != nil {
		return
	}
	first, end := p.places.In(p.index)
	for lane := first; lane < end; lane++ {
		p.lanes[lane] = laneState{lane: int32(p.places.Lanes[lane]), allowed: runAhead, blockedOn: none, jump: none, feeds: analysis.NoNode}
	}
	var offset, size int64
	programSizes.Each(p.shard.In, int64(p.index), func(program *programSize) {
		if program.Bytes > 0 {
			state := &p.lanes[p.places.Of[program.Lane]]
			state.offset, state.end, offset = offset, offset+program.Bytes, offset+program.Bytes
			size += min(state.end-state.offset, p.bufferBytes) + slack
		}
	})
	buffers := make([]byte, size)
	for lane := end - 1; lane >= first; lane-- {
		if state := &p.lanes[lane]; state.end > 0 {
			size := min(state.end-state.offset, p.bufferBytes)
			state.buffer, buffers = buffers[:size:size+slack], buffers[size+slack:]
			p.ready = append(p.ready, lane)
		}
	}
	p.programs = table.ReadBytes(p.shard.In, programs, int64(p.index))
	p.ends = newEnds(len(p.traced))
}

// Run implements exchange.Part.
func (p *part) Run() bool {
	p.start()
	for p.fuel = stepsPerTurn; p.fuel > 0 && len(p.ready)+len(p.later) > 0; {
		if len(p.ready) == 0 {
			p.ready, p.later = p.later, p.ready
		}
		lane := p.ready[len(p.ready)-1]
		p.ready = p.ready[:len(p.ready)-1]
		p.run(lane)
	}
	if p.sendNews(); p.phase == reporting {
		p.reportEnds()
	}
	return len(p.ready)+len(p.later) > 0
}

func (r *runner) leadsOf(lane int32) []float64 {
	return r.leads[int(lane)*len(r.variants):][:len(r.variants)]
}

// run executes a lane's steps until it blocks, gets too far ahead, or ends.
func (p *part) run(lane int32) {
	state, leads := &p.lanes[lane], p.leadsOf(lane)
	var s step
	for ; p.fuel > 0; p.fuel-- {
		if (len(state.steps) == 0 || int(state.steps[0]) > len(state.steps)) && !p.refill(state) {
			return
		}
		state.context.unpack(state.steps, trace.Lane(state.lane), &s)
		if !state.begun {
			state.base = state.base.plus(s.Work, s.Communication)
			state.measured += s.Work + s.Communication
			for pull := 0; pull < pullsPerStep && s.Pulls[pull] != 0; pull++ {
				p.pull(s.Code.scenario(pull), s.Pulls[pull], leads)
			}
		}
		if state.begun = !p.execute(lane, &s, leads); state.begun {
			return
		}
		state.steps, state.context = state.steps[state.steps[0]:], stepContext{s.Time, s.Number}
	}
	p.ready = append(p.ready, lane)
}

// refill reports whether the program goes on.
func (p *part) refill(state *laneState) bool {
	kept := copy(state.buffer, state.steps)
	more := min(int64(len(state.buffer)-kept), state.end-state.offset)
	state.steps = state.buffer[:int64(kept)+more]
	p.programs.Fill(state.steps[kept:], state.offset)
	state.offset += more
	return more > 0
}

func (r *runner) pull(scenario int, by trace.Ticks, leads []float64) {
	for l := r.firstVariant[scenario]; l < r.firstVariant[scenario+1]; l++ {
		leads[l] += float64(by) * r.variants[l].strength
	}
}

// execute reports whether the step is done.
func (p *part) execute(lane int32, s *step, leads []float64) bool {
	if p.all.inUse() >= p.evictAt {
		p.evict()
	}
	if s.Code&asks != 0 {
		p.ask(s)
		return true
	}
	switch state := &p.lanes[lane]; s.Code.opcode() {
	case publish:
		return p.publish(lane, s, leads)
	case depend, peek:
		return p.depend(lane, s, leads)
	case delay:
		state.base.work += float64(s.Offset)
	case feed:
		state.feeds = s.node()
	case discard:
		if s.Code&remote == 0 {
			p.read(p.find(s.node()), 1, s.Code.count())
		}
	case finish:
		readClock(p.times, leads, p.keep, state.base.plus(s.Offset, 0))
		for i, t := range p.traced {
			p.ends[i].raise(end{p.times[t.variant], state.here(s.Time)})
		}
		for l, time := range p.times {
			p.finishes[l] = max(p.finishes[l], time)
		}
	}
	return true
}
