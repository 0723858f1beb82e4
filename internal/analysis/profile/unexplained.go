package profile

import (
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

const (
	// A call without records blocks if it takes this many seconds on average. Below that it is the library's overhead.
	longCall = 100e-6
	// manyFaults is the share of a call's visits from which those without a partner may account for its time.
	manyFaults = 0.05
)

// The reasons for unexplained time, beside the names of paradigms.
const (
	noRecords = "no-records"
	noPartner = "no-partner"
	gpuDelay  = "gpu-delay"
)

// remedies says what would explain the time, by reason.
var remedies = map[string]string{
	noRecords:               "The trace times the call, and does not say whom it waited for. A recorder that notes its peers would, as longpole record does for communication.",
	noPartner:               "Its messages or collectives lack their partners. A trace that is whole, and has every send and receive, would show whom it waited for.",
	gpuDelay:                "No kernel or copy ended just before it went on. It may have waited inside a graph, for work that was not recorded, or for another process on its GPU.",
	trace.GPU.String():      "The work on the GPU is not analysed. A GPU profiler would show which kernel or copy it waited for.",
	trace.OneSided.String(): "No rank was found that it waited for, so it may be the time of the transfers. If the trace lacks records of windows and locks, those would tell.",
	trace.OpenMP.String():   "The trace does not show which thread it waited for. Records of teams and locks would, as longpole record writes them and --waits all reads them.",
	trace.Omitted.String():  "The trace lacks the details. A filter or a summary drops them, and Paraver's format never says which send a wait completes. A whole trace from longpole record would show them.",
}

// UnexplainedByPath is each call path's time in blocking calls whose cause the trace does not show, and the reason.
func (p *Profile) UnexplainedByPath() (seconds []float64, reasons []string) {
	seconds, reasons = make([]float64, len(p.Tree)), make([]string, len(p.Tree))
	communicates, inThreads, hasGPUs := p.Tree.InCommunication(), 0.0, p.HasGPUs()
	for path, kind := range p.Paradigms() {
		node, at := &p.Tree[path], func(m metric.ID) float64 { return p.At(m, path).Sum }
		if stalled := at(metric.GPUUnexplained); stalled > 0 {
			seconds[path], reasons[path] = stalled, gpuDelay
			continue
		}
		if kind == trace.GPU && hasGPUs || kind.Analysed() && !node.Traits.Has(trace.Communication) {
			continue
		}
		left := at(metric.Time) - at(metric.ThreadIdle) - p.waitingAt(path)
		faults := at(metric.UnmatchedSends) + at(metric.UnmatchedReceives) + at(metric.IncompleteCollectives)
		switch {
		case left <= 0, node.Traits.Has(trace.Init | trace.Finalize), kind == trace.IO, node.Construct.NeverBlocks(), node.Construct == trace.Parallel:
			continue
		case !kind.Analysed() && remedies[kind.String()] != "":
			reasons[path] = kind.String()
		case !communicates[path] || communicates[node.Parent]:
			continue
		case faults > 0 && faults >= manyFaults*at(metric.Visits):
			reasons[path] = noPartner
		case !node.Operates && left == at(metric.Time) && left >= longCall*at(metric.Visits):
			reasons[path] = noRecords
		default:
			continue
		}
		if seconds[path] = left; kind == trace.OpenMP {
			inThreads += left
		}
	}
	// The threading runtime's regions also hold work and overhead, which are known only in sum.
	share := min(1, Ratio(p.unexplainedThreading(), inThreads))
	for path, reason := range reasons {
		if reason == trace.OpenMP.String() {
			seconds[path] *= share
		}
	}
	return seconds, reasons
}

func (p *Profile) waitingAt(path int) (seconds float64) {
	for m := range metric.Waits {
		seconds += p.At(m, path).Sum
	}
	return seconds
}

// Unexplained sums that up, or is nil if there is none.
func (p *Profile) Unexplained() *result.Unexplained {
	seconds, reasons := p.UnexplainedByPath()
	u, communicates := &result.Unexplained{}, p.Tree.InCommunication()
	var peaks []Peak
	for path, time := range seconds {
		if time > 0 {
			u.Seconds, peaks = u.Seconds+time, append(peaks, Peak{Path: path, Sum: time})
		}
		if communicates[path] {
			u.InCommunication += time
		}
	}
	if peaks == nil {
		return nil
	}
	u.Share, peaks = u.Seconds/p.Sum(metric.Time), largestFirst(peaks)[:min(len(peaks), listLength)]
	for _, peak := range peaks {
		reason := reasons[peak.Path]
		u.Calls = append(u.Calls, result.UnexplainedCall{Place: p.Tree.Place(peak.Path), Seconds: peak.Sum, Reason: reason, Remedy: remedies[reason]})
	}
	return u
}
