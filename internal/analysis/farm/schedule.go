package farm

import (
	"math"
	"sort"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Question asks how long a farm would take.
type Question struct {
	Pools    []Pool
	Variants []Variant
	// Useful asks for the number of workers past which more do not help.
	Useful bool
}

// Pool is a master with the workers that it feeds.
type Pool struct {
	Master trace.Rank
	// Begin counts from that of the farm.
	Begin trace.Ticks
	// Weight decides its share of the workers.
	Weight   float64
	MeanTask trace.Ticks
	// InRounds is set for a master that works in rounds, and Answer is then its time for each answer.
	InRounds bool
	Answer   trace.Ticks
}

// Variant is a farm that might have been.
type Variant struct {
	Workers int
	// Even makes all of a master's tasks the same size.
	Even bool
	// Faster divides the masters' time, unless it is 0.
	Faster int
}

// Answer has the length of each variant's span.
type Answer struct {
	Spans  []trace.Ticks
	Useful int
}

// Pools lists the masters that hand out tasks. Workers that serve several are divided by the work.
func (f *Farm) Pools() []Pool {
	begin, _ := f.Span()
	shared, workers := f.Total().Shared, map[trace.Rank]float64{}
	for _, w := range f.Workers {
		workers[w.Master]++
	}
	var pools []Pool
	for _, m := range f.Masters {
		if load := f.Handed[m.Rank]; load.Tasks > 0 {
			pool := Pool{Master: m.Rank, Begin: m.Begin - begin, Weight: workers[m.Rank], MeanTask: load.Work / trace.Ticks(load.Tasks)}
			if pool.InRounds = f.InRounds(m); pool.InRounds {
				pool.Answer = m.Collecting / trace.Ticks(max(1, load.Tasks-m.Rounds))
			}
			if shared {
				pool.Weight = float64(1 + load.Work)
			}
			pools = append(pools, pool)
		}
	}
	return pools
}

// turn is a dispatch with what came of it.
type turn struct {
	dispatch
	Work, After, Out, Back trace.Ticks
}

// noMessage is the Work of a turn in which the master only collects.
const noMessage trace.Ticks = -2

type scheduler struct {
	pools []Pool
	turns *table.Spill[turn]
	// ends holds where each pool's turns end.
	ends []int64
	// work is that of all tasks.
	work trace.Ticks
	// asking holds the workers by when their next request arrives, with when they are free.
	asking table.Heap[trace.Ticks]
}

const (
	// mostWorkers bounds the search for the useful number.
	mostWorkers = 1 << 20
	// closeEnough is how near to the best time counts as no further help.
	closeEnough = 1.02
)

// Schedule hands each task, in the measured order, to the worker that asks first.
func Schedule(s *analysis.Shard, q *Question) Answer {
	c := &scheduler{pools: q.Pools, turns: table.NewSpill[turn](s.WS)}
	c.join(s)
	var answer Answer
	for _, v := range q.Variants {
		answer.Spans = append(answer.Spans, c.span(v))
	}
	if q.Useful {
		enough := trace.Ticks(closeEnough * float64(c.span(Variant{Workers: mostWorkers})))
		suffices := func(workers int) bool { s.WS.Poll(); return c.span(Variant{Workers: workers}) <= enough }
		// Fewer workers could not do the work in that time if they never waited, and few more are needed.
		first := max(len(q.Pools), int(min(c.work/max(1, enough), mostWorkers)))
		limit := first
		for step := 1; limit < mostWorkers && !suffices(limit); step *= 2 {
			first, limit = limit+1, limit+step
		}
		answer.Useful = first + sort.Search(limit-first, func(i int) bool { return suffices(first + i) })
	}
	return answer
}

// join pairs dispatches with tasks. A send that began no task, such as a header, is charged to the next.
func (c *scheduler) join(s *analysis.Shard) {
	sorted := tasks.Sorted(s.In)
	for _, pool := range c.pools {
		var carried dispatch
		dispatches.Each(s.In, int64(pool.Master), func(d *dispatch) {
			if carried.Service > 0 {
				carried.Service += d.Before
			} else {
				carried.Before += d.Before
			}
			carried.Service, carried.Meets = carried.Service+d.Service, carried.Meets|d.Meets
			carried.Collecting, carried.Ends = carried.Collecting+d.Collecting, carried.Ends|d.Ends
			for sorted.Peek() != nil && sorted.Peek().Send < d.Send {
				sorted.Next()
			}
			if t := sorted.Peek(); t != nil && t.Send == d.Send {
				*c.turns.Add(), carried = turn{carried, t.Work, t.After, t.Out, t.Back}, dispatch{}
				c.work += max(0, t.Work)
			}
		})
		*c.turns.Add() = turn{dispatch: carried, Work: noMessage}
		c.ends = append(c.ends, c.turns.Len())
	}
}

func (c *scheduler) span(v Variant) trace.Ticks {
	var weight float64
	for _, pool := range c.pools {
		weight += pool.Weight
	}
	var span trace.Ticks
	var first int64
	left := v.Workers
	for i, pool := range c.pools {
		workers := max(1, min(int(math.Round(float64(left)*pool.Weight/weight)), left-(len(c.pools)-1-i)))
		own := Variant{workers, v.Even, max(1, v.Faster)}
		if pool.InRounds {
			span = max(span, pool.Begin+c.serveRounds(first, c.ends[i], own, &pool))
		} else {
			span = max(span, pool.Begin+c.serve(first, c.ends[i], own, pool.MeanTask))
		}
		first, left, weight = c.ends[i], left-workers, weight-pool.Weight
	}
	return span
}

// serve plays one master's turns, and returns when all is done.
func (c *scheduler) serve(first, end int64, v Variant, meanTask trace.Ticks) trace.Ticks {
	// now is the master's clock, and done the latest end of a task.
	var now, done trace.Ticks
	c.asking = c.asking[:0]
	for i := first; i < end; i++ {
		t := *c.turns.At(i)
		if v.Faster > 1 {
			t.Before, t.Service = t.Before/trace.Ticks(v.Faster), t.Service/trace.Ticks(v.Faster)
		}
		now += t.Before
		if t.Meets != 0 {
			now, c.asking = max(now, done), c.asking[:0]
		}
		var free trace.Ticks
		// A worker without a task asks at once. Preferring one that is back already keeps the heap small.
		if len(c.asking) > 0 && (t.Work < 0 || len(c.asking) >= v.Workers || c.asking[0].Value <= now) {
			request := c.asking.Pop()
			now, free = max(now, trace.Ticks(request.Key)), request.Value
		}
		if now += t.Service; t.Work < 0 {
			continue
		}
		if v.Even {
			t.Work, t.After = meanTask, 0
		}
		asks := max(now+t.Out, free) + t.Work
		free = asks + max(t.Back, t.After)
		c.asking.Push(int64(asks+t.Back), i, free)
		done = max(done, free)
	}
	return max(now, done)
}

// serveRounds is serve for a master that collects all answers once each worker has a task. With other workers, its rounds have another size.
func (c *scheduler) serveRounds(first, end int64, v Variant, pool *Pool) (now trace.Ticks) {
	faster, between := trace.Ticks(v.Faster), c.betweenRounds(first, end, pool)
	c.asking = c.asking[:0]
	for i := first; i < end; i++ {
		t := *c.turns.At(i)
		if t.Work < 0 || len(c.asking) == v.Workers {
			for len(c.asking) > 0 {
				now = max(now, trace.Ticks(c.asking.Pop().Key)) + pool.Answer/faster
			}
			if t.Work >= 0 {
				now += between / faster
			}
		}
		if t.Work < 0 {
			now += t.handing(pool) / faster
			continue
		}
		now += max(0, t.handing(pool)-trace.Ticks(t.Ends)*between) / faster
		if v.Even {
			t.Work = pool.MeanTask
		}
		c.asking.Push(int64(now+t.Out+t.Work+t.Back), i, 0)
	}
	return now
}

// handing is the master's time in a turn, without that for the answers.
func (t *turn) handing(pool *Pool) trace.Ticks {
	return t.Before + max(0, t.Service-t.Collecting-trace.Ticks(t.Ends)*pool.Answer)
}

// betweenRounds is how much longer the master takes over the first task of a round than over another.
func (c *scheduler) betweenRounds(first, end int64, pool *Pool) trace.Ticks {
	var time, count [2]trace.Ticks
	for i := first + 1; i < end; i++ {
		if t := c.turns.At(i); t.Work >= 0 {
			time[t.Ends], count[t.Ends] = time[t.Ends]+t.handing(pool), count[t.Ends]+1
		}
	}
	return max(0, time[1]/max(1, count[1])-time[0]/max(1, count[0]))
}
