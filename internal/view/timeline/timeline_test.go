package timeline_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"

	"go.uber.org/zap"

	"longpole/internal/cluster/local"
	"longpole/internal/format"
	"longpole/internal/format/split"
	"longpole/internal/job"
	"longpole/internal/source"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
	"longpole/internal/view/timeline"
	"longpole/storage"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const ms = sim.Millisecond

var step, work = sim.Function("step", "a.c", 1), sim.Function("work", "a.c", 2)

func record(t *testing.T, ranks int, main func(*sim.Rank)) string {
	return must(sim.Run(sim.Program{Ranks: ranks, Main: main}, t.TempDir())).Trace
}

func open(t *testing.T, path string, shards int) *timeline.Job {
	dir := t.TempDir()
	summary := must(local.Run(t.Context(), local.Options{Store: dir}, job.Request{Trace: path, Shards: shards}))
	store := must(storage.Open(t.Context(), dir, zap.NewNop()))
	t.Cleanup(func() { _ = store.Close() })
	return must(timeline.Open(summary, store.Tables(summary.Job)))
}

func reader(t *testing.T, path string) timeline.Source {
	tracks := timeline.NewTracks(must(format.Open(path)), t.TempDir())
	t.Cleanup(tracks.Close)
	return tracks.Read
}

// reopened is reader for a trace that must be converted first.
func reopened(t *testing.T, j *timeline.Job, path string) timeline.Source {
	tr, release, err := must(source.New(source.Config{Anywhere: true})).Reopen(t.Context(), path, j.Summary.Identity(), split.Limits{})
	if err != nil {
		t.Fatal(err)
	}
	tracks := timeline.NewTracks(tr, t.TempDir())
	t.Cleanup(func() { tracks.Close(); release() })
	return tracks.Read
}

func TestOneSlowRankShowsAtEveryScale(t *testing.T) {
	const ranks, slow = 2100, 1337
	path := record(t, ranks, func(r *sim.Rank) {
		if r.Work(step, ms); r.ID() == slow {
			r.Work(work, 9*ms)
		}
		r.Barrier(sim.World)
	})
	j, split, source := open(t, path, 1), open(t, path, 5), reader(t, path)
	for _, v := range []timeline.View{
		{To: 11 * ms, Last: ranks - 1, Rows: 1}, {To: 11 * ms, Last: ranks - 1, Rows: 300},
		{From: 5 * ms, To: 6 * ms, Last: ranks - 1, Rows: 100}, {To: 11 * ms, First: 1000, Last: 1700, Rows: 512},
		{To: 11 * ms, First: 1330, Last: 1340, Rows: 512},
	} {
		v.Columns = 500
		for _, source := range []timeline.Source{nil, source} {
			f := must(j.Draw(t.Context(), source, v))
			if !reflect.DeepEqual(f, must(split.Draw(t.Context(), source, v))) {
				t.Errorf("%+v depends on the shards", v)
			}
			own := (slow - int(f.First)) / f.Group
			for row := range f.Rows {
				at := row*f.Columns + f.Columns/2
				if name := j.Tree[f.Paths[at]].Name; (name == "work") != (row == own) || (f.Waiting[at] == 0) != (row == own) {
					t.Fatalf("%+v: row %d is in %s and waits %d%%, and the slow rank is in row %d", v, row, name, f.Waiting[at], own)
				}
			}
			if f.Rows > v.Rows || f.Critical[f.Columns/2] != slow {
				t.Errorf("%+v: %d rows, with the critical path on rank %d", v, f.Rows, f.Critical[f.Columns/2])
			}
		}
	}
}

// chainOfFour has each rank wait for the one before. Rank 0 works longest, and the trace fills several blocks.
func chainOfFour(first trace.Ticks) func(*sim.Rank) {
	return func(r *sim.Rank) {
		for range 1500 {
			r.Enter(step)
			if r.ID() == 0 {
				r.Work(work, first)
			} else {
				r.Recv(sim.Message{Peer: r.ID() - 1})
				r.Compute(ms)
			}
			if r.ID() < 3 {
				r.Send(sim.Message{Peer: r.ID() + 1, Bytes: 8})
			}
			r.Barrier(sim.World)
			r.Leave()
		}
	}
}

func TestDetailAndChains(t *testing.T) {
	path := record(t, 4, chainOfFour(20*ms))
	j, source, ctx := open(t, path, 2), reader(t, path), t.Context()
	all := []trace.Rank{0, 1, 2, 3}
	whole := must(j.Excerpt(ctx, source, timeline.Window{To: j.Layout.Last + 1, Ranks: all}, 1<<20))
	if len(whole.Messages) != 4500 {
		t.Errorf("the run has %d messages, want 4,500", len(whole.Messages))
	}
	answerer, tr := timeline.NewAnswerer(), must(format.Open(path))
	remote := timeline.Remote(func(ctx context.Context, payload []byte) ([]byte, error) { return answerer.Answer(ctx, tr, payload) })
	for from := 3 * ms; from < j.Layout.Last; from += 1777 * ms {
		w := timeline.Window{From: from, To: from + 900*ms, Ranks: all}
		want := slices.DeleteFunc(slices.Clone(whole.Calls), func(c timeline.Call) bool { return c.Enter >= w.To || c.Leave <= w.From })
		if got := must(j.Excerpt(ctx, remote, w, 1<<20)).Calls; !slices.Equal(got, want) {
			t.Errorf("the window from %d has %d calls, which are not the whole run's %d", from, len(got), len(want))
		}
	}

	at := whole.Messages[3*1000].Sent - 10*ms
	chain := must(j.Follow(ctx, *must(j.WaitAt(3, at, at))))
	var causes []trace.Rank
	for _, w := range chain.Waits {
		causes = append(causes, w.Cause)
	}
	origin := must(j.Origin(ctx, source, chain))
	if !slices.Equal(causes, []trace.Rank{2, 1, 0}) || j.Tree[origin.Path].Name != "work" || origin.Cause != 20*ms {
		t.Errorf("the chain runs through %v to %+v", causes, origin)
	}
	m := must(j.Moment(ctx, source, &j.Summary.Findings[0]))
	if shown := must(j.Follow(ctx, *must(j.WaitAt(m.Chosen.Rank, m.Time, m.Time)))); len(shown.Waits) < 3 || shown.Waits[len(shown.Waits)-1].Cause != 0 {
		t.Errorf("the delay is shown by %+v", shown)
	}

	_, err := j.Origin(ctx, reader(t, record(t, 4, chainOfFour(21*ms))), chain)
	if _, refused := errors.AsType[*timeline.TraceError](err); !refused {
		t.Errorf("another run's trace gives %v", err)
	}
}

func TestAJobOfTheFirstReleaseOutlastsRenamedWork(t *testing.T) {
	run := func(name string) string {
		return record(t, 1, func(r *sim.Rank) {
			r.Enter(step)
			r.Work(sim.Function(name, "a.c", 2), ms)
			r.Leave()
		})
	}
	j, renamed := open(t, run("old"), 1), reader(t, run("new"))
	window := timeline.Window{To: ms, Ranks: []trace.Rank{0}}
	if _, err := j.Excerpt(t.Context(), renamed, window, 100); err == nil {
		t.Error("a job with a fingerprint takes other names")
	}
	j.Summary.Fingerprint = ""
	calls := must(j.Excerpt(t.Context(), renamed, window, 100)).Calls
	if last := j.Tree[calls[len(calls)-1].Path].Name; last != "step" {
		t.Errorf("the innermost call is %s", last)
	}
}
