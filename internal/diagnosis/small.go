package diagnosis

import (
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/trace"
)

const (
	// smallBytes is the mean size up to which a message costs latency rather than bandwidth.
	smallBytes = 1024
	// manyCalls is how often one rank must make a call for packing to be an option.
	manyCalls = 200
)

// smallMessages looks for frequent calls that each move little data. No replay packs messages, so it gives them an ideal network.
func smallMessages(s *study) []proposal {
	// Packing messages does nothing for collectives, so the one with more time is taken alone.
	all := s.smallCalls()
	paths, collectives := filter(all, func(path int) bool { return !s.isCollective(path) }), filter(all, s.isCollective)
	if s.Over(collectives, metric.CriticalPath) > s.Over(paths, metric.CriticalPath) {
		paths = collectives
	}
	senders := filter(paths, func(path int) bool { return s.At(metric.BytesSent, path).Sum > 0 })
	if len(senders) == 0 {
		return nil
	}
	beside := map[int]float64{}
	for _, path := range paths {
		beside[s.Tree[path].Parent] += s.At(metric.CriticalPath, path).Sum
	}
	caller := s.Tree[greatest(senders, func(path int) float64 { return beside[s.Tree[path].Parent] })].Parent
	path := s.top(filter(senders, func(path int) bool { return s.Tree[path].Parent == caller }), metric.Visits)
	onPath, perCall, stalled := s.Over(paths, metric.CriticalPath), s.inCalls(paths)/s.Over(paths, metric.Visits), s.stalled(paths)
	if onPath < s.minGain || stalled && (s.lostPartners() || !s.inBursts(path)) {
		return nil
	}
	return s.propose(func(gain float64) *finding {
		found := s.newFinding("small-messages", overhead, path, profile.Bearers(s.byRank([]int{path}, metric.Visits)))
		found.Gain, found.Cost = gain, s.Over(paths, profile.DelayCosts...)
		found.Fix, found.UpperBound = "Packing them into a few messages", true
		found.Title = s.sayf("%s is called %s times over all ranks, to send %s each", s.call(path),
			text.Count(int64(s.At(metric.Visits, path).Sum)), text.Bytes(max(1, s.At(metric.BytesSent, path).Sum/s.At(metric.Visits, path).Sum)))
		found.Evidence = s.sayf("Each call that sends or receives such data costs %s, however little it carries. They take %s of the critical path.",
			text.Seconds(perCall), text.Seconds(onPath))
		if beside[caller] < nearlyAll*onPath {
			found.Evidence += s.sayf(" Of that, %s is in the same function as this call, and the rest in others.", text.Seconds(beside[caller]))
		}
		if stalled {
			found.Evidence += s.say(" That is far more than such a message needs. If ranks shared cores, an undisturbed run would gain less.")
		}
		found.Advice = s.say("Collect what goes to the same rank in one buffer, or describe it with a derived datatype, and send it at once.")
		if s.isCollective(path) {
			found.Advice = "Put the values of several calls into one array, and make one collective call for all of them."
		}
		return found
	}, replay.Change{Kind: replay.Instant, Paths: paths})
}

// inBursts reports whether one function sends many tiny messages at a time, which is a fault even where calls stall.
func (s *study) inBursts(path int) bool {
	const burst, tinyBytes = 20, 128
	return s.bytesPerCall(path) <= tinyBytes && s.visits(path) >= burst*s.visits(s.Tree[path].Parent)
}

func (s *study) isCollective(path int) bool { return s.Over([]int{path}, collectiveMetrics...) > 0 }

// smallCalls lists the frequent calls that send little, and all calls that move such data.
func (s *study) smallCalls() []int {
	// traffic is that of the point-to-point calls in one function.
	type traffic struct{ sent, received, calls float64 }
	byCaller := map[int]traffic{}
	exchanges := filter(s.where(s.isExchange), func(path int) bool { return s.Over([]int{path}, barrierMetrics...) == 0 })
	for _, path := range filter(exchanges, func(path int) bool { return !s.isCollective(path) }) {
		t := byCaller[s.Tree[path].Parent]
		t.sent, t.received = t.sent+s.At(metric.BytesSent, path).Sum, t.received+s.At(metric.BytesReceived, path).Sum
		// A poll is made many times for one message.
		if s.visits(path) >= manyCalls && !s.Tree[path].Traits.Has(trace.Repeats) {
			t.calls = max(t.calls, s.At(metric.Visits, path).Sum)
		}
		byCaller[s.Tree[path].Parent] = t
	}
	return filter(exchanges, func(path int) bool {
		if bytes := s.bytesPerCall(path); bytes > 0 && !s.Tree[path].Traits.Has(trace.Repeats) && bytes <= smallBytes && s.visits(path) >= manyCalls {
			return true
		}
		// A call that sends nothing itself, such as a wait for many requests, belongs with the calls beside it.
		t := byCaller[s.Tree[path].Parent]
		moved := max(t.sent, t.received)
		return s.At(metric.BytesSent, path).Sum == 0 && !s.isCollective(path) && moved > 0 && moved <= smallBytes*t.calls
	})
}
