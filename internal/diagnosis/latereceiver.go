package diagnosis

import (
	"fmt"

	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// lateReceiver lets the sends that blocked return at once. That gains nothing if the receiver is
// late because it has more work, as the run then still waits for that work.
func lateReceiver(s *study) []proposal {
	blocked := s.Sum(metric.LateReceiver)
	if blocked < s.least || s.idle < s.least {
		return nil
	}
	paths := s.where(func(path int) bool { return s.At(metric.LateReceiver, path).Sum >= 0.02*blocked })
	if len(paths) == 0 {
		return nil
	}
	return s.propose(func(gain float64) *finding {
		path := s.top(paths, metric.LateReceiver)
		found := s.found("late-receiver", blocking, path, profile.Bearers(s.byRank(paths, metric.LateReceiver)))
		found.Gain, found.Cost, found.Fix = gain, s.sum(paths, metric.LateReceiver), "Letting these sends return at once"
		found.Title = fmt.Sprintf("%s blocks on %s until the receive is posted", s.call(path), s.on(found.Ranks))
		reason, advice := s.whyBlocked(path)
		found.Evidence = sentences(reason, fmt.Sprintf("Senders wait %s in all, %s of all waiting%s.",
			text.Seconds(found.Cost), text.Percent(found.Cost/s.waiting), elsewhere(paths)))
		found.Advice = advice
		return found
	}, replay.Change{Kind: replay.CutSends, Paths: paths})
}

func (s *study) whyBlocked(path int) (reason, advice string) {
	bytes := profile.Ratio(s.At(metric.BytesSent, path).Sum, s.At(metric.Visits, path).Sum)
	switch {
	case s.Tree[path].Traits.Has(trace.Synchronous):
		return "A synchronous send always waits for its receiver.",
			"Use MPI_Isend and wait for it later, or have the receiver post MPI_Irecv before its own work."
	case bytes > 0:
		return fmt.Sprintf("Its messages, of %s on average, are too large to be sent eagerly.", text.Bytes(bytes)),
			"Have the receiver post MPI_Irecv before its own work, or use MPI_Isend and wait only when the buffer is needed again."
	}
	return "It waits for sends that cannot finish without their receiver.",
		"Post the receives earlier, or put off this wait until the send buffers are needed again."
}

// elsewhere counts the call paths beside the one that a finding names.
func elsewhere(paths []int) string {
	if len(paths) < 2 {
		return ""
	}
	return ", counting " + text.Plural(len(paths)-1, "more call path")
}
