package diagnosis

// A rule finds one sort of fault. The order of the rules has no effect.
type rule struct {
	name string
	// kinds are those of its findings. docs/findings.md lists each.
	kinds []string
	// ofThreads marks a rule about threads, which applies to a run whose threads meet. The others need two ranks, unless alone is set.
	ofThreads, alone bool
	// ofGPUs marks a rule that needs GPUs, and anyRun one that holds also where only those communicate.
	ofGPUs, anyRun bool
	// measure may be nil. It runs a stage that only this rule needs.
	measure func(*study) error
	// propose may claim call paths as its own to explain.
	propose func(*study) []proposal
	// after names the rules whose claims this one leaves alone.
	after []string
}

var (
	// ofStructure are the rules that know what the work in a team, a farm, a pipeline or a group is for.
	ofStructure = []string{"thread imbalance", "lock contention", "slow master", "uneven tasks", "slow stage", "uneven groups", "files", "data loaders"}
	ofInput     = []string{"files", "data loaders"}
	ofPlacement = append([]string{"slow node"}, ofStructure...)
)

var rules = []rule{
	{name: "thread imbalance", kinds: []string{"thread-imbalance"}, propose: threadImbalance, ofThreads: true},
	{name: "lock contention", kinds: []string{"lock-contention"}, propose: lockContention, ofThreads: true},
	{name: "slow thread", kinds: []string{"thread-imbalance"}, propose: slowThreads, ofThreads: true, after: []string{"lock contention"}},
	{name: "serial section", kinds: []string{"serial-section"}, propose: serialSections, ofThreads: true},
	{name: "slow master", kinds: []string{"master-bottleneck"}, propose: masterBottleneck},
	{name: "uneven tasks", kinds: []string{"uneven-tasks"}, propose: unevenTasks},
	{name: "slow stage", kinds: []string{"pipeline-stage"}, propose: pipelineStage},
	{name: "uneven groups", kinds: []string{"load-imbalance"}, propose: unevenGroups, after: []string{"files"}},
	{name: "files", kinds: []string{"io-on-path", "serial-io", "small-io"}, propose: slowFiles, alone: true, anyRun: true},
	{name: "slow node", kinds: []string{"slow-node"}, propose: slowNode, after: ofStructure},
	{name: "uneven work", kinds: []string{"load-imbalance", "moving-imbalance", "serialization"}, propose: unevenWork, after: ofPlacement},
	{name: "work on few ranks", kinds: []string{"load-imbalance", "serialization"}, propose: workOnFewRanks, after: ofPlacement},
	{name: "ranks without work", kinds: []string{"load-imbalance"}, propose: ranksWithoutWork, after: ofPlacement},
	{name: "late receiver", kinds: []string{"late-receiver"}, propose: lateReceiver},
	{name: "message order", kinds: []string{"message-order"}, propose: messageOrder, measure: measureOrder},
	{name: "small messages", kinds: []string{"small-messages"}, propose: smallMessages},
	{name: "slow polling", kinds: []string{"slow-polling"}, propose: slowPolling},
	{name: "needless barrier", kinds: []string{"needless-barrier"}, propose: needlessBarrier},
	{name: "time in calls", kinds: []string{"time-in-mpi", "hang"}, propose: timeInMPI},
	{name: "hot spots", kinds: []string{"hot-spot"}, propose: hotSpots, alone: true},
	{name: "data loaders", kinds: []string{"data-loader"}, propose: dataLoaders, alone: true, anyRun: true},
	{name: "slow GPUs", kinds: []string{"slow-gpu", "load-imbalance", "pipeline-stage"}, propose: slowGPUs, ofGPUs: true},
	{name: "slow hosts", kinds: []string{"slow-host"}, propose: slowHosts, ofGPUs: true, after: ofInput},
	{name: "busy hosts", kinds: []string{"launch-bound", "host-bound"}, propose: busyHosts, ofGPUs: true, alone: true, after: ofInput},
	{name: "synchronisations", kinds: []string{"needless-sync"}, propose: needlessSynchronisations, ofGPUs: true, alone: true},
	{name: "exposed transfers", kinds: []string{"exposed-communication", "exposed-copy"}, propose: exposedTransfers, ofGPUs: true, alone: true},
	{name: "hot kernels", kinds: []string{"hot-spot"}, propose: hotKernels, ofGPUs: true, alone: true},
}

// class says how a finding's fix wins time, which decides when two findings have one cause. A sum is a set of classes.
type class uint32

const (
	slowMaster class = 1 << iota
	longTasks
	fixedOrder
	slowStage
	unevenLoad
	movingLoad
	fewRanksLoad
	takesTurns
	fileAccess
	blocking
	barrier
	amongThreads
	overhead
	transfer
	stall
	slowCode
	starvesGPU
	hostSync

	changesWork = slowMaster | longTasks | fixedOrder | slowStage | unevenLoad | movingLoad | fewRanksLoad | takesTurns | fileAccess | starvesGPU
	inCalls     = overhead | transfer | stall
)

