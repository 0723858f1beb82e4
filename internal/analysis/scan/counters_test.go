package scan_test

import (
	"math"
	"testing"

	. "longpole/internal/analysis/analysistest" //nolint:revive // The tests read better.
	"longpole/internal/analysis/profile"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

func counting(ranks int) *Trace {
	run := New(ranks)
	run.Definitions().Counters = []trace.Counter{
		{Name: "cpu-cycles", Cumulative: true}, {Name: trace.InstructionsCounter, Cumulative: true}, {Name: trace.PeakMemoryCounter, Unit: "kB"}, {Name: "cycles"},
	}
	return run
}

func cycles(total float64) trace.Event       { return trace.NewSample(0, 0, total, trace.NoStep) }
func instructions(total float64) trace.Event { return trace.NewSample(0, 1, total, trace.NoStep) }

func TestARiseIsSharedByTime(t *testing.T) {
	run := counting(2)
	run.On(0, 0).At(0, cycles(100)).Enter(0, "main").At(2, cycles(110)).Enter(2, "f").Leave(4, "f").In("g", 4, 10).At(10, cycles(190)).
		At(11, trace.NewSample(0, 3, 1e6, trace.NoStep)).Leave(12, "main").At(14, cycles(230))
	// A counter that falls starts again, and nonsense is no reading.
	run.On(1, 0).Enter(0, "main").At(1, cycles(50)).At(2, cycles(math.NaN())).At(3, cycles(57)).Enter(3, "f").At(5, cycles(4)).Leave(5, "f").
		At(5, cycles(6)).Enter(5, "g").At(6, cycles(9)).Leave(6, "g").Leave(9, "main")
	run.Expect(t, want{
		metric.Cycles: {"main@0": 10 + 20, "f@0": 20, "g@0": 60, "main@1": 7, "g@1": 5},
		metric.Time:   {"main@0": 4, "f@0": 2, "g@0": 6, "main@1": 6, "f@1": 2, "g@1": 1},
	})
}

func TestManyReadingsLoseNoCount(t *testing.T) {
	const calls = 20000
	run := counting(1)
	thread := run.On(0, 0).At(0, cycles(0))
	for i := range trace.Ticks(calls) {
		thread.In("f", 3*i, 3*i+1).In("g", 3*i+1, 3*i+3).At(3*i+3, cycles(float64(10*(i+1))))
	}
	run.Expect(t, want{metric.Cycles: {"f@0": 3 * calls, "g@0": 7 * calls}})
}

func TestUsefulCountsAndMemory(t *testing.T) {
	run := counting(2)
	read := func(thread Thread, at trace.Ticks, c, i float64) Thread {
		return thread.At(at, cycles(c)).At(at, instructions(i))
	}
	main := read(run.On(0, 0), 0, 0, 0).Enter(0, "main").Enter(5, "MPI_Init")
	read(main, 6, 1000, 1000).Leave(6, "MPI_Init").Begin(6)
	read(main, 16, 1100, 1200).End(16, 16).Enter(16, "Collective")
	read(main, 20, 5000, 5000).Leave(20, "Collective").At(25, cycles(5050)).In("MPI_Finalize", 25, 26).At(30, cycles(5100)).Leave(30, "main")
	worker := read(run.On(0, 1), 6, 0, 0).Begin(6).In("loop", 6, 16)
	read(worker, 16, 30, 7).End(16, 0)
	run.On(1, 0).At(0, trace.NewSample(0, 2, 3, trace.NoStep)).In("Collective", 0, 1).At(1, trace.NewSample(0, 2, 2, trace.NoStep))
	err := Analyse(t, run, 2, 1<<20).WithProfile(t.Context(), func(p *profile.Profile) error {
		want := result.UsefulCounts{Cycles: result.Counted{Count: 100 + 50 + 30, Coverage: 1}, Instructions: result.Counted{Count: 200 + 7, Coverage: 20.0 / 25}}
		if got := p.UsefulCounts(); got == nil || *got != want {
			t.Errorf("the useful counts are %+v, want %+v", got, want)
		}
		if got := p.PeakMemory(); len(got) != 1 || got[0] != (result.RankMemory{Rank: 1, Peak: 3 << 10}) {
			t.Errorf("the peaks are %v", got)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
