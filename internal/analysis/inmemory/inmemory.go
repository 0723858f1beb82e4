// Package inmemory runs the stages of an analysis one after another, with no bus and no scratch.
// It suits what is small: a window of a running program, or a test.
package inmemory

import (
	"bytes"
	"context"
	"io"
	"math"
	"os"
	"strconv"

	"longpole/internal/analysis"
	"longpole/internal/analysis/collective"
	"longpole/internal/analysis/critpath"
	"longpole/internal/analysis/delay"
	"longpole/internal/analysis/scan"
	"longpole/internal/analysis/waits"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Job holds what its tasks have written. A failure unwinds, as a table's does: use it under table.Catch.
type Job struct {
	// Scope applies to the tasks from now on.
	Scope analysis.Scope
	// Facts and Tree are set by Scan.
	Facts []analysis.Facts
	Tree  result.CallTree

	ctx    context.Context
	trace  trace.Trace
	memory int64
	shards []analysis.Shard
	blobs  [][]byte
	parts  map[int][]table.Part
	exits  map[critpath.Spot]critpath.Spot
}

// New cuts the ranks into contiguous shards. Each task's tables spill beyond memory bytes.
func New(ctx context.Context, tr trace.Trace, shards int, memory int64) *Job {
	j := &Job{Scope: analysis.WholeRun, ctx: ctx, trace: tr, memory: memory, parts: map[int][]table.Part{}, exits: map[critpath.Spot]critpath.Spot{}}
	shardOf := make([]int32, len(tr.Definitions().Processes))
	for rank := range shardOf {
		shardOf[rank] = int32(rank * shards / len(shardOf))
	}
	ranks, trayOf := analysis.Layout(shardOf, shards)
	for i := range ranks {
		j.shards = append(j.shards, analysis.Shard{Index: i, Count: shards, Ranks: ranks[i], ShardOf: shardOf, TrayOf: trayOf, Defs: tr.Definitions()})
	}
	return j
}

type blob struct {
	io.ReaderAt
	io.Closer
}

func (j *Job) open(name string) (table.Blob, error) {
	i, err := strconv.Atoi(name)
	return blob{bytes.NewReader(j.blobs[i]), io.NopCloser(nil)}, err
}

func (j *Job) task(s analysis.Shard, work func(*analysis.Shard)) {
	table.Check(table.Run(j.ctx, os.TempDir(), j.memory, func(ws *table.Workspace) error {
		var out bytes.Buffer
		var parts []table.Part
		for _, address := range []int{s.Index, analysis.Everyone, analysis.Central} {
			parts = append(parts, j.parts[address]...)
		}
		s.Scope, s.WS, s.In, s.Out = j.Scope, ws, table.NewInbox(ws, j.open, parts, math.MaxUint64), table.NewOutbox(ws, &out)
		work(&s)
		sections, _ := s.Out.Finish()
		for _, section := range sections {
			j.parts[section.Shard] = append(j.parts[section.Shard], table.Part{Blob: strconv.Itoa(len(j.blobs)), Offset: section.Offset, Length: section.Length})
		}
		j.blobs = append(j.blobs, out.Bytes())
		return nil
	}))
}

// Stage runs a task for each shard.
func (j *Job) Stage(work func(*analysis.Shard)) {
	for _, s := range j.shards {
		j.task(s, work)
	}
}

// Once runs a stage that is not sharded.
func (j *Job) Once(work func(*analysis.Shard)) { j.task(j.shards[0], work) }

// Scan reads the events.
func (j *Job) Scan() {
	var trees []result.CallTree
	j.Stage(func(s *analysis.Shard) {
		summary, err := scan.Run(s, j.trace)
		table.Check(err)
		trees, j.Facts = append(trees, summary.Tree), append(j.Facts, summary.Facts...)
	})
	tree, paths := scan.MergeTrees(trees)
	for i := range j.shards {
		j.shards[i].Tree, j.shards[i].Paths, j.shards[i].InPhase = tree, paths[i], analysis.Under(tree, "")
	}
	j.Tree = tree
}

// FindWaits runs the stages combine, resolve and link.
func (j *Job) FindWaits() {
	j.Stage(func(s *analysis.Shard) { collective.Run(s) })
	j.Stage(func(s *analysis.Shard) { waits.Run(s) })
	j.Stage(func(s *analysis.Shard) {
		builder := critpath.NewBuilder(s)
		delay.Link(s, builder)
		builder.Finish(func(f critpath.Fragment) { j.exits[f.Entry] = f.Exit })
	})
}

// Stitch walks the critical path from the end that facts give.
func (j *Job) Stitch(facts []analysis.Facts) {
	j.Once(func(s *analysis.Shard) {
		critpath.Stitch(s, facts, func(entry critpath.Spot) (critpath.Spot, bool) {
			exit, ok := j.exits[entry]
			return exit, ok
		})
	})
}

// Tally runs the charges, and returns all cells in the order of their keys.
func (j *Job) Tally(charges ...func(*analysis.Shard, *analysis.Ledger)) (cells []analysis.Cell) {
	j.Stage(func(s *analysis.Shard) {
		ledger := analysis.NewLedger(s, analysis.Charges)
		for _, charge := range charges {
			charge(s, ledger)
		}
		ledger.Flush()
	})
	j.Stage(analysis.Tally)
	j.Once(func(s *analysis.Shard) {
		for rank := range j.Facts {
			analysis.Cells.Each(s.In, int64(rank), func(c *analysis.Cell) { cells = append(cells, *c) })
		}
	})
	return cells
}
