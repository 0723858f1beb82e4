package profile

import (
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
)

// Spread is a time over the ranks that have records. One that never ran the code counts with 0. Ties go to the lowest rank.
type Spread struct {
	Least     float64 `json:"least"`
	Mean      float64 `json:"mean"`
	Most      float64 `json:"most"`
	LeastRank int     `json:"least_rank"`
	MostRank  int     `json:"most_rank"`
}

// tally builds spreads from one rank after another, in time that goes with the cells and not with ranks × call paths.
// It numbers the recorded ranks from 0, in turns.
type tally struct {
	rows    []tallyRow
	touched []int
}

type tallyRow struct {
	// onRank is the sum in the turn at hand. In the Spread so far, Mean is a sum and ranks are turns.
	onRank float64
	Spread
	// turns counts those from the first in which it has had a value, up to the first without.
	turns   int
	touched bool
}

func newTally(rows int) *tally { return &tally{rows: make([]tallyRow, rows)} }

func (t *tally) add(i int, value float64) {
	row := &t.rows[i]
	if row.onRank += value; !row.touched {
		row.touched, t.touched = true, append(t.touched, i)
	}
}

func (t *tally) endTurn(turn int) {
	for _, i := range t.touched {
		row := &t.rows[i]
		if row.Mean += row.onRank; row.onRank > row.Most {
			row.Most, row.MostRank = row.onRank, turn
		}
		if row.turns == turn {
			if row.turns++; turn == 0 || row.onRank < row.Least {
				row.Least, row.LeastRank = row.onRank, turn
			}
		}
		row.onRank, row.touched = 0, false
	}
	t.touched = t.touched[:0]
}

// spread takes the rank of each turn.
func (t *tally) spread(i int, ranks []int) Spread {
	if len(ranks) == 0 {
		return Spread{}
	}
	s := t.rows[i].Spread
	if missed := t.rows[i].turns; missed < len(ranks) {
		s.Least, s.LeastRank = 0, missed
	}
	// Rounding must not put the mean of equal times outside them.
	return Spread{s.Least, min(max(s.Mean/float64(len(ranks)), s.Least), s.Most), s.Most, ranks[s.LeastRank], ranks[s.MostRank]}
}

// times has a tally for each Spread of a profile.
type times struct {
	own, inclusive                                *tally
	functionOwn, functionInclusive, withLibraries *tally
	sites                                         *tally
}

// readTimes goes once through the cells of time, which come by rank.
func (b *builder) readTimes() error {
	paths, functions := len(b.tree), len(b.Functions)
	t := times{newTally(paths), newTally(paths), newTally(functions), newTally(functions), newTally(functions), newTally(len(b.all))}
	var ranks []int
	for rank := range b.summary.Ranks {
		if _, unrecorded := slices.BinarySearch(b.summary.Unrecorded, rank); !unrecorded {
			ranks = append(ranks, rank)
		}
	}
	turn := 0
	err := result.ReadRows(b.tables, result.CellTable(metric.Time.Name()), func(c result.Cell) error {
		for ; turn < len(ranks) && int64(ranks[turn]) < c.Rank; turn++ {
			b.endRank(&t, turn)
		}
		if turn == len(ranks) || int64(ranks[turn]) != c.Rank || !b.hasPath(c.Path) || !isAmount(c.Value) {
			return b.damaged("cells", c)
		}
		t.own.add(int(c.Path), c.Value)
		return nil
	})
	b.endRank(&t, turn)
	for path := range b.nodes {
		b.nodes[path].Own, b.nodes[path].Inclusive = t.own.spread(path, ranks), t.inclusive.spread(path, ranks)
	}
	for i := range b.Functions {
		f := &b.Functions[i]
		f.Own, f.Inclusive, f.WithLibraries = t.functionOwn.spread(i, ranks), t.functionInclusive.spread(i, ranks), new(t.withLibraries.spread(i, ranks))
	}
	for i := range b.all {
		b.all[i].Time = t.sites.spread(i, ranks)
	}
	return err
}

// endRank derives all of a rank's times from its own times by call path.
func (b *builder) endRank(t *times, turn int) {
	for _, path := range t.own.touched {
		own := t.own.rows[path].onRank
		t.inclusive.add(path, own)
		t.functionOwn.add(b.function[path], own)
		t.withLibraries.add(b.function[b.owner[path]], own)
	}
	for i := 0; i < len(t.inclusive.touched); i++ {
		if parent := b.tree[t.inclusive.touched[i]].Parent; parent > 0 {
			t.inclusive.add(parent, 0)
		}
	}
	slices.Sort(t.inclusive.touched)
	for _, path := range slices.Backward(t.inclusive.touched) {
		inclusive := t.inclusive.rows[path].onRank
		if parent := b.tree[path].Parent; parent > 0 && path > 0 {
			t.inclusive.add(parent, inclusive)
		}
		if path == 0 || b.outermost[path] {
			t.functionInclusive.add(b.function[path], inclusive)
		}
		if call := b.callOf[path]; call.begins {
			t.sites.add(call.site, inclusive)
		}
	}
	for _, each := range []*tally{t.own, t.inclusive, t.functionOwn, t.functionInclusive, t.withLibraries, t.sites} {
		each.endTurn(turn)
	}
}
