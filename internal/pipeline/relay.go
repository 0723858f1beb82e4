package pipeline

import (
	"context"
	"maps"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/table"
)

// A relay is a stage that follows another whose tasks wrote to many shards each. It has a task for each group of shards, which
// copies the group's mail from all those blobs into one. So a reader opens one blob in place of one for each shard.

// relaySuffix follows a stage's name in that of its relay.
const relaySuffix = "-relay"

// mostShared is the most blobs in which the shards of a group are left to find their mail themselves.
const mostShared = 32

// relayed is the parameters of a relay. The orders of each task list only its own parts.
type relayed struct {
	Tasks int
	parts [][]table.Part
}

func relayOf(stage *Row) *Stage[relayed, None] {
	return &Stage[relayed, None]{Row{stage.Name + relaySuffix, PerGroup, 0, nil, stage.Writes}, forward}
}

func forward(t *task, _ relayed) None {
	open, done := t.runner.opener(t.Job, t.relayed)
	defer done()
	t.Out.Forward(open, t.relayed)
	return None{}
}

// relay runs the relay of a stage that has been delivered, if it needs one.
func (j *Job) relay(ctx context.Context, stage *Row) error {
	j.mutex.Lock()
	rest, parts := j.routes[stage.Name].divide()
	j.mutex.Unlock()
	if len(parts) == 0 {
		return nil
	}
	if _, err := relayOf(stage).runOwn(ctx, j, relayed{len(parts), parts}); err != nil {
		return err
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.routes[stage.Name] = rest
	return nil
}

// divide returns the route without what is worth relaying, and that as the parts of each task.
func (r *route) divide() (rest *route, tasks [][]table.Part) {
	rest, tasks = &route{r.blobs, r.sections, slices.Clone(r.shared)}, make([][]table.Part, len(r.shared))
	for group, sections := range r.shared {
		if len(sections) <= mostShared {
			continue
		}
		rest.shared[group] = nil
		for _, s := range sections {
			tasks[group] = append(tasks[group], r.part(s))
		}
	}
	// What is for everyone has no group, so each task takes that of some writers.
	if common := r.sections[analysis.Everyone]; len(tasks) > 0 && len(common) > 2*len(tasks) {
		rest.sections = maps.Clone(r.sections)
		delete(rest.sections, analysis.Everyone)
		for i, s := range common {
			task := i * len(tasks) / len(common)
			tasks[task] = append(tasks[task], r.part(s))
		}
	}
	return rest, slices.DeleteFunc(tasks, func(parts []table.Part) bool { return len(parts) == 0 })
}
