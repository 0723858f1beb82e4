package report

import (
	"fmt"
	"slices"
	"time"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
)

func at(source string, regions ...string) result.Place {
	return result.Place{CallPath: append([]string{"app", "main"}, regions...), Source: source}
}

func curve(place result.Place, onPath float64, gains [3]float64, next *result.Hotspot) result.GainCurve {
	return result.GainCurve{Place: place, OnPath: onPath, TakesOver: next, Points: []result.GainPoint{
		{Removed: 0.1, Gain: gains[0]}, {Removed: 0.5, Gain: gains[1]}, {Removed: 1, Gain: gains[2]},
	}}
}

func imbalanced() *result.Summary {
	refine, interior := at("solver.c:88", "step", "refine"), at("solver.c:40", "step", "interior")
	return &result.Summary{
		Job: "k3f9x2ab", Created: time.Date(2026, 3, 1, 12, 30, 0, 0, time.UTC), Trace: "/runs/heat-8/traces.otf2",
		Ranks: 8, Threads: 8, Events: 1240, Messages: 30, Shards: 2, CrossShard: 1.0 / 3, Runtime: 5.2,
		Totals: map[string]float64{
			"time": 46, "late_sender": 12.6, "wait_nxn": 16.2, "wait_finalize": 0.001, "critical_path": 5.8,
			metric.ParallelEfficiency: 0.308, metric.LoadBalance: 0.35, metric.CommunicationEfficiency: 0.88,
			metric.SerialisationEfficiency: 0.882, metric.TransferEfficiency: 0.998,
		},
		Waits: []result.Hotspot{
			{Place: at("solver.c:120", "step", "converged", "MPI_Allreduce"), Metric: "wait_nxn", Seconds: 16.2, Ranks: []int{0, 1, 2, 3, 4, 6, 7}},
			{Place: at("solver.c:101", "step", "relay", "MPI_Recv"), Metric: "late_sender", Seconds: 12.6, Ranks: []int{3, 4, 5}},
			{Place: at("main.c:9", "MPI_Finalize"), Metric: "wait_finalize", Seconds: 0.001, Ranks: []int{0, 1, 2, 3, 4, 5, 6, 7}},
		},
		Causes: []result.Hotspot{{Place: refine, Seconds: 26, Ranks: []int{2}}},
		CriticalPath: []result.Hotspot{
			{Place: refine, Seconds: 4, Ranks: []int{2}},
			{Place: interior, Seconds: 0.6, Ranks: []int{2}},
		},
		NearCritical: []result.GainCurve{
			curve(refine, 4, [3]float64{0.4, 1.2, 1.2}, &result.Hotspot{Place: at("io.c:7", "step", "snapshot"), Ranks: []int{0}}),
			curve(interior, 0.6, [3]float64{0.06, 0.3, 0.6}, nil),
		},
		Structure: result.Structure{Kind: result.SPMD, Description: "SPMD, joined by collectives"},
		Findings: []result.Finding{{
			Kind: "load-imbalance", Place: refine, Ranks: []int{2}, Cost: 26, Gain: 1.2, Fix: "Balancing it", WhatIf: []string{"--balance", "refine"},
			Title:    "refine (solver.c:88) on rank 2 takes 2.9 times as long as elsewhere",
			Evidence: "It causes 90% of all waiting, most of it in MPI_Allreduce on ranks that never talk to rank 2.",
			Advice:   "Move some of rank 2's cells to other ranks.",
		}},
		Stages: []result.StageCost{{Stage: "scan", Tasks: 2, Wall: 0.004, CPU: 0.007, NATSBytes: 900, ScratchBytes: 20000}},
	}
}

