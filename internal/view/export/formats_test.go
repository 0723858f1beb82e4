package export

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/result/jobfile"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
)

func TestForFile(t *testing.T) {
	for path, want := range map[string]string{
		"a.json": "json", "a.perfetto.json": "perfetto", "A.CSV": "csv", "a.cubex": "cube", "a.pb.gz": "pprof",
		"a.gv": "dot", "a.longpole": "longpole", "a.csv/b": "", "a.txt": "", "csv": "",
	} {
		if got, _ := ForFile(path); got.Name != want {
			t.Errorf("%s is %q, want %q", path, got.Name, want)
		}
	}
}

func TestDocsListEveryFormat(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "exports.md"))
	check(t, err)
	for _, f := range Formats {
		if !bytes.Contains(page, []byte("| `"+f.Name+"` | `"+f.Extension+"`")) {
			t.Errorf("the table of formats lacks %s", f.Name)
		}
	}
}

func TestEveryCopyOfAJobExportsAlike(t *testing.T) {
	j := analysed(t, job.Request{Trace: example(t), Shards: 3})
	file, err := jobfile.Open(saved(t, j, "longpole"))
	check(t, err)
	defer func() { check(t, file.Close()) }()
	for _, f := range Formats {
		snapshot, err := NewSnapshot(t.Context(), j.Tables, f)
		check(t, err)
		want := written(t, j, f.Name)
		if !bytes.Equal(written(t, Job{Summary: j.Summary, Tables: snapshot}, f.Name), want) {
			t.Errorf("%s differs from a snapshot", f.Name)
		}
		if !bytes.Equal(written(t, Job{Summary: file.Summary, Tables: file}, f.Name), want) {
			t.Errorf("%s differs from a job file", f.Name)
		}
		check(t, snapshot.Close())
	}
}

type fullDisk struct{}

var errFull = errors.New("the disk is full")

func (fullDisk) Write([]byte) (int, error) { return 0, errFull }

func TestEveryFormatReportsFailure(t *testing.T) {
	j := analysed(t, job.Request{Trace: example(t)})
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, f := range Formats {
		if err := f.Write(t.Context(), fullDisk{}, j, Options{}); !errors.Is(err, errFull) {
			t.Errorf("%s on a full disk: %v", f.Name, err)
		}
		if err := f.Write(cancelled, io.Discard, j, Options{}); !errors.Is(err, context.Canceled) {
			t.Errorf("%s when cancelled: %v", f.Name, err)
		}
	}
}

func TestAwkwardTraces(t *testing.T) {
	for name := range strings.FieldsSeq("empty-rank no-mpi killed-run clock-skew missing-event-file huge-timestamps all-patterns") {
		t.Run(name, func(t *testing.T) {
			j := analysed(t, job.Request{Trace: testenv.Shared(t, "traces", "awkward", name)})
			for _, f := range Formats {
				check(t, f.Write(t.Context(), io.Discard, j, Options{}))
			}
			checkGraph(t, j, Options{})
		})
	}
}

// The first version of the job file is kept as it was written, and must always export.
func TestFirstJobFileExports(t *testing.T) {
	file, err := jobfile.Open(filepath.Join("..", "..", "result", "jobfile", "testdata", "version1.longpole"))
	check(t, err)
	defer func() { check(t, file.Close()) }()
	j := Job{Summary: file.Summary, Tables: file}
	j.Summary.Trace, j.Summary.Request.Trace = example(t), example(t)
	for _, f := range Formats {
		check(t, f.Write(t.Context(), io.Discard, j, Options{}))
	}
	checkGraph(t, j, Options{})
}

// BenchmarkWideJob exports 65,536 ranks.
func BenchmarkWideJob(b *testing.B) {
	program, err := sim.Build("halo", sim.Size{Ranks: 65536, Events: 1})
	check(b, err)
	j := analysed(b, job.Request{Trace: simulate(b, program)})
	for _, f := range Formats {
		b.Run(f.Name, func(b *testing.B) {
			defer testenv.ReportPeakMemory(b)()
			var o Options
			if f.Name == "perfetto" {
				o.Ranks = []job.RankRange{{First: 0, Last: 511}}
			}
			for b.Loop() {
				check(b, f.Write(b.Context(), io.Discard, j, o))
			}
		})
	}
}
