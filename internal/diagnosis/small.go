package diagnosis

import (
	"fmt"

	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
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
	senders, paths := s.smallCalls()
	if len(senders) == 0 {
		return nil
	}
	onPath, perCall := s.sum(paths, metric.CriticalPath), s.inCalls(paths)/s.sum(paths, metric.Visits)
	path, stalled := s.top(senders, metric.Visits), s.stalled(paths)
	if onPath < s.least || stalled && !s.inBursts(path) {
		return nil
	}
	return s.propose(func(gain float64) *finding {
		found := s.found("small-messages", overhead, path, profile.Bearers(s.byRank([]int{path}, metric.Visits)))
		found.Gain, found.Cost = min(gain, onPath, s.idealGain), s.sum(paths, profile.DelayCosts...)
		found.Fix, found.UpperBound = "Packing them into a few messages", true
		found.Title = fmt.Sprintf("%s is called %s times to send %s each", s.call(path),
			text.Count(int64(s.At(metric.Visits, path).Sum)), text.Bytes(max(1, s.At(metric.BytesSent, path).Sum/s.At(metric.Visits, path).Sum)))
		found.Evidence = fmt.Sprintf("Each call that sends or receives such data costs %s, however little it carries. They take %s of the critical path.",
			text.Seconds(perCall), text.Seconds(onPath))
		if stalled {
			found.Evidence += " That is far more than such a message needs, as when ranks share cores, so an undisturbed run would gain less."
		}
		found.Advice = "Collect what goes to the same rank in one buffer, or describe it with a derived datatype, and send it at once."
		if s.sum([]int{path}, collectiveMetrics...) > 0 {
			found.Advice = "Put the values of several calls into one array, and make one collective call for all of them."
		}
		return found
	},
		replay.Change{Kind: replay.ScaleCommunication, Paths: paths},
		replay.Change{Kind: replay.CutReceives, Paths: paths}, replay.Change{Kind: replay.CutCollectives, Paths: paths})
}

// inBursts reports whether one function sends many tiny messages at a time, which is a fault even where calls stall.
func (s *study) inBursts(path int) bool {
	const burst, tinyBytes = 20, 128
	return s.bytesPerCall(path) <= tinyBytes && s.visits(path) >= burst*s.visits(s.Tree[path].Parent)
}

// smallCalls lists the frequent calls that send little, and all calls that move such data.
func (s *study) smallCalls() (senders, all []int) {
	// traffic is that of the point-to-point calls in one function.
	type traffic struct{ sent, received, calls float64 }
	byCaller := map[int]traffic{}
	isCollective := func(path int) bool { return s.sum([]int{path}, collectiveMetrics...) > 0 }
	exchanges := filter(s.where(s.isExchange), func(path int) bool { return s.sum([]int{path}, barrierMetrics...) == 0 })
	for _, path := range filter(exchanges, func(path int) bool { return !isCollective(path) }) {
		t := byCaller[s.Tree[path].Parent]
		t.sent, t.received = t.sent+s.At(metric.BytesSent, path).Sum, t.received+s.At(metric.BytesReceived, path).Sum
		if s.visits(path) >= manyCalls {
			t.calls = max(t.calls, s.At(metric.Visits, path).Sum)
		}
		byCaller[s.Tree[path].Parent] = t
	}
	all = filter(exchanges, func(path int) bool {
		if bytes := s.bytesPerCall(path); bytes > 0 && bytes <= smallBytes && s.visits(path) >= manyCalls {
			return true
		}
		// A call that sends nothing itself, such as a wait for many requests, belongs with the calls beside it.
		t := byCaller[s.Tree[path].Parent]
		moved := max(t.sent, t.received)
		return s.At(metric.BytesSent, path).Sum == 0 && !isCollective(path) && moved > 0 && moved <= smallBytes*t.calls
	})
	return filter(all, func(path int) bool { return s.At(metric.BytesSent, path).Sum > 0 }), all
}

func (s *study) bytesPerCall(path int) float64 {
	return profile.Ratio(max(s.At(metric.BytesSent, path).Sum, s.At(metric.BytesReceived, path).Sum), s.At(metric.Visits, path).Sum)
}

// inCalls is the time in communication calls that is not waiting.
func (s *study) inCalls(paths []int) float64 {
	return max(0, s.sum(paths, metric.Time)-s.sum(paths, waitMetrics...))
}
