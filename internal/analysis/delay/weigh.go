package delay

import (
	"math"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// WeighReads is the topics that Weigh reads.
var WeighReads = analysis.Waits.Set() | analysis.WaiterWork.Set() | analysis.CauseWork.Set() | analysis.Replies.Set() | analysis.Heirs.Set()

type weigher struct {
	shard      *analysis.Shard
	waiterWork table.Cursor[analysis.Work]
	heirs      table.Cursor[analysis.Heir]
	causeWork  *table.Table[analysis.Work]
	// workFrom is the first row of causeWork from each shard.
	workFrom []int64
	fetched  []analysis.Work

	weights *table.Writer[analysis.Weight]
	delays  *table.Writer[analysis.Work]
	covers  *table.Mailer[analysis.Cover]
	debts   *table.Sorter[analysis.Debt]

	// own is the waiter's vector by call path, and ownPaths lists its entries.
	own      []trace.Ticks
	ownPaths []analysis.PathID

	rank   trace.Rank
	number int64
	// latestStop is the greatest stop among the rank's waits so far.
	latestStop trace.Ticks
	disordered []trace.Rank
}

// Weigh compares each waiter's work with its cause's, and writes the shard's debts, latest first.
// It returns the ranks whose waits do not stop in the order of their points, as when calls are nested.
func Weigh(s *analysis.Shard) (disordered []trace.Rank) {
	w := &weigher{
		shard: s, heirs: analysis.Heirs.Cursor(s.In, 0), waiterWork: analysis.WaiterWork.Cursor(s.In, 0),
		causeWork: analysis.CauseWork.Table(s.In).Open(0), workFrom: make([]int64, s.Count),
		weights: analysis.Weights.Writer(s.Out, s.Own()), delays: analysis.Delays.Writer(s.Out, s.Own()),
		covers: analysis.Covers.TrayMailer(s.Out, s.Index), debts: table.NewSorter[analysis.Debt](s.WS),
		own: make([]trace.Ticks, len(s.Tree)), rank: trace.NoRank,
	}
	w.causeWork.Keep(math.MaxInt)
	for block := w.causeWork.Blocks() - 1; block >= 0; block-- {
		w.workFrom[w.causeWork.Sender(block)] = w.causeWork.Start(block)
	}
	waits, sorted := analysis.Waits.Cursor(s.In, int64(s.Index)), analysis.Replies.Sorted(s.In)
	for replies := sorted.Batch(); len(replies) > 0; replies = sorted.Batch() {
		vectors := w.fetch(replies)
		for i := range replies {
			w.weigh(waits.Peek(), &replies[i], vectors[:replies[i].Entries])
			waits.Next()
			vectors = vectors[replies[i].Entries:]
		}
	}
	out := analysis.Debts.Writer(s.Out, s.ToCentral())
	w.debts.Drain(func(debt *analysis.Debt) { *out.Add() = *debt })
	return w.disordered
}

// fetch returns the replies' vectors, one after another. They lie scattered, and copying them together lets the cache misses overlap.
func (w *weigher) fetch(replies []analysis.Reply) []analysis.Work {
	w.fetched = w.fetched[:0]
	for i := range replies {
		at := w.workFrom[replies[i].Shard] + replies[i].Offset
		for end := at + replies[i].Entries; at < end; {
			rows := w.causeWork.From(at)
			rows = rows[:min(int64(len(rows)), end-at)]
			w.fetched, at = append(w.fetched, rows...), at+int64(len(rows))
		}
	}
	return w.fetched
}

func (w *weigher) weigh(wait *analysis.Wait, reply *analysis.Reply, causeWork []analysis.Work) {
	if wait.Rank != w.rank {
		w.rank, w.number, w.latestStop = wait.Rank, 0, math.MinInt64
	}
	w.loadOwn(wait.Entries)
	var weight analysis.Weight
	// Nothing explains a wait in Finalize.
	if wait.Metric != metric.WaitFinalize {
		weight = w.compare(reply, causeWork)
	}
	*w.weights.Add() = weight
	if weight.InnerTime > 0 || w.inherits() {
		w.owe(wait, reply, &weight)
	}
	if last := len(w.disordered) - 1; wait.Stop() <= w.latestStop && (last < 0 || w.disordered[last] != wait.Rank) {
		w.disordered = append(w.disordered, wait.Rank)
	}
	w.latestStop = max(w.latestStop, wait.Stop())
	w.number++
}

// inherits reports whether the current wait is an inner wait of any other.
func (w *weigher) inherits() bool {
	for heir := w.heirs.Peek(); heir != nil && heir.Rank <= w.rank; heir = w.heirs.Peek() {
		if heir.Rank == w.rank && w.number < heir.First+heir.Count {
			return w.number >= heir.First
		}
		w.heirs.Next()
	}
	return false
}

// owe hands the sweep a wait that passes cost on, or may inherit some.
func (w *weigher) owe(wait *analysis.Wait, reply *analysis.Reply, weight *analysis.Weight) {
	debt := w.debts.Add()
	*debt = analysis.Debt{Order: -wait.Stop(), Rank: wait.Rank, Number: w.number, Length: wait.Length, Cause: wait.Cause}
	if weight.InnerTime == 0 {
		return
	}
	shares := sharesOf(w.shard, wait, weight)
	debt.Inner, debt.Sum, debt.Share, debt.Tied = reply.Inner, weight.Delay+weight.InnerTime, shares.charged, reply.Tied
	if wait.Metric.IsSplit() {
		*w.covers.Add(w.shard.Tray(wait.Cause)) = analysis.Cover{Rank: wait.Cause, Inner: reply.Inner, Share: shares.whole}
	}
}

func (w *weigher) loadOwn(entries int64) {
	for _, path := range w.ownPaths {
		w.own[path] = 0
	}
	w.ownPaths = w.ownPaths[:0]
	for entries > 0 {
		rows := w.waiterWork.Take(entries)
		for _, work := range rows {
			w.own[work.Path] = work.Time
			w.ownPaths = append(w.ownPaths, work.Path)
		}
		entries -= int64(len(rows))
	}
}

// compare writes the delay vector: by call path, how much more the cause worked than the waiter.
func (w *weigher) compare(reply *analysis.Reply, causeWork []analysis.Work) analysis.Weight {
	weight := analysis.Weight{InnerTime: reply.InnerTime, LateTime: reply.LateTime}
	for _, work := range causeWork {
		if more := work.Time - w.own[work.Path]; more > 0 {
			*w.delays.Add() = analysis.Work{Path: work.Path, Time: more}
			weight.Entries++
			weight.Delay += more
		}
	}
	return weight
}

// shares relates a wait to what explains it.
type shares struct {
	// length is the part of the wait that is in scope, and fraction that part of the whole.
	length, fraction float64
	// whole is s, the wait's length over the sum of delay and inner waiting, and charged is s for the part in scope.
	whole, charged float64
	// surplus is the part in scope that is longer than anything that could explain it.
	surplus float64
}

func sharesOf(s *analysis.Shard, wait *analysis.Wait, weight *analysis.Weight) shares {
	length := float64(s.InScope(wait.Path, wait.Start, wait.Stop()))
	out := shares{length: length, fraction: length / float64(wait.Length)}
	switch sum := weight.Delay + weight.InnerTime; {
	case sum == 0:
		out.surplus = length
	case sum < wait.Length && wait.Metric.IsPairwise():
		out.whole, out.surplus = 1, float64(wait.Length-sum)*out.fraction
	default:
		out.whole = float64(wait.Length) / float64(sum)
	}
	out.charged = out.whole * out.fraction
	return out
}
