package otf2

import (
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

var benchAnchor = flag.String("anchor", "", "benchmark this archive, not generated ones")

// writeRing writes a run in which each rank passes a message on in every step.
func writeRing(b *testing.B, ranks, steps int) string {
	b.Helper()
	a, err := otf2write.Create(filepath.Join(b.TempDir(), "ring"), otf2write.Options{Processes: make([]trace.Process, ranks)})
	if err != nil {
		b.Fatal(err)
	}
	world, work, call := a.AddWorld(), a.AddRegion(otf2write.Function("work", "ring.c", 1)), a.AddRegion(otf2write.Call("MPI_Sendrecv"))
	for rank := range ranks {
		s, now := a.Stream(trace.Rank(rank), 0), trace.Ticks(0)
		s.ClockOffset(0, 5)
		s.ClockOffset(1e9, 700)
		for range steps {
			for _, e := range []trace.Event{
				{Kind: trace.Enter, Region: work}, {Kind: trace.Leave, Region: work}, {Kind: trace.Enter, Region: call},
				{Kind: trace.Send, Comm: world, Peer: int32((rank + 1) % ranks), Bytes: 4096},
				{Kind: trace.Receive, Comm: world, Peer: int32((rank + ranks - 1) % ranks), Bytes: 4096},
				{Kind: trace.Leave, Region: call},
			} {
				now += 100
				e.Time = now
				s.Write(&e)
			}
		}
	}
	if err := a.Close(); err != nil {
		b.Fatal(err)
	}
	return a.Anchor()
}

func readAll(b *testing.B, tr trace.Trace) (records int64) {
	r, batch := tr.NewReader(), make([]trace.Event, 512)
	for rank, p := range tr.Definitions().Processes {
		for stream := range p.Threads + p.Auxiliary {
			records += drain(b, r, trace.Rank(rank), stream, batch)
		}
	}
	return records
}

func benchmarkRead(b *testing.B, anchor string) {
	tr := mustOpen(b, anchor)
	b.ReportAllocs()
	var records int64
	for b.Loop() {
		records += readAll(b, tr)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(records), "ns/event")
}

// BenchmarkRead compares reading long streams with otf2-print --silent, which uses the OTF2 library.
func BenchmarkRead(b *testing.B) {
	anchor := *benchAnchor
	if anchor == "" {
		anchor = writeRing(b, 8, 100_000)
	}
	peer := exec.Command(testenv.Program(b, "otf2-print"), "--silent", anchor)
	if err := peer.Run(); err != nil {
		b.Fatal(err)
	}
	benchmarkRead(b, anchor)
	ours := b.Elapsed() / time.Duration(b.N)
	b.ReportMetric(float64(peer.ProcessState.UserTime()+peer.ProcessState.SystemTime())/float64(ours), "times-otf2-print")
}

// BenchmarkManyRanks shows the costs that grow with the ranks: the definitions, and opening each stream.
func BenchmarkManyRanks(b *testing.B) {
	for _, ranks := range []int{4096, 65536} {
		b.Run(fmt.Sprintf("ranks=%d", ranks), func(b *testing.B) {
			anchor := writeRing(b, ranks, 25)
			b.Run("open", func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					mustOpen(b, anchor)
				}
			})
			b.Run("read", func(b *testing.B) { benchmarkRead(b, anchor) })
		})
	}
}