func healthy() *result.Summary {
	return &result.Summary{
		Trace: "/runs/serial/run.otf2", Ranks: 1, Threads: 1, Events: 2, Shards: 1, Runtime: 0.25,
		Totals:       map[string]float64{"time": 0.25, "critical_path": 0.25, metric.ParallelEfficiency: 1, metric.LoadBalance: 1, metric.CommunicationEfficiency: 1},
		CriticalPath: []result.Hotspot{{Seconds: 0.25, Ranks: []int{0}}},
		Verdict:      "There is nothing worth fixing.",
		Warnings:     []result.Warning{{Kind: "not-stored"}},
	}
}

func farm() *result.Summary {
	s := imbalanced()
	s.Request = job.Request{Phase: "void run(int)", Window: &job.Window{From: 1.5}, CorrectClocks: true}
	s.Structure = result.Structure{Kind: result.MasterWorker, Description: "master/worker, with rank 0 as master", Farm: &result.Farm{
		Workers: 7, Tasks: 1400, ShortestTask: 0.002, MeanTask: 0.02, LongestTask: 1.1, MasterUtilisation: 0.12, WorkerIdle: 0.4, Limit: "workers",
	}}
	s.Findings[0].UpperBound, s.Findings[0].Fix = true, "Removing these waits"
	s.Clocks = &result.Clocks{Violations: 2, Worst: 3e-6, Correction: &result.ClockCorrection{Clocks: 4, ViolationsBefore: 439, LargestShift: 9e-4}}
	return s
}

// crowded has more of everything than a screen holds.
func crowded() *result.Summary {
	s := imbalanced()
	s.Ranks, s.Threads, s.Events = 65536, 131072, 1e9
	s.Waits, s.CriticalPath, s.NearCritical = nil, nil, nil
	for i := range 10 {
		place := at("lulesh-comm.cc:1204", "void Lagrange::leapFrog<double>(Domain&)", fmt.Sprintf("Real_t Hourglass::calcControlForElems%d(Domain&, int)", i))
		hotspot := result.Hotspot{Place: place, Seconds: 0.5, Ranks: []int{0, 64, 128, 192, 256, 320}}
		s.CriticalPath = append(s.CriticalPath, hotspot)
		s.NearCritical = append(s.NearCritical, curve(place, 0.5, [3]float64{0.05, 0.1, 0.1}, &hotspot))
		s.Waits = append(s.Waits, result.Hotspot{Place: at("lulesh-comm.cc:59", "CommSend(Domain&)", "MPI_Waitall"), Metric: "late_receiver", Seconds: 3, Ranks: hotspot.Ranks})
		s.Findings = append(s.Findings, s.Findings[0])
		s.Totals[slices.Collect(metric.Waits)[i].Name()] = float64(10-i) / 2
	}
	s.NotAnalysed = []result.UnanalysedTime{{Kind: "openmp", Seconds: 4.1, Share: 0.09}, {Kind: "io", Seconds: 0.5, Share: 0.011}}
	s.Clocks = &result.Clocks{Violations: 439, Worst: 12e-6, Sum: 2e-3}
	s.Caveats = []string{"Buffer flushes took as long as the second gain."}
	s.Warnings = []result.Warning{{Kind: "unmatched-messages"}, {Kind: "truncated-file"}, {Kind: "truncated-file"}}
	return s
}

func predicted() *result.Summary {
	s := imbalanced()
	s.Job, s.Findings = "7bq2m4cd", nil
	s.Request.WhatIf = &job.WhatIf{
		Of: "k3f9x2ab", Balance: []string{"interior"}, Latency: 5e-6, Bandwidth: 1e10, Workers: 16,
		Speedups: []job.Speedup{{Region: "void refine(int)", Factor: 2, Ranks: []job.RankRange{{First: 0, Last: 3}, {First: 6, Last: 6}}}},
	}
	s.Prediction = &result.Prediction{Predicted: 4, PredictedCommunication: 0.4, UsefulWorkers: 12, PredictedPath: []result.Hotspot{
		{Place: at("io.c:7", "step", "snapshot"), Seconds: 3.4, Ranks: []int{0}},
		{Place: at("solver.c:40", "step", "interior"), Seconds: 0.2, Ranks: []int{0}},
	}}
	return s
}
