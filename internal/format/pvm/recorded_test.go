package pvm_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	. "longpole/internal/format/split/splittest" //nolint:revive // The tests read better.
	"longpole/internal/job"
	"longpole/internal/testing/testenv"
	"longpole/internal/text"
	"longpole/internal/view/report"
)

// diagnoses has the structure, and the kind and tasks of the first finding, of the recordings where something is planted.
var diagnoses = map[string]string{
	"balanced":      "master-worker",
	"slow-master":   "master-worker master-bottleneck t40002",
	"uneven-tail":   "master-worker uneven-tasks t40005",
	"ring":          "spmd load-imbalance t40004",
	"ring-buffered": "spmd load-imbalance t40004",

	"collectives": "", "collectives-tracer": "", "receive-kinds": "", "debian-master1": "", "debian-spmd": "",
}

func TestRecordings(t *testing.T) {
	for name, diagnosis := range diagnoses {
		t.Run(name, func(t *testing.T) {
			var want struct {
				Tasks    int
				Messages int64
				Totals   map[string]float64
			}
			expected, err := os.ReadFile(testenv.Shared(t, "traces", "pvm", name+".json"))
			Must(t, err)
			Must(t, json.Unmarshal(expected, &want))
			path := testenv.Shared(t, "traces", "pvm", name+".sddf")
			s := Analyse(t, job.Request{Trace: path, Shards: want.Tasks})
			if s.Ranks != want.Tasks || s.Messages != want.Messages || len(s.Warnings) > 0 {
				t.Errorf("%d tasks, %d messages, and %v", s.Ranks, s.Messages, s.Warnings)
			}
			Near(t, "late_sender", s.Totals["late_sender"], want.Totals["late_sender"], 1e-9)
			Near(t, "the prediction for no change", Analyse(t, job.Request{Trace: path, Shards: 1, WhatIf: &job.WhatIf{}}).Predicted, s.Runtime, 1e-9)
			got := s.Structure.Kind
			if len(s.Findings) > 0 {
				got += " " + s.Findings[0].Kind
				for _, rank := range s.Findings[0].Ranks {
					got += " " + s.RankNames[rank]
				}
			}
			if diagnosis != "" && got != diagnosis {
				t.Errorf("got %s, want %s", got, diagnosis)
			}
			if name == "collectives" {
				Near(t, "wait_barrier", s.Totals["wait_barrier"], 0.6, 0.03)
				Near(t, "early_reduce", s.Totals["early_reduce"], 0.1, 0.005)
			}
			page := report.Full(s, text.Style{})
			if foreign := regexp.MustCompile(`(?i).*(\branks?\b|MPI\b|MPI_|instrumented|Move master_worker).*`).FindString(page); foreign != "" || !strings.Contains(page, fmt.Sprintf(": %d tasks", want.Tasks)) {
				t.Errorf("the report does not speak of tasks: %s", foreign)
			}
		})
	}
}
