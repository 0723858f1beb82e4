package pipeline

import (
	"cmp"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/table"
)

// route says where the tables of a stage's last run lie, so that a task opens only the blobs that may have something
// for it. No task has more than about a hundred sections, however many shards there are. A route does not change.
type route struct {
	// blobs is indexed by task.
	blobs []string
	// sections is keyed by the shard that they are for, and shared indexed by the group. Each list is in the order of the tasks.
	sections map[int][]sectionRef
	shared   [][]sectionRef
}

type sectionRef struct {
	writer         int
	topics         uint64
	offset, length int64
}

func (r *route) part(s sectionRef) table.Part {
	return table.Part{Blob: r.blobs[s.writer], Offset: s.offset, Length: s.length}
}

func (j *Job) deliver(stage *Row, outputs []output) {
	r := &route{sections: map[int][]sectionRef{}, shared: make([][]sectionRef, table.Groups(j.Shards))}
	for writer, out := range outputs {
		r.blobs = append(r.blobs, out.Blob)
		for _, s := range out.Sections {
			if ref := (sectionRef{writer, s.Topics, s.Offset, s.Length}); s.Shared {
				r.shared[s.Shard] = append(r.shared[s.Shard], ref)
			} else {
				r.sections[s.Shard] = append(r.sections[s.Shard], ref)
			}
		}
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.routes == nil {
		j.routes = map[string]*route{}
	}
	j.routes[stage.Name] = r
	delete(j.routes, stage.Name+relaySuffix)
}

// inputs is the routes that have any of some topics, each with those as a mask.
type inputs []input

type input struct {
	*route
	wanted uint64
}

func (j *Job) inputsOf(topics table.Topics) (found inputs) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	for _, stage := range stages {
		row := stage.row()
		if j.routes[row.Name] == nil {
			continue
		}
		wanted := row.Writes.Mask(topics)
		for _, r := range []*route{j.routes[row.Name], j.routes[row.Name+relaySuffix]} {
			if r != nil && wanted != 0 {
				found = append(found, input{r, wanted})
			}
		}
	}
	return found
}

// partsFor lists the sections with any of the topics that a shard, or analysis.Central, may read.
func (j *Job) partsFor(shard int, topics table.Topics) []table.Part {
	return j.inputsOf(topics).partsFor(shard)
}

func (all inputs) partsFor(shard int) (parts []table.Part) {
	for _, in := range all {
		collect := func(sections []sectionRef, shared bool) {
			for _, s := range sections {
				if s.topics&in.wanted == 0 {
					continue
				}
				part := in.part(s)
				if shared {
					part.Shared, part.Shard = true, shard
				}
				parts = append(parts, part)
			}
		}
		collect(in.sections[shard], false)
		if collect(in.sections[analysis.Everyone], false); shard == analysis.Central {
			continue
		}
		central := in.sections[analysis.Central]
		if own, wrote := slices.BinarySearchFunc(central, shard, func(s sectionRef, shard int) int { return cmp.Compare(s.writer, shard) }); wrote {
			collect(central[own:own+1], false)
		}
		if len(in.shared) > 0 {
			collect(in.shared[shard%len(in.shared)], true)
		}
	}
	return parts
}
