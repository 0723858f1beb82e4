package bus

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"

	"longpole/internal/testing/testenv"
)

func nothing(context.Context, Task) ([]byte, error) { return nil, nil }

// BenchmarkEmptyJob is all that NATS adds to a local run: start, 13 stages of two tasks, and stop.
func BenchmarkEmptyJob(b *testing.B) {
	defer testenv.ReportPeakMemory(b)()
	for b.Loop() {
		e, err := StartEmbedded(b.TempDir(), zap.NewNop())
		must(b, err)
		bus, err := New(b.Context(), e.Conn())
		must(b, err)
		stop := serve(b, bus, 2, nothing)
		for range 13 {
			must(b, bus.Run(b.Context(), stage("j", "s", 2), ignore))
		}
		must(b, bus.Forget(b.Context(), "j"))
		stop()
		e.Close()
	}
}

func BenchmarkStage(b *testing.B) {
	for _, n := range []int{2, 4096} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			defer testenv.ReportPeakMemory(b)()
			bus := start(b)
			serve(b, bus, 2, nothing)
			for b.Loop() {
				must(b, bus.Run(b.Context(), stage("j", "s", n), ignore))
			}
		})
	}
}

// BenchmarkBusyStage shows what it costs when handlers that never yield hold every one of the runtime's processors.
func BenchmarkBusyStage(b *testing.B) {
	const slots, work = 2, 30 * time.Millisecond
	for spare := range 3 {
		b.Run(fmt.Sprint("GOMAXPROCS=slots+", spare), func(b *testing.B) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(slots + spare))
			bus := start(b)
			var starts [2 * slots]time.Time
			serve(b, bus, slots, func(_ context.Context, task Task) ([]byte, error) {
				starts[task.Index] = time.Now()
				for time.Since(starts[task.Index]) < work+time.Duration(task.Index%slots)*work/2 {
					continue
				}
				return nil, nil
			})
			var skews, gaps []time.Duration
			for b.Loop() {
				must(b, bus.Run(b.Context(), stage("j", "s", len(starts)), ignore))
				skews = append(skews, starts[1].Sub(starts[0]).Abs())
				gaps = append(gaps, starts[slots].Sub(starts[0])-work)
			}
			for name, times := range map[string][]time.Duration{"start-skew": skews, "refill-gap": gaps} {
				slices.Sort(times)
				b.ReportMetric(times[len(times)/2].Seconds()*1e3, name+"-median-ms")
				b.ReportMetric(times[len(times)*9/10].Seconds()*1e3, name+"-p90-ms")
			}
		})
	}
}

// BenchmarkPages stores 256 MiB of pages, then fetches them at random.
func BenchmarkPages(b *testing.B) {
	const size, count, fetches = 64 << 10, 4096, 512
	defer testenv.ReportPeakMemory(b)()
	bus := start(b)
	page := make([]byte, size)
	for b.Loop() {
		began := time.Now()
		var seqs []uint64
		for range count {
			seq, err := bus.PutPage(b.Context(), "j", page)
			must(b, err)
			seqs = append(seqs, seq)
		}
		b.ReportMetric(time.Since(began).Seconds()*1e3/count, "ms/put")
		began = time.Now()
		for range fetches {
			_, err := bus.Page(b.Context(), seqs[rand.IntN(count)])
			must(b, err)
		}
		b.ReportMetric(time.Since(began).Seconds()*1e3/fetches, "ms/fetch")
		must(b, bus.Forget(b.Context(), "j"))
	}
}
