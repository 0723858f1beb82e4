package pipeline

import (
	"runtime"
	"slices"
	"time"

	"longpole/internal/cluster/machine"
	"longpole/internal/result"
)

// A meter divides the processor time of one of the coordinator's goroutines among the stages, so that each moment
// counts once. It counts for the innermost stage that the goroutine is in. Outside all stages it counts for
// the one that the goroutine left last, whose answers it is merging, or at first for the one that it enters next.
// The coordinator's time is serial, so it adds to a stage's Longest as well as to its CPU.
type meter struct {
	// cpu and wall are the clocks as they were last read.
	cpu  time.Duration
	wall time.Time
	// open holds the stages that the goroutine is in, innermost last.
	open []*result.StageCost
	left string
	// users counts the calls of attach that have not been undone.
	users int
}

// attach ties the calling goroutine to its thread, whose clock is then its own, and returns its meter.
func (j *Job) attach() (m *meter, detach func()) {
	runtime.LockOSThread()
	thread := machine.ThreadID()
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if m = j.meters[thread]; m == nil {
		if j.meters == nil {
			j.meters = map[int]*meter{}
		}
		m = &meter{cpu: machine.ThreadCPU(), wall: time.Now()}
		j.meters[thread] = m
	}
	m.users++
	return m, func() {
		defer runtime.UnlockOSThread()
		j.read(m)
		j.mutex.Lock()
		defer j.mutex.Unlock()
		if m.users--; m.users == 0 {
			delete(j.meters, thread)
		}
	}
}

// read charges the time since the meter was last read, if there is a stage to charge yet.
func (j *Job) read(m *meter) {
	cpu, wall := machine.ThreadCPU(), time.Now()
	switch spent := cpu - m.cpu; {
	case len(m.open) > 0:
		m.open[len(m.open)-1].Add(result.StageCost{Wall: wall.Sub(m.wall).Seconds(), CPU: spent.Seconds(), Longest: spent.Seconds()})
	case m.left != "":
		j.Charge(m.left, spent)
	default:
		cpu = m.cpu
	}
	m.cpu, m.wall = cpu, wall
}

// enter starts a run of a stage on the calling goroutine, which adds what its tasks cost and then leaves.
func (j *Job) enter(stage *Row, tasks int) (cost *result.StageCost, leave func()) {
	m, detach := j.attach()
	j.read(m)
	cost = &result.StageCost{Stage: stage.Name, Tasks: tasks}
	m.open = append(m.open, cost)
	j.advance(stage, 0)
	return cost, func() {
		defer detach()
		j.read(m)
		m.open, m.left = m.open[:len(m.open)-1], stage.Name
		j.mutex.Lock()
		defer j.mutex.Unlock()
		if j.costs = withCost(j.costs, *cost); j.StageDone != nil {
			j.StageDone(*cost)
		}
	}
}

// Metered wraps the whole of a goroutine that runs stages, so that its work between them counts too.
func (j *Job) Metered(work func() error) func() error {
	return func() error {
		_, detach := j.attach()
		defer detach()
		return work()
	}
}

// Timed runs and accounts for a stage of the coordinator's own. Its times leave out the stages that work runs.
func (j *Job) Timed(stage *Row, work func() error) error {
	_, leave := j.enter(stage, 1)
	defer leave()
	defer j.advance(stage, 1)
	return work()
}

// Charge adds processor time of the coordinator's that no meter has seen.
func (j *Job) Charge(stage string, cpu time.Duration) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.costs = withCost(j.costs, result.StageCost{Stage: stage, Tasks: 1, CPU: cpu.Seconds(), Longest: cpu.Seconds()})
}

// Costs lists the stages so far, in the order in which they first ended, and then those that the caller is in.
func (j *Job) Costs() []result.StageCost {
	m, detach := j.attach()
	defer detach()
	j.read(m)
	j.mutex.Lock()
	defer j.mutex.Unlock()
	costs := slices.Clone(j.costs)
	for _, cost := range m.open {
		costs = withCost(costs, *cost)
	}
	return costs
}

// withCost adds to the cost of a stage, which may run more than once.
func withCost(costs []result.StageCost, cost result.StageCost) []result.StageCost {
	i := slices.IndexFunc(costs, func(c result.StageCost) bool { return c.Stage == cost.Stage })
	if i < 0 {
		return append(costs, cost)
	}
	costs[i].Add(cost)
	return costs
}
