package export

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"longpole/internal/cluster/local"
	"longpole/internal/job"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
	"longpole/internal/text"
	"longpole/storage"
)

func analysed(t testing.TB, request job.Request) Job {
	t.Helper()
	dir := t.TempDir()
	summary, err := local.Run(t.Context(), local.Options{Store: dir}, request)
	check(t, err)
	store, err := storage.Open(t.Context(), dir, zap.NewNop())
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	return Job{Summary: summary, Tables: store.Tables(summary.Job)}
}

func simulate(t testing.TB, p sim.Program) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "run")
	_, err := sim.Run(p, dir)
	check(t, err)
	return dir
}

func example(t testing.TB) string {
	return filepath.Join(testenv.Root(t), "examples", "hidden-cause-8")
}

func oddNames(t testing.TB) string { return testenv.Shared(t, "traces", "awkward", "odd-region-names") }

// forEachTrace tests jobs with plain names, odd names, threads, streams, and time outside every region.
func forEachTrace(t *testing.T, test func(*testing.T, Job)) {
	for name, find := range map[string]func(testing.TB) string{
		"example": example, "odd names": oddNames, "streams": pipelineOnGPUs,
		"threads": func(t testing.TB) string { return testenv.Shared(t, "traces", "awkward", "thread-multiple") },
		"no root": func(t testing.TB) string { return testenv.Shared(t, "traces", "public", "otf2", "sst-macro-mpi") },
	} {
		t.Run(name, func(t *testing.T) { test(t, analysed(t, job.Request{Trace: find(t), Shards: 2})) })
	}
}

// attempt takes a format's name, with options as in a URL.
func attempt(t testing.TB, j Job, request string) ([]byte, error) {
	t.Helper()
	name, query, _ := strings.Cut(request, "?")
	format, err := ByName(name)
	check(t, err)
	settings, err := url.ParseQuery(query)
	check(t, err)
	options, err := format.Parse(settings)
	check(t, err)
	var out bytes.Buffer
	err = format.Write(t.Context(), &out, j, options)
	return out.Bytes(), err
}

func written(t testing.TB, j Job, request string) []byte {
	t.Helper()
	out, err := attempt(t, j, request)
	check(t, err)
	return out
}

func saved(t testing.TB, j Job, request string) string {
	t.Helper()
	name, _, _ := strings.Cut(request, "?")
	path := filepath.Join(t.TempDir(), "export."+name)
	check(t, os.WriteFile(path, written(t, j, request), 0o600))
	return path
}

func wantRefusal(t *testing.T, j Job, request, words string) {
	t.Helper()
	if out, err := attempt(t, j, request); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), words) || len(out) > 0 {
		t.Errorf("%s: got %d bytes and %v, want only a refusal with %q", request, len(out), err, words)
	}
}

// runTool returns what a program prints, and what it warns of.
func runTool(t *testing.T, program string, args ...string) (out []byte, warnings string) {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, program), args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, &stderr)
	}
	return out, stderr.String()
}

// runPython runs a script on a file. Debian's packages are for its own Python, which need not be the first on PATH.
func runPython(t *testing.T, module, script, path string) []byte {
	t.Helper()
	for _, python := range []string{"python3", "/usr/bin/python3"} {
		if exec.CommandContext(t.Context(), python, "-c", "import importlib.util as u; assert u.find_spec('"+module+"')").Run() == nil {
			out, _ := runTool(t, python, "-c", script, path)
			return out
		}
	}
	testenv.Missing(t, "Python with "+module)
	return nil
}

func near(a, b, absolute float64) bool { return math.Abs(a-b) <= absolute+1e-10*math.Abs(b) }

// cellID names a cell as every format can.
type cellID struct {
	metric, path string
	rank, thread int64
}

type cellValues map[cellID]float64

// pathID spells a call path in a way that survives each format's treatment of odd bytes.
func pathID(names ...string) string {
	if len(names) == 0 {
		return outside
	}
	return text.Safe(strings.Join(names, text.PathSeparator))
}

// wantedCells takes the values from the format json, which is checked against known results elsewhere.
func wantedCells(t *testing.T, j Job, byThread bool, spell func(...string) string) cellValues {
	t.Helper()
	var doc document
	check(t, json.Unmarshal(written(t, j, "json"), &doc))
	p, err := newProfile(j, Options{})
	check(t, err)
	cells := cellValues{}
	for name, m := range doc.Metrics {
		for _, c := range m.Cells {
			id := cellID{name, spell(p.tree.Names(int(c[0]) + len(p.tree) - len(doc.CallPaths))...), int64(c[1]), 0}
			if byThread {
				id.thread = int64(c[2])
			}
			cells[id] += c[3]
		}
	}
	if len(cells) == 0 {
		t.Fatal("the job has no cells")
	}
	return cells
}

func compareCells(t *testing.T, got, want cellValues, tolerance float64) {
	t.Helper()
	for _, side := range []cellValues{got, want} {
		for id := range side {
			if !near(got[id], want[id], tolerance) {
				t.Fatalf("%.300q of %s on %d.%d is %v, want %v", id.path, id.metric, id.rank, id.thread, got[id], want[id])
			}
		}
	}
}
