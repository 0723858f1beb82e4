package gpu

import (
	"archive/tar"
	"encoding/csv"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"testing"

	"go.uber.org/zap"

	"longpole/internal/cluster/local"
	"longpole/internal/format/split/splittest"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/testenv"
	"longpole/storage"
)

func publicKineto(t *testing.T, elem ...string) string {
	return testenv.Shared(t, append([]string{"traces", "public", "gpu", "kineto"}, elem...)...)
}

// eachKineto visits the public traces that have a file of some name.
func eachKineto(t *testing.T, with string, test func(t *testing.T, dir string)) {
	found, err := filepath.Glob(filepath.Join(publicKineto(t), "*", with))
	if err != nil || len(found) == 0 {
		t.Fatalf("no trace has %s (%v)", with, err)
	}
	for _, path := range found {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) { test(t, filepath.Dir(path)) })
	}
}

func TestPublicKinetoTracesReplayToTheirMeasuredTime(t *testing.T) {
	eachKineto(t, "SOURCE.txt", func(t *testing.T, dir string) {
		s := splittest.Analyse(t, job.Request{Trace: dir, CorrectClocks: true, WhatIf: &job.WhatIf{}})
		if s.Predicted != s.Runtime || s.Runtime <= 0 {
			t.Errorf("predicted %v s for a run of %v s", s.Predicted, s.Runtime)
		}
		for _, warning := range s.Warnings {
			if warning.Kind == "corrupt-file" || warning.Kind == "truncated-file" {
				t.Error(warning.Message)
			}
		}
	})
}

// sumsByRank analyses a trace with its clocks as recorded, and adds up the cells of some metrics.
func sumsByRank(t *testing.T, dir string, metrics ...string) map[string][]float64 {
	options := local.Options{Store: t.TempDir(), Scratch: t.TempDir(), Workers: 2, Memory: 256 << 20}
	summary, err := local.Run(t.Context(), options, job.Request{Trace: dir})
	splittest.Must(t, err)
	store, err := storage.Open(t.Context(), options.Store, zap.NewNop())
	splittest.Must(t, err)
	defer func() { splittest.Must(t, store.Close()) }()
	sums := map[string][]float64{}
	for _, name := range metrics {
		sums[name] = make([]float64, summary.Ranks)
		splittest.Must(t, result.ReadRows(store.Tables(summary.Job), result.CellTable(name), func(c result.Cell) error {
			sums[name][c.Rank] += c.Value
			return nil
		}))
	}
	return sums
}

func TestGPUTotalsEqualThoseOfTraceLens(t *testing.T) {
	const figures = "tracelens-gpu_timeline.csv"
	names := map[string]string{
		"computation_time": "gpu_compute", "exposed_comm_time": "gpu_exposed_communication", "exposed_memcpy_time": "gpu_exposed_copy", "idle_time": "gpu_idle",
	}
	eachKineto(t, figures, func(t *testing.T, dir string) {
		file, err := os.Open(filepath.Join(dir, figures))
		splittest.Must(t, err)
		rows, err := csv.NewReader(file).ReadAll()
		splittest.Must(t, errors.Join(err, file.Close()))
		sums, compared := sumsByRank(t, dir, "gpu_compute", "gpu_exposed_communication", "gpu_exposed_copy", "gpu_idle"), 0
		for _, row := range rows {
			if name, found := names[row[0]]; found {
				milliseconds, err := strconv.ParseFloat(row[1], 64)
				splittest.Must(t, err)
				// Its times are floating point, and so good to a few nanoseconds.
				splittest.Near(t, name, sums[name][0], milliseconds/1e3, max(0.001*milliseconds/1e3, 5e-9))
				compared++
			}
		}
		if compared != len(names) {
			t.Errorf("%s has only %d of the figures", figures, compared)
		}
	})
}

func TestWaitingInNCCLEqualsThePlainSums(t *testing.T) {
	const figures = "collective-waits.json"
	eachKineto(t, figures, func(t *testing.T, dir string) {
		var want struct {
			Waiting []float64 `json:"waiting_by_rank_s"`
		}
		text, err := os.ReadFile(filepath.Join(dir, figures))
		splittest.Must(t, errors.Join(err, json.Unmarshal(text, &want)))
		for rank, got := range sumsByRank(t, dir, "wait_nxn")["wait_nxn"] {
			splittest.Near(t, "the waiting of rank "+strconv.Itoa(rank), got, want.Waiting[rank], 1e-9)
		}
	})
}

func TestAMergedKinetoFileGivesWhatItsRanksDo(t *testing.T) {
	apart, merged := splittest.Analyse(t, job.NewRequest(publicKineto(t, "ddp-amd-4"))), splittest.Analyse(t, job.NewRequest(publicKineto(t, "ddp-amd-4-merged")))
	if !reflect.DeepEqual(apart.Totals, merged.Totals) {
		t.Errorf("the totals are %v, and merged %v", apart.Totals, merged.Totals)
	}
}

func TestKinetoFilesInAnArchiveOrAlone(t *testing.T) {
	dir, archive := testenv.Shared(t, "traces", "pytorch", "gloo-two-groups"), filepath.Join(t.TempDir(), "run.tar")
	file, err := os.Create(archive)
	splittest.Must(t, err)
	w := tar.NewWriter(file)
	splittest.Must(t, errors.Join(w.AddFS(os.DirFS(dir)), w.Close(), file.Close()))
	plain, packed := splittest.Analyse(t, job.NewRequest(dir)), splittest.Analyse(t, job.NewRequest(archive))
	if !reflect.DeepEqual(plain.Totals, packed.Totals) || plain.Fingerprint != packed.Fingerprint || len(plain.Warnings)+len(plain.Unrecorded) > 0 {
		t.Errorf("the directory gives %+v, and the archive %+v", *plain, *packed)
	}
	if alone := splittest.Analyse(t, job.NewRequest(filepath.Join(dir, "rank2.pt.trace.json.gz"))); !reflect.DeepEqual(alone.Unrecorded, []int{0, 1, 3}) {
		t.Errorf("beside rank 2 alone, the ranks %v are not recorded", alone.Unrecorded)
	}
}
