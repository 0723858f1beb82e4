package storage

import (
	"fmt"
	"runtime"
	"testing"

	"go.uber.org/zap"

	"longpole/internal/result"
	"longpole/internal/testing/testenv"
)

// BenchmarkSession is all that the store adds to a local run: open, commit 1 MiB, and close.
func BenchmarkSession(b *testing.B) {
	defer testenv.ReportPeakMemory(b)()
	dir := b.TempDir()
	for i := 0; b.Loop(); i++ {
		s, err := Open(b.Context(), dir, zap.NewNop())
		must(b, err)
		must(b, s.Commit(b.Context(), summaryOf(fmt.Sprint(i), i), pages(60, 16<<10)))
		must(b, s.Close())
	}
}

func BenchmarkGigabyte(b *testing.B) {
	const count, size = 16 << 10, 64 << 10
	s := open(b, b.TempDir())
	id := 0
	b.Run("commit", func(b *testing.B) {
		defer testenv.ReportPeakMemory(b)()
		for b.Loop() {
			id++
			must(b, s.Commit(b.Context(), summaryOf(fmt.Sprint(id), 0), pages(count, size)))
		}
	})
	b.Run("read", func(b *testing.B) {
		defer testenv.ReportPeakMemory(b)()
		for b.Loop() {
			checkPages(b, s, fmt.Sprint(id), count, size)
		}
	})
}

// BenchmarkWideSummary reads a summary whose 30 hotspots each list 65,536 ranks.
func BenchmarkWideSummary(b *testing.B) {
	s := open(b, b.TempDir())
	summary := summaryOf("wide", 0)
	ranks := make([]int, 1<<16)
	for i := range ranks {
		ranks[i] = i
	}
	for range 30 {
		summary.Waits = append(summary.Waits, result.Hotspot{Ranks: ranks})
	}
	must(b, s.Commit(b.Context(), summary, pages(1, 8)))
	for name, read := range map[string]func() error{
		"Summary": func() error { _, err := s.Summary("wide"); return err },
		"Jobs":    func() error { _, err := s.Jobs(); return err },
		"Pages":   func() error { checkPages(b, s, "wide", 1, 8); return nil },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(b, read())
			}
		})
	}
}

// BenchmarkThousandJobs fails if they leave files, handles or goroutines behind, and reports what they leave on the heap.
func BenchmarkThousandJobs(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before := heap()
	for b.Loop() {
		checkChurnLeavesNothing(b, 1000)
	}
	b.ReportMetric((heap()-before)/1024, "heap-KiB-left")
}
