package pipeline

import (
	"context"
	"fmt"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"longpole/internal/analysis"
	"longpole/internal/cluster/scratch"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// loadedPlan is a plan with what is derived from it, which for a large run is too slow to derive for each task.
type loadedPlan struct {
	Settings
	trace   trace.Trace
	layout  *analysis.Layout
	tree    result.CallTree
	inPhase []bool

	// mutex guards the long numbering of call paths that was loaded last, which most shards share.
	mutex   sync.Mutex
	paths   []analysis.PathID
	pathsAt scratch.Range
}

// planCache holds the latest plan of the few jobs that had a task here last.
type planCache struct {
	once sync.Once
	jobs *lru.Cache[string, *cachedPlan]
}

// cachedPlan has a lock of its own, so that a large job's slow loading holds up no other job.
type cachedPlan struct {
	mutex sync.Mutex
	at    scratch.Range
	plan  *loadedPlan
}

const cachedJobs = 4

func (c *planCache) get(ctx context.Context, r *Runner, job string, at scratch.Range) (*loadedPlan, error) {
	c.once.Do(func() { c.jobs, _ = lru.New[string, *cachedPlan](cachedJobs) }) // It fails only for a size below 1.
	entry, cached := c.jobs.Get(job)
	if !cached {
		entry = &cachedPlan{}
		if earlier, raced, _ := c.jobs.PeekOrAdd(job, entry); raced {
			entry = earlier
		}
	}
	entry.mutex.Lock()
	defer entry.mutex.Unlock()
	if entry.at != at {
		plan, err := loadPlan(ctx, r, job, at, entry.plan)
		if err != nil {
			return nil, err
		}
		entry.at, entry.plan = at, plan
	}
	return entry.plan, nil
}

// loadPlan reads a plan. It takes the trace from the job's earlier plan, if there is one.
func loadPlan(ctx context.Context, r *Runner, job string, at scratch.Range, earlier *loadedPlan) (*loadedPlan, error) {
	plan := &loadedPlan{}
	err := load(r.Scratch, job, at, &plan.Settings)
	if err != nil {
		return nil, err
	}
	if earlier != nil {
		plan.trace = earlier.trace
	} else if plan.trace, err = r.Open(ctx, plan.Trace); err != nil {
		return nil, err
	} else if plan.Classic {
		plan.trace = trace.Classic(plan.trace)
	}
	if ranks := len(plan.trace.Definitions().Processes); ranks != len(plan.ShardOf) {
		return nil, fmt.Errorf("%s has changed since the job began: it had %d ranks and now has %d", plan.Trace.Ref, len(plan.ShardOf), ranks)
	}
	plan.layout = analysis.NewLayout(plan.trace.Definitions().Processes, plan.ShardOf, plan.Shards)
	if err := plan.PackedTree.Check(plan.trace.Definitions()); err != nil {
		return nil, err
	}
	if plan.tree, plan.PackedTree = plan.PackedTree.Unpack(plan.trace.Definitions()), (analysis.PackedTree{}); plan.tree != nil {
		plan.inPhase = analysis.Under(plan.tree, plan.Scope.Phase)
	}
	return plan, nil
}

func (p *loadedPlan) loadPaths(store scratch.Store, job string, at scratch.Range) ([]analysis.PathID, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.pathsAt != at {
		var paths []analysis.PathID
		if err := load(store, job, at, &paths); err != nil {
			return nil, err
		}
		p.paths, p.pathsAt = paths, at
	}
	return p.paths, nil
}

func (p *loadedPlan) shard(index int, paths []analysis.PathID) analysis.Shard {
	return analysis.Shard{
		Index: index, Layout: p.layout, Ranks: p.layout.RanksOf[index],
		Defs: p.trace.Definitions(), Scope: p.Scope, Classic: p.Classic, OnePart: p.OnePart, Tree: p.tree, InPhase: p.inPhase, Paths: paths,
	}
}
