package analysistest

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"strconv"
	"testing"

	"longpole/internal/analysis"
	"longpole/internal/analysis/collective"
	"longpole/internal/analysis/critpath"
	"longpole/internal/analysis/delay"
	"longpole/internal/analysis/scan"
	"longpole/internal/analysis/waits"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Cells holds a metric's values under keys such as "Recv@1": the innermost region and the rank.
type Cells map[string]float64

// Expect fails the test unless each of the given metrics has exactly those cells, in one shard and in one for each rank.
func (t *Trace) Expect(tb testing.TB, want map[metric.ID]Cells) {
	tb.Helper()
	for _, shards := range []int{1, len(t.events)} {
		got := t.analyse(tb, shards)
		for m, cells := range want {
			same := len(got[m]) == len(cells)
			for key, value := range cells {
				same = same && math.Abs(got[m][key]-value) < 1e-9
			}
			if !same {
				tb.Errorf("%s in %d shards is %v, want %v", m.Name(), shards, got[m], cells)
			}
		}
	}
}

// job runs tasks one after another, with blobs in memory.
type job struct {
	tb     testing.TB
	shards []analysis.Shard
	blobs  [][]byte
	parts  map[int][]table.Part
}

type blob struct {
	io.ReaderAt
	io.Closer
}

func (j *job) task(s analysis.Shard, work func(*analysis.Shard)) {
	var out bytes.Buffer
	open := func(name string) (table.Blob, error) {
		i, err := strconv.Atoi(name)
		return blob{bytes.NewReader(j.blobs[i]), io.NopCloser(nil)}, err
	}
	err := table.Run(j.tb.Context(), j.tb.TempDir(), 1<<20, func(ws *table.Workspace) error {
		var parts []table.Part
		for _, address := range []int{s.Index, analysis.Everyone, analysis.Central} {
			parts = append(parts, j.parts[address]...)
		}
		s.WS, s.In, s.Out = ws, table.NewInbox(ws, open, parts, math.MaxUint64), table.NewOutbox(ws, &out)
		work(&s)
		sections, _ := s.Out.Finish()
		for _, section := range sections {
			j.parts[section.Shard] = append(j.parts[section.Shard], table.Part{Blob: strconv.Itoa(len(j.blobs)), Offset: section.Offset, Length: section.Length})
		}
		j.blobs = append(j.blobs, out.Bytes())
		return nil
	})
	if err != nil {
		j.tb.Fatal(err)
	}
}

func (j *job) stage(work func(*analysis.Shard)) {
	for _, s := range j.shards {
		j.task(s, work)
	}
}

func (t *Trace) scan(tb testing.TB, shards int) (*job, []analysis.Facts) {
	j, shardOf := &job{tb: tb, parts: map[int][]table.Part{}}, make([]int32, len(t.events))
	for rank := range shardOf {
		shardOf[rank] = int32(rank * shards / len(shardOf))
	}
	ranks, trayOf := analysis.Layout(shardOf, shards)
	for i := range ranks {
		j.shards = append(j.shards, analysis.Shard{Index: i, Count: shards, Ranks: ranks[i], ShardOf: shardOf, TrayOf: trayOf, Defs: &t.defs, Scope: analysis.WholeRun})
	}
	var trees []result.CallTree
	var facts []analysis.Facts
	j.stage(func(s *analysis.Shard) {
		summary, err := scan.Run(s, t)
		table.Check(err)
		trees, facts = append(trees, summary.Tree), append(facts, summary.Facts...)
	})
	tree, paths := scan.MergeTrees(trees)
	for i := range j.shards {
		j.shards[i].Tree, j.shards[i].Paths, j.shards[i].InPhase = tree, paths[i], analysis.Under(tree, "")
	}
	return j, facts
}

func (t *Trace) analyse(tb testing.TB, shards int) (cells [metric.Count]Cells) {
	j, facts := t.scan(tb, shards)
	j.stage(collective.Run)
	j.stage(func(s *analysis.Shard) { waits.Run(s) })
	exits := map[critpath.Spot]critpath.Spot{}
	j.stage(func(s *analysis.Shard) {
		builder := critpath.NewBuilder(s)
		delay.Link(s, builder)
		builder.Finish(func(f critpath.Fragment) { exits[f.Entry] = f.Exit })
	})
	var disordered []trace.Rank
	j.stage(func(s *analysis.Shard) { disordered = append(disordered, delay.Weigh(s)...) })
	j.task(j.shards[0], func(s *analysis.Shard) {
		delay.Sweep(s, disordered)
		critpath.Stitch(s, facts, func(entry critpath.Spot) (critpath.Spot, bool) {
			exit, ok := exits[entry]
			return exit, ok
		})
	})
	j.stage(func(s *analysis.Shard) {
		ledger := analysis.NewLedger(s, analysis.Charges)
		critpath.Charge(s, ledger)
		delay.Charge(s, ledger)
		ledger.Flush()
	})
	j.stage(analysis.Tally)
	j.task(j.shards[0], func(s *analysis.Shard) {
		for rank := range facts {
			analysis.Cells.Each(s.In, int64(rank), func(c *analysis.Cell) {
				if cells[c.Key.Metric()] == nil {
					cells[c.Key.Metric()] = Cells{}
				}
				cells[c.Key.Metric()][fmt.Sprintf("%s@%d", s.Tree[c.Key.Path()].Name, rank)] += c.Float()
			})
		}
	})
	return cells
}
