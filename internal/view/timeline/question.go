package timeline

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"slices"
	"sync"

	"longpole/internal/trace"
)

// Question is the name under which workers answer a Query.
const Question = "timeline"

// Remote is the Source that has ask take each query to an Answerer.
func Remote(ask func(ctx context.Context, payload []byte) (reply []byte, err error)) Source {
	return func(ctx context.Context, q Query) (*Detail, error) {
		var payload bytes.Buffer
		if err := gob.NewEncoder(&payload).Encode(q); err != nil {
			return nil, err
		}
		reply, err := ask(ctx, payload.Bytes())
		if err != nil {
			return nil, err
		}
		detail := new(Detail)
		if err := gob.NewDecoder(bytes.NewReader(reply)).Decode(detail); err != nil {
			return nil, err
		}
		if len(detail.Pixels) != q.Columns*len(q.Ranks) {
			return nil, errors.New("a worker's picture has the wrong size")
		}
		return detail, nil
	}
}

// Answerer is the far end of Remote. It keeps the Tracks of the traces that it was last asked about.
type Answerer struct {
	mutex  sync.Mutex
	recent []*Tracks
}

const recentTraces = 3

// Answer reads what a payload asks for from a trace.
func (a *Answerer) Answer(ctx context.Context, tr trace.Trace, payload []byte) ([]byte, error) {
	var q Query
	if err := gob.NewDecoder(bytes.NewReader(payload)).Decode(&q); err != nil {
		return nil, err
	}
	detail, err := a.tracksOf(tr).Read(ctx, q)
	if err != nil {
		return nil, err
	}
	var reply bytes.Buffer
	err = gob.NewEncoder(&reply).Encode(detail)
	return reply.Bytes(), err
}

// Forget frees the Tracks of a trace.
func (a *Answerer) Forget(tr trace.Trace) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if i := slices.IndexFunc(a.recent, func(t *Tracks) bool { return t.trace == tr }); i >= 0 {
		go a.recent[i].Close()
		a.recent = slices.Delete(a.recent, i, i+1)
	}
}

func (a *Answerer) tracksOf(tr trace.Trace) *Tracks {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	tracks := NewTracks(tr, "")
	if i := slices.IndexFunc(a.recent, func(t *Tracks) bool { return t.trace == tr }); i >= 0 {
		tracks = a.recent[i]
		a.recent = slices.Delete(a.recent, i, i+1)
	} else if len(a.recent) == recentTraces {
		go a.recent[0].Close()
		a.recent = slices.Delete(a.recent, 0, 1)
	}
	a.recent = append(a.recent, tracks)
	return tracks
}
