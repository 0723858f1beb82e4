package export

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// graph is the critical path with its loops folded: one node for each call site on each rank, however often it is passed.
type graph struct {
	*profile
	fold
	inCall []bool
	nodes  map[place]*node
	edges  map[link]*edge
}

// place is a site on a rank. Either may be folded.
type place struct{ rank, site int64 }

type node struct {
	place
	id int
	// ticks is the time that the path spends inside the call.
	ticks        int64
	ranks, sites map[int64]bool
	first, last  bool
}

// link identifies an edge. Its wait is computation on one rank, or else the kind of wait at which the path changed rank or thread.
type link struct {
	from, to place
	wait     metric.ID
}

const (
	computation metric.ID = -2
	// unknownWait is for a change of rank whose wait is not stored.
	unknownWait = metric.None
	// otherThread is for a change of thread at which none waited but an idle one.
	otherThread metric.ID = -3
)

type edge struct {
	link
	// ticks is time on the path for computation, and otherwise the time that was waited.
	ticks, count int64
	// work splits computation by call path.
	work map[int64]int64
}

func newGraph(ctx context.Context, job Job, o Options) (*graph, error) {
	p, err := newProfile(job, o)
	if err != nil {
		return nil, err
	}
	g := &graph{profile: p, inCall: p.tree.InCommunication(), nodes: map[place]*node{}, edges: map[link]*edge{}}
	if g.fold, err = g.chooseFold(cmp.Or(o.Nodes, defaultNodes)); err != nil {
		return nil, err
	}
	if err := g.passages(g.addPassage); err != nil {
		return nil, err
	}
	if err := withWorkspace(ctx, g.addHandovers); err != nil {
		return nil, err
	}
	g.skipMinorCalls()
	for id, n := range g.sortedNodes() {
		n.id = id
	}
	return g, nil
}

