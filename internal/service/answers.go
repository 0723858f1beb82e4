package service

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"longpole/internal/cluster/bus"
	"longpole/internal/format/split"
	"longpole/internal/job"
	"longpole/internal/source"
	"longpole/internal/trace"
	"longpole/worker"
)

const (
	// A worker keeps open the traces of the keptTraces jobs that it was last asked about, each until idle for keptTime.
	keptTraces = 3
	keptTime   = 10 * time.Minute
	// keptUnpacked bounds the copy of an archive, as it goes to the worker's own disk and not to scratch.
	keptUnpacked = 4 << 30
	// openingPatience ends before the asker's does, who is then told why there is no answer.
	openingPatience = 20 * time.Second
)

// answers answers questions about the traces of finished jobs, which come in runs as someone zooms.
type answers struct {
	opener *source.Opener
	room   split.Limits
	// life bounds opening, which outlasts a question: or else a large archive would be begun again and again.
	life context.Context

	mutex  sync.Mutex
	recent *simplelru.LRU[traceName, *keptTrace]
}

func newAnswers(life context.Context, room split.Limits) *answers {
	recent, _ := simplelru.NewLRU(keptTraces, func(_ traceName, kept *keptTrace) { kept.drop() }) // It fails only for a size below 1.
	return &answers{life: life, room: room, recent: recent}
}

// traceName is not the job's id, as that comes again when an idempotency key does.
type traceName struct {
	ref string
	was job.Identity
}

type keptTrace struct {
	traceName
	idle *time.Timer
	drop context.CancelFunc
	// trace and err are set once ready is closed.
	ready chan struct{}
	trace trace.Trace
	err   error
}

func (a *answers) answer(ctx context.Context, q bus.Question) ([]byte, error) {
	if err := a.opener.Check(ctx, q.Trace); err != nil {
		return nil, fmt.Errorf("%w: %w", bus.ErrTraceGone, source.Advise(err))
	}
	kept := a.keep(q)
	select {
	case <-kept.ready:
	case <-time.After(openingPatience):
		return nil, fmt.Errorf("%s is still being unpacked; try again in a while", source.Name(q.Trace))
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	err := kept.err
	if err == nil {
		return worker.Answer(ctx, kept.trace, q.Name, q.Payload)
	}
	// Any other failure may pass, and costs less to meet again.
	if !errors.Is(err, source.ErrTooLarge) {
		a.forget(kept)
	}
	return nil, fmt.Errorf("%w: %w", bus.ErrTraceGone, err)
}

// keep returns the trace of a question's job, which may still be opening.
func (a *answers) keep(q bus.Question) *keptTrace {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	name := traceName{q.Trace, q.Identity}
	if kept, cached := a.recent.Get(name); cached {
		kept.idle.Reset(keptTime)
		return kept
	}
	ctx, drop := context.WithCancel(a.life)
	kept := &keptTrace{traceName: name, drop: drop, ready: make(chan struct{})}
	kept.idle = time.AfterFunc(keptTime, func() { a.forget(kept) })
	a.recent.Add(name, kept)
	go a.hold(ctx, kept)
	return kept
}

// hold opens a trace, and frees its temporary files when ctx ends.
func (a *answers) hold(ctx context.Context, kept *keptTrace) {
	release, err := a.open(ctx, kept)
	kept.err = err
	close(kept.ready)
	<-ctx.Done()
	if kept.idle.Stop(); err == nil {
		worker.Forget(kept.trace)
		release()
	}
}

// open keeps a reader's panic from ending the worker, as the bus does for tasks.
func (a *answers) open(ctx context.Context, kept *keptTrace) (release func(), err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error in opening %s: %v", kept.ref, cause)
		}
	}()
	kept.trace, release, err = a.opener.Reopen(ctx, kept.ref, kept.was, a.room)
	return release, err
}

func (a *answers) forget(kept *keptTrace) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if current, _ := a.recent.Peek(kept.traceName); current == kept {
		a.recent.Remove(kept.traceName)
	}
}
