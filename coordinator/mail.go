package coordinator

import (
	"longpole/internal/analysis"
	"longpole/internal/stage"
	"longpole/internal/table"
)

// mail routes the sections of finished tasks' blobs, so that a task opens only the blobs that have something for it.
type mail struct {
	blobs []string
	// letters is keyed by the shard that they are for.
	letters map[int][]letter
}

type letter struct {
	blob, writer   int32
	topics         table.Topics
	offset, length int64
}

func (r *run) deliver(writer int, output stage.Output) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	m := &r.mail
	if m.letters == nil {
		m.letters = map[int][]letter{}
	}
	for _, s := range output.Sections {
		l := letter{int32(len(m.blobs)), int32(writer), s.Topics, s.Offset, s.Length}
		m.letters[s.Shard] = append(m.letters[s.Shard], l)
	}
	m.blobs = append(m.blobs, output.Blob)
}

// partsFor lists the sections with any of the topics that a shard, or analysis.Central, may read.
func (r *run) partsFor(shard int, topics table.Topics) []table.Part {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	var parts []table.Part
	collect := func(address int, ownOnly bool) {
		for _, l := range r.mail.letters[address] {
			if l.topics&topics != 0 && (!ownOnly || int(l.writer) == shard) {
				parts = append(parts, table.Part{Blob: r.mail.blobs[l.blob], Offset: l.offset, Length: l.length})
			}
		}
	}
	collect(shard, false)
	collect(analysis.Everyone, false)
	if shard != analysis.Central {
		collect(analysis.Central, true)
	}
	return parts
}

// discard hides the tables of some topics from later tasks, before the stage that wrote them runs again.
func (r *run) discard(topics table.Topics) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, letters := range r.mail.letters {
		for i := range letters {
			if letters[i].topics&topics != 0 {
				letters[i].topics = 0
			}
		}
	}
}
