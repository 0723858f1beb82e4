// Package live analyses a program while it runs, one window of time after another.
//
// A call's wait is known only once its partners have acted, which may be windows later. So the
// events are paired here, just far enough to tell when a call is ready. Each window then becomes a
// small trace for the usual stages: its own time, the calls that became ready in it, and the other
// ends of their messages and collectives. Only ready calls can wait in that trace, and each is ready
// once, so the windows' waiting adds up to that of the whole run. Nothing is kept of the past but
// the operations that are still under way.
package live

import (
	"context"
	"fmt"
	"slices"
	"time"

	"longpole/internal/record/journal"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/internal/trace/polling"
)

// Source is a recording in progress. A *journal.Follower is one, and documents the methods. No call
// lies inside another, and the start of a non-blocking collective names its communicator and operation.
type Source interface {
	Definitions() *trace.Definitions
	Region(trace.RegionID) trace.Region
	Poll(upTo trace.Ticks, emit journal.Emit) (more bool, err error)
	Horizon() (horizon trace.Ticks, last bool)
	Ranks() []journal.Rank
	Reach(comm trace.CommID, from trace.Rank) []trace.Rank
	Warnings() []string
}

// Options says how to watch a run.
type Options struct {
	// Name goes into each update.
	Name   string
	Window time.Duration
	// Metrics returns the present text of a metrics file. It is asked before each window, and may be nil.
	Metrics func() (string, error)
	// MetricsFile names that file in warnings.
	MetricsFile string
}

const (
	version    = 1
	pollPeriod = 50 * time.Millisecond
	// stalledAfter is how long a call lasts before it is reported.
	stalledAfter = 2 * time.Second
	// patience is how long a pending receive may hold back the waits of later ones, and a wait the user's metrics.
	patience = 10 * time.Second
)

type watcher struct {
	Options
	source  Source
	defs    *trace.Definitions
	ranks   []*rank
	pairing *pairing
	metrics *userMetrics
	totals  totals
	// from is where the next window starts, and latest the update that ended there.
	from   trace.Ticks
	latest result.Update
	// started is when the first call, which is Init, returned. finalizing counts those that have entered Finalize, the last at lastFinalize.
	started, lastFinalize trace.Ticks
	finalizing            int
}

