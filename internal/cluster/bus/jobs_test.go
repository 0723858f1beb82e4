package bus

import (
	"context"
	"os"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"

	"longpole/internal/cluster/streams"
)

// jobLog starts a server on dir, and returns a bus that does not compact by itself.
func jobLog(t *testing.T, dir string) *Bus {
	e, err := StartEmbedded(dir, zap.NewNop())
	must(t, err)
	t.Cleanup(e.Close)
	b, err := attachShared(t.Context(), e.Conn(), replicated(1), shortAckWait)
	must(t, err)
	must(t, b.store(t.Context(), settingsSubject, Settings{}))
	return b
}

// wantJobs checks the states of a server that starts from what a kill would leave in dir.
func wantJobs(t *testing.T, dir string, want ...string) {
	t.Helper()
	killed := t.TempDir()
	must(t, os.CopyFS(killed, os.DirFS(dir)))
	var got []string
	must(t, jobLog(t, killed).EachJob(t.Context(), func(state []byte) error { got = append(got, string(state)); return nil }))
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the states are %v, want %v", got, want)
	}
}

func TestDroppedJobsStayDropped(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	b := jobLog(t, dir)
	for i, id := range []string{"purged", "dropped", "kept"} {
		must(t, b.SaveJob(ctx, id, 10*i))
		must(t, b.SaveJob(ctx, id, 10*i+1))
	}
	must(t, streams.Purge(ctx, b.shared.jobs, jobSubjects+"purged", dir)) // as the first release did
	must(t, b.compactJobs(ctx, 0))
	must(t, b.DropJob(ctx, "dropped"))
	wantJobs(t, dir, "21")
	for id, want := range map[string]bool{"dropped": true, "kept": false, "unknown": false} {
		if got, err := b.DroppedSince(ctx, id, time.Time{}); got != want || err != nil {
			t.Errorf("DroppedSince(%s) = %t, %v", id, got, err)
		}
	}

	end, err := b.jobLogEnd(ctx)
	must(t, err)
	must(t, b.SaveJob(ctx, "later", 3))
	must(t, b.compactJobs(ctx, end))
	wantJobs(t, dir, "21", "3")
	if left, err := b.lastInJobLog(ctx, jobSubjects+"dropped"); err != nil || left.Sequence != 0 {
		t.Errorf("compaction has left %v, %v", left, err)
	}
}

func TestCompactionYieldsToANewerState(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	b := jobLog(t, dir)
	must(t, b.SaveJob(ctx, "a", 1))
	old, err := b.lastInJobLog(ctx, jobSubjects+"a")
	must(t, err)
	must(t, b.DropJob(ctx, "a"))
	must(t, b.supersede(ctx, old.Subject, old.Sequence, old.Data))
	wantJobs(t, dir)
}

func TestStreamThatKeepsTimingOutIsReported(t *testing.T) {
	b := jobLog(t, t.TempDir())
	late, cancel := context.WithDeadline(t.Context(), time.Time{})
	defer cancel()
	for range 2 {
		for range missedChecks - 1 {
			must(t, b.CheckStreams(late))
		}
		wantError(t, b.CheckStreams(late), "does not answer for its stream "+jobStream)
		must(t, b.CheckStreams(t.Context()))
	}
}
