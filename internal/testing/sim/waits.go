package sim

import (
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// sendCall is a call that completed sends and had no late sender.
type sendCall struct {
	enter, leave trace.Ticks
	// wait is its longest wait for a receive so far.
	wait trace.Ticks
}

// awaited takes the time at which one of the receives was posted, and returns by how much the call's wait grew.
func (c *sendCall) awaited(posted trace.Ticks) trace.Ticks {
	if posted >= c.leave {
		return 0
	}
	growth := max(0, posted-c.enter-c.wait)
	c.wait += growth
	return growth
}

// countWaits adds up the wait of a call that completes requests. It is one for the
// latest sender, or failing that, for the latest receive posted during the call.
func (e *engine) countWaits(enter, leave trace.Ticks, requests []request, forSender metric.ID) {
	var lateSender trace.Ticks
	for _, q := range requests {
		if !q.isSend {
			lateSender = max(lateSender, q.transfer.sent-enter)
		}
	}
	if lateSender > 0 {
		e.waits[forSender] += lateSender
		return
	}
	call := sendCall{enter: enter, leave: leave}
	for _, q := range requests {
		if q.isSend && q.transfer.matched() {
			e.waits[metric.LateReceiver] += call.awaited(q.transfer.posted)
		}
	}
	// A receiver that the simulation has not reached yet may still post within the call.
	var kept *sendCall
	for _, q := range requests {
		if !q.transfer.matched() {
			if kept == nil {
				kept = new(call)
			}
			q.transfer.sendCall = kept
		}
	}
}
