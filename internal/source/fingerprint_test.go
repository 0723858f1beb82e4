package source

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"longpole/internal/format/split"
	"longpole/internal/job"
	"longpole/internal/source/files"
	"longpole/internal/testing/testenv"
)

// Jobs store fingerprints, so this one may never change.
const exampleFingerprint = "98e45d0406f37c44"

func fingerprint(t *testing.T, ref string) string {
	t.Helper()
	tr, err := openAsJob(t, newOpener(t, Config{Anywhere: true}), ref)
	check(t, err)
	return tr.Definitions().Fingerprint
}

// flip changes one byte of a file, counted from its end.
func flip(t *testing.T, path string, back int) {
	data, err := os.ReadFile(path)
	check(t, err)
	data[len(data)-back] ^= 1
	check(t, os.WriteFile(path, data, 0o600))
}

func TestFingerprintOutlastsCopyingAndPacking(t *testing.T) {
	for _, ref := range []string{
		example(t), pack(t, "mv run moved && cd moved && mv traces a && mv traces.def a.def && mv traces.otf2 a.otf2", "moved"),
		pack(t, "tar czf run.tgz run", "run.tgz"), pack(t, "zip -qr run.zip run", "run.zip"),
	} {
		if got := fingerprint(t, ref); got != exampleFingerprint {
			t.Errorf("%s has the fingerprint %s", ref, got)
		}
	}
}

func TestATraceWithTheSameSizesIsRefused(t *testing.T) {
	o, was := newOpener(t, Config{Anywhere: true}), job.Identity{Fingerprint: exampleFingerprint}
	for _, file := range []string{"traces.otf2", "traces/0.evt", "traces/7.evt"} {
		run := copyExample(t, t.TempDir())
		flip(t, filepath.Join(run, file), 12)
		_, _, err := o.Reopen(t.Context(), run, was, split.Limits{})
		wantError(t, err, run, "no longer the trace", "--trace")
	}
}

func TestFingerprintOfAOneFileTrace(t *testing.T) {
	ring := testenv.Shared(t, "traces", "pvm", "ring.sddf")
	want := fingerprint(t, ring)
	for out, command := range map[string]string{"a.sddf.gz": "gzip -c " + ring + " > a.sddf.gz", "a.tgz": "cp " + ring + " b.sddf && tar czf a.tgz b.sddf"} {
		if got := fingerprint(t, pack(t, command, out)); got != want || got == "" {
			t.Errorf("%s has the fingerprint %q, not %q", out, got, want)
		}
	}
	if fingerprint(t, pack(t, "(cat "+ring+"; echo) > a.sddf", "a.sddf")) == want {
		t.Error("another text has the same fingerprint")
	}
}

// hugeRun has an event file of a terabyte for every location, and counts what is read.
type hugeRun struct {
	files.Local
	bytes *atomic.Int64
}

func (hugeRun) Size(string) int64 { return 1 << 40 }

func (h hugeRun) Open(string) (files.File, error) { return h, nil }

func (h hugeRun) ReadSome(p []byte, _ int64) (int, error) {
	h.bytes.Add(int64(len(p)))
	return len(p), nil
}

func (hugeRun) Close() error { return nil }

func TestFingerprintOfAHugeRunReadsLittle(t *testing.T) {
	run := hugeRun{bytes: new(atomic.Int64)}
	if _, err := fingerprintOTF2(run, "/run/traces.otf2"); err != nil || run.bytes.Load() > 1<<20 {
		t.Errorf("%d bytes were read: %v", run.bytes.Load(), err)
	}
}

func TestSurplus(t *testing.T) {
	const plenty = math.MaxInt64
	for _, c := range []struct {
		sizes       []int
		limit, free int64
		want        string
	}{
		{[]int{4, 4, 4}, 12, plenty, ""},
		{[]int{1, 4, 4, 4}, 11, plenty, "0 1"},
		{[]int{4, 20, 4}, 8, plenty, "1"},
		{[]int{4, 4, 4}, plenty, 12, ""},
		{[]int{4, 4, 4}, plenty, 4, "0"},
		{[]int{4, 4, 4}, plenty, -8, "0 1 2"},
		{[]int{4}, -1, plenty, "0"},
	} {
		var refs, gone []string
		for i, size := range c.sizes {
			refs = append(refs, "upload:key/"+strconv.Itoa(size)+"/"+strconv.Itoa(i))
		}
		for _, ref := range slices.Backward(Surplus(refs, c.limit, c.free)) {
			gone = append(gone, Name(ref))
		}
		if got := strings.Join(gone, " "); got != c.want {
			t.Errorf("%+v: %q go", c, got)
		}
	}
}
