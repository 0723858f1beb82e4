package pipeline

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
)

// route says where the tables of a stage's last run lie, so that a task opens only the blobs that have something for it.
type route struct {
	// blobs is indexed by task, and sections keyed by the shard that they are for.
	blobs    []string
	sections map[int][]sectionRef
}

type sectionRef struct {
	writer         int
	topics         uint64
	offset, length int64
}

func (j *Job) deliver(stage *Row, outputs []output) {
	r := route{sections: map[int][]sectionRef{}}
	for writer, out := range outputs {
		r.blobs = append(r.blobs, out.Blob)
		for _, s := range out.Sections {
			r.sections[s.Shard] = append(r.sections[s.Shard], sectionRef{writer, s.Topics, s.Offset, s.Length})
		}
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.routes == nil {
		j.routes = map[string]route{}
	}
	j.routes[stage.Name] = r
}

// partsFor lists the sections with any of the topics that a shard, or analysis.Central, may read.
func (j *Job) partsFor(shard int, topics table.Topics) (parts []table.Part) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	for _, stage := range stages {
		r, wanted := j.routes[stage.row().Name], stage.row().Writes.Mask(topics)
		collect := func(address int, ownOnly bool) {
			for _, s := range r.sections[address] {
				if s.topics&wanted != 0 && (!ownOnly || s.writer == shard) {
					parts = append(parts, table.Part{Blob: r.blobs[s.writer], Offset: s.offset, Length: s.length})
				}
			}
		}
		if wanted == 0 {
			continue
		}
		collect(shard, false)
		if collect(analysis.Everyone, false); shard != analysis.Central {
			collect(analysis.Central, true)
		}
	}
	return parts
}