// passages visits those of one rank after another.
func (p *profile) passages(visit func(result.Passage)) error {
	for shard := range p.Summary.Shards {
		err := result.ReadRows(p.Tables, result.PassageTable(shard), func(row result.Passage) error {
			if !p.hasRank(int64(row.Rank)) || !p.hasPath(row.From) || !p.hasPath(row.To) || !p.hasPath(row.Path) && row.Path != result.Trips {
				return damaged("its critical path has the impossible part %+v", row)
			}
			visit(row)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *graph) node(rank trace.Rank, site int64) *node {
	at := g.place(int64(rank), site)
	n := g.nodes[at]
	if n == nil {
		n = &node{place: at, ranks: map[int64]bool{}, sites: map[int64]bool{}}
		g.nodes[at] = n
	}
	n.ranks[int64(rank)], n.sites[site] = true, true
	return n
}

func (g *graph) edge(from, to *node, wait metric.ID) *edge {
	l := link{from.place, to.place, wait}
	if g.edges[l] == nil {
		g.edges[l] = &edge{link: l, work: map[int64]int64{}}
	}
	return g.edges[l]
}

func (g *graph) addPassage(row result.Passage) {
	from, to := g.node(row.Rank, row.From), g.node(row.Rank, row.To)
	switch {
	case row.Path == result.Trips:
		g.edge(from, to, computation).count += row.Value
	case g.inCall[row.Path]:
		from.ticks += row.Value
	default:
		e := g.edge(from, to, computation)
		e.ticks += row.Value
		e.work[row.Path] += row.Value
	}
}

// arrival is a stint, keyed by time, with the wait that ended as it began.
type arrival struct {
	at     trace.Ticks
	stint  result.Stint
	wait   metric.ID
	waited trace.Ticks
}

// addHandovers joins the end of each stint to the start of the next.
func (g *graph) addHandovers(ws *table.Workspace) error {
	arrivals := table.NewSorter[arrival](ws)
	for shard := range g.Summary.Shards {
		if err := g.readArrivals(shard, arrivals); err != nil {
			return err
		}
	}
	// A job's window or phase may hold a change of rank and no time beside it. Such a change is left out.
	var from *node
	started, fromRank := false, trace.NoRank
	arrivals.Drain(func(a *arrival) {
		rank := int64(a.stint.Rank)
		switch to := g.nodes[g.place(rank, a.stint.Entered)]; {
		case to == nil || a.stint.InScope == 0:
		case !started:
			to.first = true
		case from != nil:
			if a.wait == unknownWait && a.stint.Rank == fromRank {
				a.wait = otherThread
			}
			e := g.edge(from, to, a.wait)
			e.ticks, e.count = e.ticks+int64(a.waited), e.count+1
		}
		from, fromRank, started = g.nodes[g.place(rank, a.stint.Left)], a.stint.Rank, true
	})
	if from != nil && g.Summary.Window() == nil && g.Summary.Request.Phase == "" {
		from.last = true
	}
	return nil
}

// readArrivals merges a shard's stints with its waits, which are both ordered by rank, thread and time.
func (g *graph) readArrivals(shard int, arrivals *table.Sorter[arrival]) error {
	var waits waitCursor
	defer waits.close()
	err := result.ReadRows(g.Tables, result.StintTable(shard), func(s result.Stint) error {
		if !g.hasRank(int64(s.Rank)) || !g.hasPath(s.Entered) || !g.hasPath(s.Left) {
			return damaged("its critical path has the impossible part %+v", s)
		}
		if waits.next == nil {
			waits.open(g.Tables, shard)
		}
		a := arrival{at: s.From, stint: s, wait: unknownWait}
		if w := waits.seek(s); w != nil && w.Rank == s.Rank && w.Thread == s.Thread && w.Start < s.From && w.Metric.IsWait() {
			a.wait, a.waited = w.Metric, w.Length
		}
		*arrivals.Add() = a
		return nil
	})
	return errors.Join(err, waits.err)
}

// waitCursor moves forwards through a shard's waits.
type waitCursor struct {
	next func() ([]result.Wait, bool)
	stop func()
	rows []result.Wait
	err  error
}

func (c *waitCursor) open(tables result.PageReader, shard int) {
	c.next, c.stop = iter.Pull(func(yield func([]result.Wait) bool) {
		var rows []result.Wait
		c.err = result.PagesFrom(tables, result.WaitTable(shard), nil, func(_, page []byte) (err error) {
			if rows, err = result.DecodePage(rows, page); err == nil && !yield(rows) {
				return result.ErrStop
			}
			return err
		})
	})
}

// seek returns the first wait that stops at or after a stint's start on its thread, or that is on a later thread.
func (c *waitCursor) seek(s result.Stint) *result.Wait {
	for more := true; more; c.rows, more = c.next() {
		for ; len(c.rows) > 0; c.rows = c.rows[1:] {
			if w := &c.rows[0]; cmp.Or(cmp.Compare(w.Rank, s.Rank), cmp.Compare(w.Thread, s.Thread), cmp.Compare(w.Stop(), s.From)) >= 0 {
				return w
			}
		}
	}
	return nil
}

func (c *waitCursor) close() {
	if c.stop != nil {
		c.stop()
	}
}

// comparePlaces puts what is folded last.
func comparePlaces(a, b place) int {
	return cmp.Or(cmp.Compare(uint64(a.rank), uint64(b.rank)), cmp.Compare(uint64(a.site), uint64(b.site)))
}

func (g *graph) sortedNodes() []*node {
	return slices.SortedFunc(maps.Values(g.nodes), func(a, b *node) int { return comparePlaces(a.place, b.place) })
}

func (g *graph) sortedEdges() []*edge {
	return slices.SortedFunc(maps.Values(g.edges), func(a, b *edge) int {
		return cmp.Or(comparePlaces(a.from, b.from), comparePlaces(a.to, b.to), cmp.Compare(a.wait, b.wait))
	})
}
