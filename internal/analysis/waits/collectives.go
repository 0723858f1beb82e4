package waits

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
)

type deferredVerdict struct {
	analysis.Verdict
	present bool
}

func (r *resolver) collective(number int64, op *analysis.Op) {
	var verdict deferredVerdict
	if op.Flags.Has(analysis.Starts) {
		if v := r.verdicts.Peek(); v != nil && v.Record == analysis.KeyOf(r.rank, number) {
			verdict = deferredVerdict{*v, true}
			r.verdicts.Next()
		}
	} else {
		verdict = r.deferred[op.Flags.Slot()]
	}
	switch {
	case !op.Flags.Has(analysis.Completes):
		for op.Flags.Slot() >= len(r.deferred) {
			r.deferred = append(r.deferred, deferredVerdict{})
		}
		r.deferred[op.Flags.Slot()] = verdict
	case !verdict.present:
	case op.Flags.Has(analysis.Deferred):
		r.completeDeferred(number, op, &verdict.Verdict)
	default:
		r.endBlocking(op, &verdict.Verdict)
	}
}

// completeDeferred finds waits for non-blocking collectives: the completing call waits until the cause begins.
func (r *resolver) completeDeferred(number int64, op *analysis.Op, v *analysis.Verdict) {
	if op.Flags.Has(analysis.Polls) || v.Flags&analysis.IsCause != 0 {
		return
	}
	c := r.callOf(op)
	if length := c.waitUntil(v.CauseTime); c.collective.losesTo(length, v.Cause.Rank()) {
		c.collective = candidate{
			length: length, metric: metric.WaitNonblockingCollective, number: number,
			cause: v.Cause, causeCall: v.CauseCall, causeOffThread: v.Flags&analysis.CauseOffThread != 0,
		}
	}
}

func completionMetric(wait metric.ID) metric.ID {
	switch wait {
	case metric.None:
		return metric.InitCompletion
	case metric.WaitBarrier:
		return metric.BarrierCompletion
	case metric.WaitNxN:
		return metric.NxNCompletion
	default:
		return metric.None
	}
}

// endBlocking charges a member of a blocking collective, and makes its point and its part of the cause's.
func (r *resolver) endBlocking(op *analysis.Op, v *analysis.Verdict) {
	at := analysis.CellAt(r.rank, op.Thread, r.paths[op.Path])
	if m := completionMetric(v.Metric); m != metric.None {
		r.ledger.AddTicks(at, m, r.shard.InScope(at.Path(), v.End-v.Completion, v.End))
	}
	stop := min(v.CauseTime, v.End)
	own := analysis.Point{Record: v.Record | 1, Flags: analysis.MeetsPartner, Partner: v.Cause, Row: op.Row, Skip: op.Length - v.Completion, Stop: stop}
	cause := analysis.Point{Record: v.Cause, Flags: analysis.MeetsPartner, Partner: v.Record, Row: v.CauseCall.Row, Skip: v.CauseCall.Length - v.CauseCompletion, Stop: stop}
	if v.Flags&analysis.Mutual != 0 {
		own.Flags, own.Party, cause.Flags = analysis.MeetsParty, v.Party, 0
	}
	causeOnThread := v.Flags&analysis.CauseOffThread == 0
	if stop > v.Begin && v.Metric != metric.None {
		linked := op.Thread == 0 && causeOnThread
		r.charge(at, v.Metric, v.Begin, stop, linked)
		if linked {
			own.Flags, own.Length, own.Metric = own.Flags|analysis.Waited, stop-v.Begin, v.Metric
			cause.Flags |= analysis.Caused
		}
	}
	if op.Thread == 0 {
		*r.points.Add(r.shard.Tray(r.rank)) = own
	}
	if causeOnThread && cause.Flags != 0 {
		*r.points.Add(r.shard.Tray(v.Cause.Rank())) = cause
	}
}
