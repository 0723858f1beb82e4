package diagnosis

import (
	"fmt"

	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/profile"
	"longpole/internal/text"
)

const (
	// smallBytes is the mean size up to which a message costs latency rather than bandwidth.
	smallBytes = 1024
	// manyCalls is how often one rank must make a call for packing to be an option.
	manyCalls = 200
)

// smallMessages looks for frequent calls that each move little data. No replay packs messages, so it
// removes their time and dependencies, and bounds the gain by what an ideal network would give.
func smallMessages(s *study) []proposal {
	frequent := s.where(func(path int) bool {
		return s.isExchange(path) && s.visits(path) >= manyCalls && s.bytesPerCall(path) <= smallBytes && s.sum([]int{path}, barrierMetrics...) == 0
	})
	senders := filter(frequent, func(path int) bool { return s.At(metric.BytesSent, path).Sum > 0 })
	if len(senders) == 0 {
		return nil
	}
	// A call that moves no data itself, such as a wait, belongs with the calls beside it.
	small, large := map[int]bool{}, map[int]bool{}
	for _, path := range s.where(s.isExchange) {
		if bytes, caller := s.bytesPerCall(path), s.Tree[path].Parent; bytes > smallBytes {
			large[caller] = true
		} else if bytes > 0 && has(frequent, path) {
			small[caller] = true
		}
	}
	paths := filter(frequent, func(path int) bool {
		return s.bytesPerCall(path) > 0 || small[s.Tree[path].Parent] && !large[s.Tree[path].Parent]
	})
	onPath, perCall := s.sum(paths, metric.CriticalPath), s.inCalls(paths)/s.sum(paths, metric.Visits)
	if onPath < s.least || s.stalled(paths) {
		return nil
	}
	return s.propose(func(gain float64) *finding {
		path := s.top(senders, metric.Visits)
		found := s.found("small-messages", overhead, path, profile.Bearers(s.byRank([]int{path}, metric.Visits)))
		found.Gain, found.Cost = min(gain, onPath, s.idealGain), s.sum(paths, profile.DelayCosts...)
		found.Fix, found.UpperBound = "Packing them into a few messages", true
		found.Title = fmt.Sprintf("%s is called %s times to send %s each", s.call(path),
			text.Count(int64(s.At(metric.Visits, path).Sum)), text.Bytes(max(1, s.At(metric.BytesSent, path).Sum/s.At(metric.Visits, path).Sum)))
		found.Evidence = fmt.Sprintf("Each call that sends or receives such data costs %s, however little it carries. They take %s of the critical path.",
			text.Seconds(perCall), text.Seconds(onPath))
		found.Advice = "Collect what goes to the same rank in one buffer, or describe it with a derived datatype, and send it at once."
		if s.sum([]int{path}, collectiveMetrics...) > 0 {
			found.Advice = "Put the values of several calls into one array, and make one collective call for all of them."
		}
		return found
	},
		replay.Change{Kind: replay.ScaleCommunication, Paths: paths},
		replay.Change{Kind: replay.CutReceives, Paths: paths}, replay.Change{Kind: replay.CutCollectives, Paths: paths})
}

func (s *study) bytesPerCall(path int) float64 {
	return profile.Ratio(max(s.At(metric.BytesSent, path).Sum, s.At(metric.BytesReceived, path).Sum), s.At(metric.Visits, path).Sum)
}

// inCalls is the time in communication calls that is not waiting.
func (s *study) inCalls(paths []int) float64 {
	return max(0, s.sum(paths, metric.Time)-s.sum(paths, waitMetrics...))
}