func (f *finding) is(set class) bool { return f.class&set != 0 }

// The ratios of one finding's gain to another's that suppressions go by.
const (
	fairPart  = 0.5
	mostOf    = 0.6
	nearlyAll = 0.8
	aboutAll  = 1.1
	wellOver  = 1.5
	manyTimes = 4
)

// suppressions say when a finding f is only a symptom, or a poorer account, of another. Any row that holds leaves f out.
var suppressions = []struct {
	of, by class
	when   func(s *study, f, by *finding) bool
}{
	{changesWork, blocking, func(s *study, f, by *finding) bool { return by.Gain >= nearlyAll*f.Gain && s.sameTime(f, by) }},
	{blocking, changesWork, func(s *study, f, by *finding) bool { return f.Gain < nearlyAll*by.Gain && s.sameTime(by, f) }},
	{fewRanksLoad, blocking, func(s *study, f, by *finding) bool { return by.Gain >= mostOf*f.Gain && s.couldOverlap(f, by) }},
	// Imbalances that would cancel out, were it not for the barrier between them.
	{unevenLoad, barrier, func(s *study, f, by *finding) bool { return by.Gain >= wellOver*f.Gain && s.sameTime(f, by) }},
	{barrier, changesWork, func(s *study, f, by *finding) bool { return f.Gain < fairPart*by.Gain && s.sameTime(by, f) }},
	// A barrier for each turn is how ranks take turns.
	{barrier, takesTurns, func(s *study, f, by *finding) bool {
		return s.visits(f.path) >= fewestTurns*s.visits(by.path) && s.sameTime(by, f)
	}},
	{barrier, blocking, func(s *study, f, by *finding) bool {
		return f.Gain <= aboutAll*by.Gain && f.Gain+by.Gain-s.idle > fairPart*f.Gain
	}},
	// A rank takes as long as its slowest thread, so what is uneven among threads looks uneven among ranks.
	{changesWork, amongThreads, func(_ *study, f, by *finding) bool { return f.path == by.path && by.Gain >= fairPart*f.Gain }},
	// Ranks without work, seen by two rules. The account that stalls cannot fake stays.
	{unevenLoad | movingLoad, unevenLoad, func(_ *study, f, by *finding) bool {
		if f.workless {
			return f.path == by.path && by.despiteStalls && by.Gain >= fairPart*f.Gain
		}
		return by.workless && f.path == by.path && !f.despiteStalls && f.Gain <= wellOver*by.Gain && f.Gain >= nearlyAll*by.Gain
	}},
	// A master that asks in turn waits for its slow worker, whose finding gives the same advice.
	{fixedOrder, unevenLoad, func(_ *study, f, by *finding) bool { return by.Gain >= f.Gain }},
	// The tail of a farm that its master starves.
	{longTasks, slowMaster, func(_ *study, f, by *finding) bool { return by.Gain >= manyTimes*f.Gain }},
	{inCalls, slowMaster, func(_ *study, f, by *finding) bool { return by.Gain >= fairPart*f.Gain }},
	{transfer | stall, overhead, func(_ *study, f, by *finding) bool { return by.Gain >= fairPart*f.Gain }},
	// A barrier that costs its own time, more than waiting in it.
	{transfer | stall, barrier, func(s *study, f, by *finding) bool {
		return by.Gain >= fairPart*f.Gain && by.Cost < fairPart*by.Gain*float64(s.Ranks)
	}},
	// Host code that would hide behind the GPU's work, were it not for a synchronisation.
	{starvesGPU, hostSync, func(_ *study, f, by *finding) bool {
		return by.Gain >= f.Gain || f.UpperBound && by.Gain >= fairPart*f.Gain
	}},
	// The host code that GPUs wait for, where that is one rank's.
	{starvesGPU, unevenLoad | fewRanksLoad | slowStage, func(_ *study, f, by *finding) bool { return by.Gain >= fairPart*f.Gain && has(f.paths, by.path) }},
	{slowCode, starvesGPU, func(_ *study, f, by *finding) bool { return has(by.paths, f.path) && by.Gain >= fairPart*f.Gain }},
	// A function that is slow through a fault of the parallel program.
	{slowCode, changesWork | amongThreads, func(_ *study, f, by *finding) bool {
		return by.Gain >= fairPart*f.Gain && (by.path == f.path || has(by.paths, f.path) && !by.withCallees)
	}},
	// Blocking sends make transfers follow one another that could run at once.
	{transfer, blocking, func(s *study, f, by *finding) bool {
		return by.Gain >= nearlyAll*f.Gain && by.Gain+f.Gain > overIdle*s.idle
	}},
}

const (
	fewestTurns = 2
	// overIdle times the busiest rank's idle time is more than two separate fixes could gain.
	overIdle = 1.2
)
