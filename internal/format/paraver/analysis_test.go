package paraver_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	. "longpole/internal/format/split/splittest" //nolint:revive // The tests read better.
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/testing/testenv"
)

func epoch(t *testing.T, name string) string {
	return testenv.Shared(t, "traces", "public", "paraver", "epoch", name)
}

func TestEfficienciesAreThePublishedOnes(t *testing.T) {
	table, err := os.ReadFile(epoch(t, "modelfactors.csv"))
	Must(t, err)
	published := map[string][]string{}
	for line := range strings.Lines(string(table)) {
		cells := strings.Split(strings.TrimSpace(line), ";")
		published[cells[0]] = cells[1:]
	}
	for i, ranks := range []int{1, 2, 4, 8, 16} {
		s := Analyse(t, job.Request{Trace: epoch(t, fmt.Sprintf("epoch_%dproc.prv.gz", ranks))})
		for metric, row := range map[string]string{"load_balance": "Load balance", "communication_efficiency": "Communication efficiency"} {
			want, err := strconv.ParseFloat(published[row][i], 64)
			Must(t, err)
			Near(t, fmt.Sprint(metric, " on ", ranks), 100*s.Totals[metric], want, 0.001)
		}
		if s.Ranks != ranks || len(s.Warnings) > 0 {
			t.Errorf("%d ranks, and %v", s.Ranks, s.Warnings)
		}
	}
}

func TestEveryWayToGiveATrace(t *testing.T) {
	dir := t.TempDir()
	script := `mkdir run && cp "$1".pcf "$1".row run && gzip -dc "$1".prv.gz >run/epoch_2proc.prv && tar czf run.tgz run && zstd -q -o unnamed run/*.prv &&
		cp -r run zipped && gzip zipped/* && tar cf zipped.tar zipped`
	shell := exec.Command("sh", "-c", script, "sh", strings.TrimSuffix(epoch(t, "epoch_2proc.pcf"), ".pcf"))
	shell.Dir = dir
	testenv.Program(t, "zstd")
	Must(t, shell.Run())
	want := Analyse(t, job.Request{Trace: epoch(t, "epoch_2proc.prv.gz"), Shards: 1})
	for _, path := range []string{"run", "run.tgz", "zipped", "zipped.tar"} {
		got := Analyse(t, job.Request{Trace: filepath.Join(dir, path), Shards: 2})
		if !reflect.DeepEqual(got.Totals, want.Totals) || !reflect.DeepEqual(got.CriticalPath, want.CriticalPath) {
			t.Errorf("%s gives %v, want %v", path, got.Totals, want.Totals)
		}
	}
	unchanged := Analyse(t, job.Request{Trace: filepath.Join(dir, "unnamed"), WhatIf: &job.WhatIf{}})
	Near(t, "the prediction for no change", unchanged.Predicted, want.Runtime, 1e-9)
	Near(t, "waiting without the .pcf file", unchanged.Totals["late_sender"], want.Totals["late_sender"], 0)

	packed, err := os.ReadFile(epoch(t, "epoch_2proc.prv.gz"))
	Must(t, err)
	cut := Analyse(t, job.Request{Trace: Save(t, "cut.prv.gz", string(packed[:len(packed)/2]))})
	if len(cut.Warnings) == 0 || cut.Warnings[0].Kind != "truncated-file" || cut.Runtime < 1 || cut.Runtime > 0.9*want.Runtime {
		t.Errorf("half the file gives %g s and %v", cut.Runtime, cut.Warnings)
	}
}

// The second receive gets the first message, although both have the same tag. First in, first out would find a wait of 10.
func TestMessagesKeepTheFilesPairs(t *testing.T) {
	s := Analyse(t, job.Request{Trace: Save(t, "run.prv", file(70,
		"21 10:50000001:1", "21 11:50000001:0", "21 50:50000001:1", "21 51:50000001:0",
		"22 0:50000001:2", "22 55:50000001:0", "22 60:50000001:2", "22 70:50000001:0",
		"31 10:11:1:1:2:1:60:70:8:3", "31 50:51:1:1:2:1:0:55:8:3"))})
	Near(t, "late_sender", s.Totals["late_sender"], 50e-9, 1e-15)
}

// After 40 of serial work, two threads work 10 and 20 before a barrier, and 30 and 10 after it.
func TestTeamsOfThreads(t *testing.T) {
	s := Analyse(t, job.Request{Trace: Save(t, "run.prv", hybrid)})
	for name, want := range map[string]float64{
		metric.WaitExplicitBarrier.Name(): 10e-9, metric.WaitImplicitBarrier.Name(): 20e-9, metric.IdleThreads.Name(): 50e-9, metric.HybridEfficiency: 0.6,
	} {
		Near(t, name, s.Totals[name], want, 1e-12)
	}
}

// Rank 0 works until 80, and rank 1 waits for it in MPI_Finalize from 20. Both then need 20 more.
func TestTheRunReachesBeyondFinalize(t *testing.T) {
	path := Save(t, "run.prv", file(100, "11 0:80:1", "12 0:20:1", "22 20:50000003:32", "21 80:50000003:32",
		"21 80:50000003:0", "22 80:50000003:0", "11 80:100:1", "12 80:100:1"))
	s := Analyse(t, job.Request{Trace: path, WhatIf: &job.WhatIf{Speedups: []job.Speedup{{Region: "work before MPI_Finalize", Factor: 2}}}})
	Near(t, "wait_finalize", s.Totals["wait_finalize"], 60e-9, 1e-15)
	Near(t, "the run time", s.Runtime, 100e-9, 1e-15)
	Near(t, "the prediction", s.Predicted, 60e-9, 1e-15)
}
