package window

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// The topics that Pair reads and writes.
var (
	PairReads  = table.Topics{activeEpochs, lockEpochs}
	PairWrites = ProgressWrites.With(stalls)
)

// linker makes operations depend on others, and offers their calls the waits.
type linker struct {
	*analysis.Recorder
	shard  *analysis.Shard
	offers *table.Mailer[analysis.Offer]
	edges  *table.Sorter[edge]
}

// edge says that an operation cannot be passed before another has begun. Begin and Ready are as in analysis.Dependency.
type edge struct {
	Cause, Reader analysis.RecordKey
	Begin, Ready  trace.Ticks
}

func newLinker(s *analysis.Shard) linker {
	return linker{analysis.NewRecorder(s), s, analysis.Offers.BucketMailer(s.Out, s.Index), table.NewSorter[edge](s.WS)}
}

// link reports whether the reader waited.
func (l *linker) link(reader, cause *site, m metric.ID) bool {
	return l.linkAt(reader, cause, cause.Enter, m)
}

// linkAt is for a cause that may take effect just before its operation.
func (l *linker) linkAt(reader, cause *site, at trace.Ticks, m metric.ID) bool {
	*l.edges.Add() = edge{cause.Record, reader.Record, at - cause.Enter, at - reader.Enter}
	if at <= reader.Enter {
		return false
	}
	main := l.shard.Lanes.Main(l.rankOf(reader))
	*l.offers.Add(l.shard.Bucket(main)) = analysis.Offer{
		Order: analysis.KeyOf(main, reader.Record.Number()), Metric: m, Cause: cause.Record, Time: at, CauseCall: cause.Call,
	}
	return true
}

func (l *linker) rankOf(s *site) trace.Rank { return l.shard.Lanes.Rank(s.Record.Lane()) }

// finish makes a node of each cause.
func (l *linker) finish() {
	var readers []edge
	depend := func() {
		for i, e := range readers {
			if i == 0 {
				l.Depend(e.Cause, e.Cause, analysis.Role(0).With(1, 0)).Begin = e.Begin
			}
			l.Depend(e.Reader, e.Cause, analysis.Role(0).With(0, len(readers))).Ready = e.Ready
		}
		readers = readers[:0]
	}
	l.edges.Drain(func(e *edge) {
		if len(readers) > 0 && readers[0].Cause != e.Cause {
			depend()
		}
		readers = append(readers, *e)
	})
	depend()
	l.Flush()
}

type pairer struct {
	linker
	stalls *table.Mailer[stall]
	// group holds the epochs with one key, and order sorts them.
	group *table.Spill[epoch]
	order *table.Sorter[orderedEpoch]
}

type orderedEpoch struct {
	Order int64
	Epoch epoch
}

// Pair takes the epochs that were sent to this shard.
func Pair(s *analysis.Shard) {
	p := &pairer{newLinker(s), stalls.BucketMailer(s.Out, s.Index), table.NewSpill[epoch](s.WS), table.NewSorter[orderedEpoch](s.WS)}
	p.eachGroup(activeEpochs, p.pairActive)
	p.eachGroup(lockEpochs, p.pairLocks)
	p.finish()
}

func (p *pairer) eachGroup(topic table.Topic[epoch], pair func()) {
	rows := topic.Sorted(p.shard.In)
	for row := rows.Peek(); row != nil; {
		for key := row.Key; row != nil && row.Key == key; row = rows.Peek() {
			*p.group.Add() = *row
			rows.Next()
		}
		pair()
		p.group.Reset()
	}
}

// inOrder visits the group. Epochs with the same order are of different ranks only by a tie, and then the lowest comes first.
func (p *pairer) inOrder(order func(*epoch) int64, visit func(*epoch)) {
	for i := range p.group.Len() {
		e := p.group.At(i)
		*p.order.Add() = orderedEpoch{order(e), *e}
	}
	p.order.Drain(func(o *orderedEpoch) { visit(&o.Epoch) })
}

// sortByRank makes ties independent of the shards that the epochs came from.
func (p *pairer) sortByRank() {
	for i := range p.group.Len() {
		e := p.group.At(i)
		*p.order.Add() = orderedEpoch{int64(e.Open.Record), *e}
	}
	p.group.Reset()
	p.order.Drain(func(o *orderedEpoch) { *p.group.Add() = o.Epoch })
}

// waits links a call of an origin to its cause. If it waited for that, it did not stall on its target.
func (p *pairer) waits(reader, cause *site, m metric.ID, target trace.Rank) {
	if p.link(reader, cause, m) && target != trace.NoRank {
		*p.stalls.Add(p.shard.Bucket(p.shard.Lanes.Main(target))) = stall{target, *reader, explained}
	}
}

// pairActive matches the k-th exposure of a target to an origin with the k-th access of that origin to it.
func (p *pairer) pairActive() {
	const numberBits = 40
	order := func(e *epoch) int64 {
		origin := e.Peer
		if e.Role == access {
			origin = p.rankOf(&e.Open)
		}
		return int64(origin)<<numberBits | e.Number<<1 | int64(e.Role)
	}
	var exposed *epoch
	var last epoch
	p.inOrder(order, func(e *epoch) {
		if e.Role == exposure {
			last, exposed = *e, &last
			return
		}
		if exposed == nil || order(exposed)+1 != order(e) {
			return
		}
		if waiter := e.waiter(exposed.Open.Enter); waiter != nil {
			p.waits(waiter, &exposed.Open, metric.LatePost, e.Peer)
		}
		p.awaitComplete(&exposed.Close, e)
	})
}

// awaitComplete has a target wait for an origin to begin completing. That call may itself wait for another
// target's post. So a target that is still there when a long one is about to return has waited for its end.
func (p *pairer) awaitComplete(wait *site, e *epoch) {
	switch until := min(e.Close.Leave(), wait.Leave()); {
	case e.Done.Record == analysis.NoNode || until < e.Done.Enter:
	case e.Returned.Record != analysis.NoNode && e.Close.Leave()-until <= (until-e.Close.Enter)/soon:
		p.linkAt(wait, &e.Returned, until, metric.EarlyWait)
	default:
		p.link(wait, &e.Done, metric.EarlyWait)
	}
}
