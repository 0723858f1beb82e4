package export

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"

	"longpole/internal/format/split"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/source"
	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/internal/view/timeline"
)

// maxExcerpt is the most calls, and the most messages, of a timeline. It makes some 300 MB of JSON, which a browser still loads.
const maxExcerpt = 1_000_000

func writePerfetto(ctx context.Context, w *bufio.Writer, j Job, o Options) error {
	run, err := timeline.Open(j.Summary, j.Tables)
	if err != nil {
		return err
	}
	window, err := chooseWindow(run, o)
	if err != nil {
		return err
	}
	from := j.Trace
	if from == nil {
		from = LocalTrace(j.Summary, j.Summary.Request.Trace, "")
	}
	excerpt, err := run.Excerpt(ctx, from, window, maxExcerpt)
	if errors.Is(err, timeline.ErrTooMuch) {
		return refuse("the window holds more than %s calls or messages; narrow it with --window or --ranks", text.Count(maxExcerpt))
	}
	if gone, ok := errors.AsType[*timeline.TraceError](err); ok {
		return refuse("the format perfetto needs single calls, which only the trace has: %w", gone)
	}
	if err != nil {
		return err
	}
	events := &eventWriter{Writer: w, run: run, window: window, names: map[int][]byte{}}
	events.write(excerpt)
	return nil
}

// LocalTrace reads a job's trace at ref, in this process. An upload is looked for in the store, which may be empty.
func LocalTrace(s *result.Summary, ref, store string) timeline.Source {
	return func(ctx context.Context, q timeline.Query) (*timeline.Detail, error) {
		opener, err := source.New(source.Config{Anywhere: true, Store: store})
		if err != nil {
			return nil, err
		}
		tr, release, err := opener.Reopen(ctx, ref, s.Identity(), split.Limits{})
		if err != nil {
			return nil, err
		}
		defer release()
		tracks := timeline.NewTracks(tr, "")
		defer tracks.Close()
		return tracks.Read(ctx, q)
	}
}

func chooseWindow(run *timeline.Job, o Options) (w timeline.Window, err error) {
	ranges, err := rankRanges(o.Ranks, run.Summary.Ranks)
	if err != nil {
		return w, err
	}
	for _, r := range ranges {
		if len(w.Ranks)+r.Last-r.First >= timeline.MaxRanks {
			return w, refuse("the format perfetto holds at most %d ranks; choose some with --ranks, such as 0-63", timeline.MaxRanks)
		}
		for rank := r.First; rank <= r.Last; rank++ {
			w.Ranks = append(w.Ranks, trace.Rank(rank))
		}
	}
	asked := cmp.Or(o.Window, run.Summary.Window(), &job.Window{})
	if w.From, w.To = run.Ticks(asked.From), run.Layout.Last+1; asked.To > 0 {
		w.To = min(w.To, max(w.From+1, run.Ticks(asked.To)))
	}
	if w.From >= w.To {
		return w, refuse("the window starts at %g s, but the trace ends at %g s", asked.From, run.Seconds(run.Layout.Last))
	}
	return w, nil
}

// eventWriter writes Trace Event JSON. The critical path is the first process. Each rank is
// another, with one thread for the calls of its first thread and of each queue, and one for each thread's waits.
type eventWriter struct {
	*bufio.Writer
	run    *timeline.Job
	window timeline.Window
	// names holds call paths' regions as JSON.
	names map[int][]byte
	// further has the tracks of other threads than the first, whose ids lie beyond those of all ranks.
	further map[laneTrack]track
}

// track is a process id and a thread id. No two threads share an id, and none has 0, which means the idle thread.
type track struct{ process, thread int64 }

var pathTrack = track{1, 1}

func callTrack(rank trace.Rank) track { return track{2*int64(rank) + 2, 2*int64(rank) + 2} }
func waitTrack(rank trace.Rank) track { return track{2*int64(rank) + 2, 2*int64(rank) + 3} }

type laneTrack struct {
	timeline.Lane
	waits bool
}

// trackOf names a track when it is first used.
func (w *eventWriter) trackOf(rank trace.Rank, thread int64, waits bool) track {
	switch {
	case waits && thread == 0:
		return waitTrack(rank)
	case !waits && w.run.Queues.At(rank, thread) == nil:
		return callTrack(rank)
	}
	key := laneTrack{timeline.Lane{Rank: rank, Thread: thread}, waits}
	if _, known := w.further[key]; !known {
		w.further[key] = track{callTrack(rank).process, waitTrack(trace.Rank(w.run.Summary.Ranks)).thread + int64(len(w.further)) + 1}
		name := w.run.Queues.Name(rank, thread)
		if waits {
			name = "waits of " + name
		}
		w.name("thread_name", w.further[key], name)
	}
	return w.further[key]
}