// Watch shows an update for each window, until the recording ends or show fails. It may keep the update.
func Watch(ctx context.Context, source Source, o Options, show func(*result.Update) error) error {
	w := &watcher{Options: o, source: source, defs: source.Definitions(), started: trace.MaxTicks}
	w.pairing = newPairing(w.defs, w.ticks(patience))
	for shown := time.Now(); !w.latest.Last; {
		update, err := w.next(ctx, time.Since(shown) > o.Window+stalledAfter)
		if err != nil {
			return err
		}
		if len(w.defs.Processes) == 0 {
			shown = time.Now() // Nothing is due before the program has started.
		}
		if update == nil {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(pollPeriod):
				continue
			}
		}
		// Start-up has nothing to show.
		if w.latest, shown = *update, time.Now(); w.started < w.from || update.Stall != nil || update.Last {
			if err := show(update); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *watcher) ticks(d time.Duration) trace.Ticks {
	return trace.Ticks(d.Seconds() * float64(w.defs.TicksPerSecond))
}

// next returns nil if the next window is not complete yet, unless it is overdue.
func (w *watcher) next(ctx context.Context, overdue bool) (*result.Update, error) {
	to := w.from + max(1, w.ticks(w.Window))
	for more := true; more && ctx.Err() == nil; {
		var err error
		if more, err = w.source.Poll(to, w.hear); err != nil {
			return nil, err
		}
	}
	horizon, last := w.source.Horizon()
	switch {
	case len(w.defs.Processes) == 0 && last:
		return nil, fmt.Errorf("%s: %w", w.defs.Path, journal.ErrEmpty)
	case len(w.defs.Processes) == 0:
		return nil, nil
	case last && horizon <= to:
		return w.window(ctx, max(horizon, w.from), true)
	case horizon >= to:
		return w.window(ctx, to, false)
	case overdue:
		return w.silence(to), nil
	}
	return nil, nil
}

func (w *watcher) prepare() {
	for len(w.ranks) < len(w.defs.Processes) {
		w.ranks = append(w.ranks, &rank{id: trace.Rank(len(w.ranks)), collectives: map[series]int64{}})
	}
}

func (w *watcher) hear(id trace.Rank, index int, events []trace.Event) {
	w.prepare()
	r := w.ranks[id]
	for len(r.threads) <= index {
		t := newThread(r)
		t.loops.Run, r.threads = polling.NewRun(w.source.Region, w.defs.TicksPerSecond), append(r.threads, t)
	}
	r.threads[index].queue = append(r.threads[index].queue, events...)
}

// window analyses the events before a time.
func (w *watcher) window(ctx context.Context, to trace.Ticks, last bool) (*result.Update, error) {
	w.prepare()
	if w.metrics == nil && w.Metrics != nil {
		w.metrics = newUserMetrics(w.source, w.Options)
	}
	w.metrics.reload()
	states := w.source.Ranks()
	for _, r := range w.ranks {
		if states[r.id].Ending == journal.Absent {
			w.pairing.absent[r.id] = true
		}
	}
	for _, r := range w.ranks {
		w.advance(r, to, last, &states[r.id])
	}
	excerpt := newExcerpt(w.source, w.ranks, w.pairing.ready(to, last))
	update := w.blank(to)
	if err := w.analyse(ctx, excerpt, to, update); err != nil {
		return nil, err
	}
	excerpt.forget()
	w.totals.stillWaiting, update.Window.StillWaiting = w.stillWaiting(states, to)
	update.SoFar.StillWaiting = w.totals.stillWaiting
	update.UserMetrics = w.metrics.advance(w.ranks, to-w.pairing.patience, last, update.SoFar)
	update.Last, update.Warnings = last, slices.Concat(update.Warnings, w.unrecorded(), w.metrics.warnings())
	if update.Stall = w.stall(states, to); last {
		update.Warnings = append(update.Warnings, cutShort(states)...)
	}
	w.from = to
	return update, nil
}

func (w *watcher) blank(to trace.Ticks) *result.Update {
	return &result.Update{
		Version: version, Run: w.Name, Ranks: len(w.ranks), From: w.defs.Seconds(w.from), To: w.defs.Seconds(to),
		Window: result.Stretch{Totals: map[string]float64{}}, SoFar: w.totals.stretch(),
		Waits: []result.Hotspot{}, CriticalPath: []result.Hotspot{}, Warnings: append([]string{}, w.source.Warnings()...),
	}
}

// silence is the update for when some ranks have stopped writing.
func (w *watcher) silence(awaited trace.Ticks) *result.Update {
	w.prepare()
	update, states := w.blank(w.from), w.source.Ranks()
	update.UserMetrics, update.Stall = w.latest.UserMetrics, &result.Stall{Blocked: []result.Blocked{}}
	for id, state := range states {
		if state.Ending == journal.Running && state.Complete < awaited {
			update.Stall.Silent = append(update.Stall.Silent, id)
		}
	}
	// The calls of a run that was killed in a deadlock still say why.
	if before := w.latest.Stall; before != nil {
		silent := update.Stall.Silent
		*update.Stall = *before
		update.Stall.Silent = silent
	}
	return update
}

func (w *watcher) unrecorded() []string {
	var ranks []int
	for id := range w.pairing.absent {
		ranks = append(ranks, int(id))
	}
	if slices.Sort(ranks); ranks == nil {
		return nil
	}
	return []string{fmt.Sprintf("nothing is recorded of %s, so waiting in their messages and collectives is not counted", text.NamedRanks(ranks))}
}

func cutShort(states []journal.Rank) []string {
	for id, state := range states {
		if state.Ending == journal.Capped {
			return []string{fmt.Sprintf("rank %d has reached its share of the size cap, so nothing later is analysed", id)}
		}
	}
	if id := slices.IndexFunc(states, func(r journal.Rank) bool { return r.Ending == journal.Broken }); id >= 0 {
		return []string{fmt.Sprintf("the recording of rank %d breaks off: it was killed, or could not write", id)}
	}
	return nil
}
