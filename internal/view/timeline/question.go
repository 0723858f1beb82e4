package timeline

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"

	lru "github.com/hashicorp/golang-lru/v2"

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
		if len(detail.Pixels) != q.Columns*(len(q.Ranks)+len(q.Lanes)) {
			return nil, errors.New("a worker's picture has the wrong size")
		}
		return detail, nil
	}
}

// Answerer is the far end of Remote. It keeps the Tracks of the traces that it was last asked about.
type Answerer struct {
	recent *lru.Cache[trace.Trace, *Tracks]
}

const recentTraces = 3

// NewAnswerer returns one that keeps no Tracks yet.
func NewAnswerer() *Answerer {
	recent, _ := lru.NewWithEvict(recentTraces, func(_ trace.Trace, t *Tracks) { go t.Close() }) // It fails only for a size below 1.
	return &Answerer{recent}
}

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
func (a *Answerer) Forget(tr trace.Trace) { a.recent.Remove(tr) }

func (a *Answerer) tracksOf(tr trace.Trace) *Tracks {
	tracks := NewTracks(tr, "")
	if earlier, cached, _ := a.recent.PeekOrAdd(tr, tracks); cached {
		a.recent.Get(tr) // This marks it as used.
		return earlier
	}
	return tracks
}
