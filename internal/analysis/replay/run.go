package replay

import (
	"math"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// runner executes the programs. A lane runs until it needs a node that is not complete, so no
// order of time has to be kept; only a lane that gets far ahead of its readers is held back.
type runner struct {
	shard    *analysis.Shard
	variants []variant
	// firstVariant has each scenario's first variant, and then their number.
	firstVariant []int
	// keep is, by variant, the share of communication time that remains.
	keep []float64

	lanes []laneState
	// leads holds each lane's clock.leads.
	leads []float64
	nodes nodes
	trail trail
	// pruneAt is how many recent jumps the trail may hold.
	pruneAt int
	// ready holds the lanes that can run. The last woken runs first, while its nodes are still in the
	// processor's cache. ahead holds those held back, by their measured time.
	ready []int32
	ahead table.Heap[int32]
	// stalled holds lanes that were blocked when nothing could run, by the time that they wait for.
	stalled      table.Heap[int32]
	newlyBlocked []int32
	finishes     []float64
	uncut        []float64
}

type variant struct {
	scenario int
	strength float64
}

type laneState struct {
	source table.Source[step]
	steps  []step
	base   base
	// measured is the time in the measured run.
	measured trace.Ticks
	// unread counts the lane's nodes that still have readers, and allowed how many it may have.
	unread, allowed int32
	// blockedOn is the node that the lane waits for, or none. nextWaiter links the lanes that wait for it.
	blockedOn, nextWaiter int32
	listed                bool
	// feeds is the node that the next one published feeds, or -1.
	feeds analysis.RecordKey
}

const (
	none = -1
	// runAhead is how many more unread nodes a lane may publish each time that it is let go on.
	runAhead = 32
)

// Run replays an experiment. It returns when the last lane would finish, for each scenario and strength.
func Run(s *analysis.Shard, e *Experiment) [][]float64 {
	r := newRunner(s, e)
	for {
		for len(r.ready) > 0 {
			lane := r.ready[len(r.ready)-1]
			r.ready = r.ready[:len(r.ready)-1]
			r.run(lane)
		}
		if len(r.ahead) > 0 {
			lane := r.ahead.Pop().Value
			r.lanes[lane].allowed = r.lanes[lane].unread + runAhead
			r.run(lane)
		} else if !r.breakCycle() {
			break
		}
	}
	r.trail.send(s)
	finishes := make([][]float64, len(e.Scenarios))
	for i := range finishes {
		finishes[i] = r.finishes[r.firstVariant[i]:r.firstVariant[i+1]]
	}
	return finishes
}

func newRunner(s *analysis.Shard, e *Experiment) *runner {
	r := &runner{shard: s, lanes: make([]laneState, s.Lanes.Count()), firstVariant: []int{0}}
	var traced []tracedVariant
	for i := range e.Scenarios {
		scenario, keep := &e.Scenarios[i], 1.0
		if scenario.IdealNetwork {
			keep = 0
		}
		for _, strength := range scenario.strengths() {
			r.variants, r.keep, r.finishes = append(r.variants, variant{i, strength}), append(r.keep, keep), append(r.finishes, math.Inf(-1))
		}
		if r.firstVariant = append(r.firstVariant, len(r.variants)); scenario.Traced {
			traced = append(traced, tracedVariant{variant: len(r.variants) - 1, scenario: i})
		}
	}
	r.leads = make([]float64, len(r.lanes)*len(r.variants))
	r.nodes, r.trail = nodes{keep: r.keep, traced: traced, index: nodeIndex{near: make([]laneNodes, len(r.lanes))}}, newTrail(s, traced)
	r.pruneAt = r.pruningInterval()
	for lane := range r.lanes {
		r.lanes[lane] = laneState{source: programs.Stream(s.In, int64(lane), programMemory(s)), allowed: runAhead, blockedOn: none, feeds: -1}
		r.ready = append(r.ready, int32(len(r.lanes)-1-lane))
	}
	return r
}

func (r *runner) clockOf(lane int32) clock {
	return clock{&r.lanes[lane].base, r.leads[int(lane)*len(r.variants):][:len(r.variants)]}
}

// run executes a lane's steps until it blocks, gets too far ahead, or ends.
func (r *runner) run(lane int32) {
	state, clock := &r.lanes[lane], r.clockOf(lane)
	for {
		if len(state.steps) == 0 {
			if state.steps = state.source(); len(state.steps) == 0 {
				return
			}
		}
		for i := range state.steps {
			s := &state.steps[i]
			state.base.work += float64(s.Work)
			state.base.communication += float64(s.Communication)
			state.measured += s.Work + s.Communication
			for pull := 0; pull < pullsPerStep && s.Pulls[pull] != 0; pull++ {
				r.pull(s.Code.scenario(pull), s.Pulls[pull], clock.leads)
			}
			if !r.execute(lane, s, clock) {
				// The step is tried again, without the time that it has already taken.
				s.Work, s.Communication, s.Pulls[0], state.steps = 0, 0, 0, state.steps[i:]
				return
			}
		}
		state.steps = nil
	}
}

func (r *runner) pull(scenario int, by trace.Ticks, leads []float64) {
	for l := r.firstVariant[scenario]; l < r.firstVariant[scenario+1]; l++ {
		leads[l] += float64(by) * r.variants[l].strength
	}
}

// execute reports whether the step is done.
func (r *runner) execute(lane int32, s *step, clock clock) bool {
	switch s.Code.opcode() {
	case publish:
		return r.publish(lane, s, clock)
	case depend, peek:
		return r.depend(lane, s, clock)
	case delay:
		clock.work += float64(s.Offset)
	case feed:
		r.lanes[lane].feeds = s.node()
	case discard:
		r.read(r.nodes.find(s.node()), s.Code.count())
	case finish:
		r.finish(lane, s, clock)
	}
	return true
}

func (s *step) node() analysis.RecordKey { return analysis.KeyOf(s.Lane, s.Number) }

func (r *runner) finish(lane int32, s *step, clock clock) {
	endIn := func(l int) float64 { return clock.leads[l] + clock.plus(s.Offset, 0).in(r.keep[l]) }
	for i, t := range r.trail.variants {
		if end := endIn(t.variant); end > r.finishes[t.variant] || end == r.finishes[t.variant] && trace.Lane(lane) < t.end.lane {
			r.trail.variants[i].end = r.trail.here(lane, s.Time)
		}
	}
	for l := range r.finishes {
		r.finishes[l] = max(r.finishes[l], endIn(l))
	}
}

// breakCycle lets one blocked lane go on, and reports whether there was any. Ranks can block each
// other only if their dependencies all fall on one tick, so the earliest keeps its measured wait.
func (r *runner) breakCycle() bool {
	for _, lane := range r.newlyBlocked {
		if state := &r.lanes[lane]; state.blockedOn != none {
			r.stalled.Push(int64(state.steps[0].Time-state.steps[0].Flight), int64(lane), lane)
		}
		r.lanes[lane].listed = false
	}
	r.newlyBlocked = r.newlyBlocked[:0]
	for len(r.stalled) > 0 {
		entry := r.stalled.Pop()
		state := &r.lanes[entry.Value]
		if state.blockedOn == none || int64(state.steps[0].Time-state.steps[0].Flight) != entry.Key {
			continue
		}
		s := &state.steps[0]
		r.unlink(entry.Value)
		s.Work = max(0, s.Time-state.measured)
		if s.Code.opcode() == peek {
			s.Code, s.Offset = delay, 0
		} else {
			s.Code = discard.with(s.Code.count())
		}
		r.ready = append(r.ready, entry.Value)
		return true
	}
	return false
}