func jsonString(s string) []byte {
	encoded, _ := json.Marshal(s) // no string fails
	return text.SafeJSON(encoded)
}

func (w *eventWriter) write(e *timeline.Excerpt) {
	w.further = map[laneTrack]track{}
	printf(w.Writer, `{"displayTimeUnit":"ns","otherData":{"job":%s,"trace":%s},"traceEvents":[`+"\n", jsonString(w.run.Summary.Job), jsonString(w.run.Summary.Trace))
	printf(w.Writer, `{"ph":"M","name":"process_name","pid":%d,"args":{"name":"Critical path"}}`, pathTrack.process)
	w.name("thread_name", pathTrack, "runs on")
	digits := len(strconv.Itoa(int(w.window.Ranks[len(w.window.Ranks)-1])))
	for _, rank := range w.window.Ranks {
		// Padded, so that names sort as ranks do.
		w.name("process_name", callTrack(rank), w.run.Summary.Say(fmt.Sprintf("Rank %0*d", digits, rank)))
		w.name("thread_name", callTrack(rank), "calls")
		w.name("thread_name", waitTrack(rank), "waits")
	}
	for _, s := range e.CriticalPath {
		w.slice("critical_path", pathTrack, s.From, s.To)
		name := fmt.Sprint(w.run.Summary.Say("rank "), s.Rank)
		if s.Thread > 0 {
			name += ", " + w.run.Queues.Name(s.Rank, s.Thread)
		}
		printf(w.Writer, `,"name":%s,"args":{"rank":%d,"thread":%d}}`, jsonString(name), s.Rank, s.Thread)
	}
	for _, call := range e.Calls {
		w.slice("call", w.trackOf(call.Rank, call.Thread, false), call.Enter, call.Leave)
		w.Write(w.region(call.Path))
	}
	for _, wait := range e.Waits {
		w.slice("wait", w.trackOf(wait.Rank, wait.Thread, true), wait.Start, wait.Stop())
		printf(w.Writer, `,"name":%q,"args":{"metric":%q,"thread":%d,"cause":%d,"cause_thread":%d,"seconds":%g}}`,
			wait.Metric.Info().Title, wait.Metric.Name(), wait.Thread, wait.Cause, wait.CauseThread, w.run.Seconds(wait.Length))
	}
	for id, m := range e.Messages {
		// An arrow needs a call at both its ends.
		if min(m.Sent, m.Received) >= w.window.From && max(m.Sent, m.Received) < w.window.To {
			w.event("s", "message", w.trackOf(m.From, m.FromThread, false), m.Sent)
			printf(w.Writer, `,"name":"message","id":%d,"args":{"bytes":%d,"tag":%d}}`, id+1, m.Bytes, m.Tag)
			w.event("f", "message", w.trackOf(m.To, m.ToThread, false), m.Received)
			printf(w.Writer, `,"name":"message","id":%d,"bp":"e"}`, id+1)
		}
	}
	w.WriteString("\n]}\n")
}

func (w *eventWriter) name(what string, t track, name string) {
	printf(w.Writer, ",\n"+`{"ph":"M","name":%q,"pid":%d,"tid":%d,"args":{"name":%s}}`, what, t.process, t.thread, jsonString(name))
}

// region is the end of a call's event.
func (w *eventWriter) region(path int) []byte {
	if w.names[path] == nil {
		w.names[path] = regionFields(w.run.Tree[path])
	}
	return w.names[path]
}

func regionFields(node result.CallPath) []byte {
	fields := append([]byte(`,"name":`), jsonString(node.Name)...)
	if source := node.Source(); source != "" {
		fields = fmt.Appendf(fields, `,"args":{"source":%s}`, jsonString(source))
	}
	return append(fields, '}')
}

// nanoseconds cuts a time off at the window. Both ends of a slice are rounded alike, so that slices still nest.
func (w *eventWriter) nanoseconds(t trace.Ticks) int64 {
	t = min(max(t, w.window.From), w.window.To)
	rate := trace.Ticks(w.run.Summary.TicksPerSecond)
	return int64(t/rate)*nanosecondsPerSecond + int64(math.Round(float64(t%rate)*nanosecondsPerSecond/float64(rate)))
}

// event starts an object, and leaves it open.
func (w *eventWriter) event(phase, category string, t track, at trace.Ticks) {
	ns := w.nanoseconds(at)
	printf(w.Writer, ",\n"+`{"ph":"%s","cat":"%s","pid":%d,"tid":%d,"ts":%d.%03d`, phase, category, t.process, t.thread, ns/1000, ns%1000)
}

func (w *eventWriter) slice(category string, t track, from, to trace.Ticks) {
	w.event("X", category, t, from)
	ns := w.nanoseconds(to) - w.nanoseconds(from)
	printf(w.Writer, `,"dur":%d.%03d`, ns/1000, ns%1000)
}
