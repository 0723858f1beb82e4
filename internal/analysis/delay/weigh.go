package delay

import (
	"math"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

type weigher struct {
	shard      *analysis.Shard
	ledger     *analysis.Ledger
	waits      table.Cursor[analysis.Wait]
	moved      table.Cursor[movedWait]
	intervals  table.Cursor[interval]
	waiterWork table.Cursor[work]
	inner      table.Cursor[waitRange]
	shared     sharedReader
	causeWork  *table.Table[work]
	// workFrom is the first row of causeWork from each shard.
	workFrom            flatmap.Map
	fetched, sharedWork []work

	inheritors *table.Writer[inheritor]
	delays     *table.Writer[work]
	covers     *table.Mailer[cover]
	records    *table.Sorter[sweepRecord]

	// own is the waiter's vector by call path, and ownPaths lists its entries. excess is the delay vector.
	own      []trace.Ticks
	ownPaths []analysis.PathID
	excess   []work
	// waiterPart and causePart are the main lanes' parts of the next wait's intervals.
	waiterPart, causePart part

	lane   trace.Lane
	number int64
	// latestStop is the greatest stop among the lane's waits so far.
	latestStop trace.Ticks
	disordered []trace.Lane
}

type part struct {
	reply
	work []work
}

func (p *part) clear() { p.Count, p.InnerTime, p.LateTime, p.Flags, p.work = 0, 0, 0, 0, p.work[:0] }

// Weigh compares each waiter's work with its cause's, and charges all that does not depend on other waits.
// It returns the lanes whose waits do not stop in the order of their points, as when calls are nested.
func Weigh(s *analysis.Shard) (disordered []trace.Lane) {
	w := &weigher{
		shard: s, ledger: analysis.NewLedger(s, analysis.Charges), waits: analysis.Waits.Cursor(s.In, int64(s.Index)),
		moved: movedWaits.Cursor(s.In, 0), intervals: intervals.Cursor(s.In, 0), waiterWork: waiterWork.Cursor(s.In, 0), inner: innerWaits.Cursor(s.In, 0),
		shared: newSharedReader(s), causeWork: causeWork.Table(s.In).Open(0),
		inheritors: inheritors.Writer(s.Out, s.ToSelf()), delays: delays.Writer(s.Out, s.ToSelf()),
		covers: covers.BucketMailer(s.Out, s.Index), records: table.NewSorter[sweepRecord](s.WS),
		own: make([]trace.Ticks, len(s.Tree)), lane: trace.NoLane,
	}
	w.causeWork.Keep(math.MaxInt)
	for block := w.causeWork.Blocks() - 1; block >= 0; block-- {
		w.workFrom.Put(w.causeWork.Sender(block), w.causeWork.Start(block))
	}
	sorted := replies.Sorted(s.In)
	for batch := sorted.Batch(); len(batch) > 0; batch = sorted.Batch() {
		var vectors []work
		for i := range batch {
			if int64(len(vectors)) < batch[i].Entries {
				vectors = w.fetch(batch[i:])
			}
			w.take(&batch[i], vectors[:batch[i].Entries])
			vectors = vectors[batch[i].Entries:]
		}
	}
	w.takeUnanswered()
	w.ledger.Flush()
	out := sweepRecords.Writer(s.Out, table.Address{Shard: s.Index, To: int64(s.Index)})
	w.records.Drain(func(r *sweepRecord) { *out.Add() = *r })
	return w.disordered
}

// fetchedRows is how many entries of vectors are enough to fetch together.
const fetchedRows = 1 << 12

// fetch returns the vectors of the first few replies, one after another. They lie scattered, and copying them together lets the cache misses overlap.
func (w *weigher) fetch(batch []reply) []work {
	w.fetched = w.fetched[:0]
	for i := 0; i < len(batch) && len(w.fetched) < fetchedRows; i++ {
		w.fetched = w.appendVector(w.fetched, &batch[i])
	}
	return w.fetched
}

func (w *weigher) appendVector(to []work, r *reply) []work {
	to = slices.Grow(to, int(r.Entries))
	at := w.workFrom.Get(r.Shard) + r.Offset
	for end := at + r.Entries; at < end; {
		rows := w.causeWork.From(at)
		rows = rows[:min(int64(len(rows)), end-at)]
		to, at = append(to, rows...), at+int64(len(rows))
	}
	return to
}

// takeUnanswered goes on to the next wait that has a reply of its own.
func (w *weigher) takeUnanswered() {
	for own := w.intervals.Peek(); own != nil && own.Flags&(unweighed|shared) != 0; own = w.intervals.Peek() {
		wait := w.waits.Peek()
		if own.Flags&shared == 0 {
			w.intervals.Next()
		} else {
			r := w.shared.find(wait.Lane, analysis.KeyOf(wait.Cause, own.Cause))
			w.sharedWork = w.appendVector(w.sharedWork[:0], &r)
			w.causePart.clear()
			w.loadOwn(analysis.NoNode)
			w.weigh(wait, wait.Lane, wait.Length, 0, &r, w.sharedWork)
		}
		w.waits.Next()
	}
}

func (w *weigher) take(r *reply, vector []work) {
	switch w.takeUnanswered(); {
	case r.Flags&ofWaiter != 0:
		w.waiterPart = part{*r, append(w.waiterPart.work[:0], vector...)}
	case r.Flags&ofCause != 0:
		w.causePart = part{*r, append(w.causePart.work[:0], vector...)}
	default:
		if r.Flags&continues == 0 || w.causePart.Waiter|1 != r.Waiter {
			w.causePart.clear()
		}
		isMoved := w.intervals.Peek().Flags&moved != 0
		if w.loadOwn(r.Waiter); isMoved {
			w.weighMoved(r, vector)
			return
		}
		wait := w.waits.Peek()
		w.weigh(wait, wait.Lane, wait.Length, 0, r, vector)
		w.waits.Next()
	}
}

// weighMoved blames nobody for the time before the run, in which a rank waited for another's profiler.
func (w *weigher) weighMoved(r *reply, vector []work) {
	wait := w.moved.Peek()
	if wait.Metric != metric.None {
		w.ledger.AddTicks(analysis.CellAt(wait.Lane, wait.Path), metric.DelayUnexplained, w.shard.InScope(wait.Path, wait.Start-wait.Early, wait.Start))
	}
	w.weigh(&wait.Wait, w.shard.Weighed(wait.Lane), wait.Held, wait.Before, r, vector)
	w.moved.Next()
}

func (w *weigher) loadOwn(waiter analysis.RecordKey) {
	for _, path := range w.ownPaths {
		w.own[path] = 0
	}
	w.ownPaths = w.ownPaths[:0]
	add := func(vector []work) {
		for _, entry := range vector {
			w.own[entry.Path.path()] += entry.Time
			w.ownPaths = append(w.ownPaths, entry.Path.path())
		}
	}
	own := *w.intervals.Peek()
	w.ownPaths = slices.Grow(w.ownPaths, int(own.Entries))
	for w.intervals.Next(); own.Entries > 0; {
		rows := w.waiterWork.Take(own.Entries)
		add(rows)
		own.Entries -= int64(len(rows))
	}
	if own.Flags&continues != 0 && w.waiterPart.Waiter|1 == waiter {
		add(w.waiterPart.work)
	}
}

// compare adds to excess, by call path, how much more the cause worked than the waiter has left to set against it.
func (w *weigher) compare(vector []work) (sum trace.Ticks) {
	w.excess = slices.Grow(w.excess, len(vector))
	for _, entry := range vector {
		more := entry.Time - w.own[entry.Path.path()]
		if w.own[entry.Path.path()] = max(0, -more); more > 0 {
			w.excess, sum = append(w.excess, work{entry.Path, more}), sum+more
		}
	}
	return sum
}

// weigh takes a wait as one of a lane, which it held up for a time. before is as in movedWait.
func (w *weigher) weigh(wait *analysis.Wait, lane trace.Lane, held, before trace.Ticks, r *reply, vector []work) {
	if lane != w.lane {
		w.lane, w.number, w.latestStop = lane, 0, math.MinInt64
	}
	in := inheritor{Wait: analysis.KeyOf(lane, w.number), Path: placeOf(wait.Path, int64(wait.Lane-lane)), Cause: w.shard.Weighed(wait.Cause)}
	var delay, inner trace.Ticks
	// Nothing explains a wait in Finalize.
	if w.excess = w.excess[:0]; wait.Metric != metric.WaitFinalize {
		delay, in.MainEntries = w.compare(w.causePart.work), int64(len(w.excess))
		delay += w.compare(vector)
		inner, in.Lost = r.InnerTime+w.causePart.InnerTime, r.LateTime+w.causePart.LateTime
	}
	in.Sum, in.Entries = delay+inner, int64(len(w.excess))
	s := sharesOf(w.shard, wait, before, in.Sum)
	in.Share = s.charged
	at := analysis.CellAt(wait.Lane, wait.Path)
	lost := in.Lost + chargeDelays(w.shard, w.ledger, &in, 0, w.excess, metric.DelayShortTerm, s.charged)
	w.ledger.AddFloat(at, metric.DelayUnexplained, s.surplus+s.charged*float64(lost))
	if wait.Metric.IsSplit() {
		w.ledger.AddFloat(at, metric.WaitIndirect, s.charged*float64(inner))
		w.ledger.AddFloat(at, metric.WaitDirect, s.charged*float64(delay)+s.surplus)
		in.Split = s.length
	}
	inherits := w.isInner()
	if inherits {
		*w.inheritors.Add() = in
		w.delays.Append(w.excess)
	} else {
		w.ledger.AddTicks(at, metric.WaitTerminal, in.Split)
	}
	if inherits || inner > 0 {
		w.passOn(wait, held, &in, r, inner > 0, s.whole)
	}
	if last := len(w.disordered) - 1; wait.Stop() <= w.latestStop && (last < 0 || w.disordered[last] != lane) {
		w.disordered = append(w.disordered, lane)
	}
	w.latestStop = max(w.latestStop, wait.Stop())
	w.number++
}

// isInner reports whether the current wait may be an inner wait of any other.
func (w *weigher) isInner() bool {
	for inner := w.inner.Peek(); inner != nil && inner.Lane <= w.lane; inner = w.inner.Peek() {
		if inner.Lane == w.lane && w.number < inner.First+inner.Count {
			return w.number >= inner.First
		}
		w.inner.Next()
	}
	return false
}

// passOn hands the sweep a wait that gives cost to others, or may inherit some.
func (w *weigher) passOn(wait *analysis.Wait, held trace.Ticks, in *inheritor, r *reply, gives bool, share float64) {
	record := w.records.Add()
	*record = sweepRecord{Order: -wait.Stop(), Wait: in.Wait, Length: held}
	if !gives {
		return
	}
	record.Inner[0] = waitRange{in.Cause, r.First, r.Count}
	if main := &w.causePart; main.Count > 0 {
		record.Inner[1] = waitRange{mainOf(w.shard, wait.Cause), main.First, main.Count}
	}
	record.Share, record.Sum, record.Flags = in.Share, in.Sum, (r.Flags|w.causePart.Flags)&tied
	for _, inner := range record.Inner {
		if inner.Count > 0 && wait.Metric.IsSplit() {
			*w.covers.Add(w.shard.Bucket(inner.Lane)) = cover{inner, min(1, share)}
		}
	}
}

func mainOf(s *analysis.Shard, lane trace.Lane) trace.Lane { return s.Lanes.Main(s.Lanes.Rank(lane)) }

// shares relates a wait to what explains it. All are 0 for an idle lane, which has lost nothing.
type shares struct {
	// length is the part of the wait that is in scope.
	length trace.Ticks
	// whole is s, the wait's length over the sum of delay and inner waiting, and charged is s for the part in scope.
	whole, charged float64
	// surplus is the part in scope that is longer than anything that could explain it.
	surplus float64
}

func sharesOf(s *analysis.Shard, wait *analysis.Wait, before, sum trace.Ticks) shares {
	if wait.Metric == metric.None {
		return shares{}
	}
	out, fraction := shares{length: s.InScope(wait.Path, wait.Start, wait.Stop())}, 1.0
	if out.length != wait.Length {
		fraction = float64(out.length) / float64(wait.Length)
	}
	switch {
	case sum == 0:
		out.surplus = float64(out.length)
	case sum < wait.Length-before && wait.Metric.IsPairwise():
		out.whole = float64(wait.Length) / float64(wait.Length-before)
		out.surplus = float64(wait.Length-before-sum) * out.whole * fraction
	default:
		out.whole = float64(wait.Length) / float64(sum)
	}
	out.charged = out.whole * fraction
	return out
}

// chargeDelays books a share of a wait's delays from the first-th on. It returns those outside the phase, which can bear no cost.
func chargeDelays(s *analysis.Shard, ledger *analysis.Ledger, in *inheritor, first int64, delays []work, m metric.ID, share float64) (lost trace.Ticks) {
	for i, delay := range delays {
		lane := in.Cause
		if first+int64(i) < in.MainEntries {
			lane = mainOf(s, lane)
		}
		if s.InPhase[delay.Path.path()] {
			ledger.AddFloat(delay.Path.cell(lane), m, share*float64(delay.Time))
		} else {
			lost += delay.Time
		}
	}
	return lost
}
