package source

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"longpole/internal/cluster/scratch"
	"longpole/internal/format/split"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

func example(t testing.TB) string {
	return filepath.Join(testenv.Root(t), "examples", "hidden-cause-8")
}

func copyExample(t testing.TB, to string) string {
	check(t, os.CopyFS(to, os.DirFS(example(t))))
	return to
}

func newOpener(t testing.TB, config Config) *Opener {
	var err error
	config.Scratch, err = scratch.NewDir(t.TempDir())
	check(t, err)
	o, err := New(config)
	check(t, err)
	t.Cleanup(o.Close)
	return o
}

// openAsJob does what a coordinator and a worker do between them.
func openAsJob(t testing.TB, o *Opener, ref string) (trace.Trace, error) {
	at := Location{Job: "job", Ref: ref}
	tr, err := o.Open(t.Context(), at)
	if !IsPacked(err) {
		return tr, err
	}
	if at, err = o.Unpack(t.Context(), at, 0, split.Limits{}); err != nil {
		return nil, err
	}
	for task := range at.Unsplit() {
		answer, err := o.Unpack(t.Context(), at, task, split.Limits{})
		if err != nil {
			return nil, err
		}
		at.Parts[task] = answer.Parts[0]
	}
	return o.Open(t.Context(), at)
}

// digest sums up every event and size of a trace, and lists its damage.
func digest(t testing.TB, tr trace.Trace) (sum uint32, damage []string) {
	t.Helper()
	hash, reader, batch := crc32.NewIEEE(), tr.NewReader(), make([]trace.Event, 256)
	for rank := range trace.Rank(len(tr.Definitions().Processes)) {
		check(t, reader.Open(rank, 0))
		_, _ = fmt.Fprint(hash, tr.Size(rank))
		for n := -1; n != 0; {
			var err error
			n, err = reader.Read(batch)
			check(t, err)
			_, _ = fmt.Fprint(hash, batch[:n])
		}
		if d := reader.Tally().Damage; d != nil {
			damage = append(damage, d.Message)
		}
	}
	check(t, reader.Close())
	return hash.Sum32(), damage
}

// isExample returns a check that a trace has opened, and is the example.
func isExample(t *testing.T) func(trace.Trace, error) {
	return func(tr trace.Trace, err error) {
		t.Helper()
		check(t, err)
		plain, err := openAsJob(t, newOpener(t, Config{Anywhere: true}), example(t))
		check(t, err)
		want, _ := digest(t, plain)
		if got, damage := digest(t, tr); got != want || damage != nil {
			t.Errorf("%s differs from the example; its damage: %v", tr.Definitions().Path, damage)
		}
	}
}

func wantEmpty(t *testing.T, store scratch.Store, but ...string) {
	t.Helper()
	jobs, err := store.Jobs()
	check(t, err)
	if len(jobs) != len(but) || len(jobs) == 1 && jobs[0].ID != but[0] {
		t.Errorf("scratch holds %v, want %v", jobs, but)
	}
}
