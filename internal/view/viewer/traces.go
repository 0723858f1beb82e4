package viewer

import (
	"cmp"
	"context"
	"sync"

	"longpole/internal/format/split"
	"longpole/internal/result"
	"longpole/internal/source"
	"longpole/internal/view/timeline"
)

// traces keeps open the trace of the job that was looked at last. Queries take turns.
type traces struct {
	tempDir string

	mutex   sync.Mutex
	job     string
	tracks  *timeline.Tracks
	release func()
}

// FindTrace says where an analysis's trace is now. Call it before Handler.
func (v *Viewer) FindTrace(id, ref string) { v.moved[id] = ref }

// Trace implements web.Backend.
func (v *Viewer) Trace(s *result.Summary) timeline.Source {
	t := &v.traces
	return func(ctx context.Context, q timeline.Query) (*timeline.Detail, error) {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		if t.job != s.Job {
			// Opening outlasts the request, or impatient zooming would unpack an archive again and again.
			if err := t.open(v.life, v.opener, cmp.Or(v.moved[s.Job], s.Request.Trace), s); err != nil { //nolint:contextcheck // See above.
				return nil, err
			}
		}
		return t.tracks.Read(ctx, q)
	}
}

func (t *traces) open(ctx context.Context, opener *source.Opener, ref string, s *result.Summary) error {
	tr, release, err := opener.Reopen(ctx, ref, s.Identity(), split.Limits{TempDir: t.tempDir})
	if err != nil {
		return err
	}
	t.forget()
	t.job, t.tracks, t.release = s.Job, timeline.NewTracks(tr, t.tempDir), release
	return nil
}

func (t *traces) forget() {
	if t.tracks != nil {
		t.tracks.Close()
		t.release()
	}
	t.job, t.tracks = "", nil
}

func (t *traces) close() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.forget()
}
