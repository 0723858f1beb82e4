package otf2

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/source/files"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

func mustRemove(t *testing.T, path string) {
	t.Helper()
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
}

func allStreams(t *testing.T, tr trace.Trace) (all []contents) {
	eachStream(t, tr, func(_ trace.Rank, _ int, c contents) { all = append(all, c) })
	return all
}

func wantStreams(t *testing.T, when string, tr trace.Trace, want []contents) {
	t.Helper()
	if !slices.EqualFunc(allStreams(t, tr), want, func(a, b contents) bool { return a.Tally == b.Tally && slices.Equal(a.events, b.events) }) {
		t.Errorf("%s, the events differ; damage: %.500s", when, allDamage(t, tr))
	}
}

func TestContainersOfTheRealLibraries(t *testing.T) {
	for _, name := range []string{"hidden-cause-8", "npb-cg-16", "lulesh-omp-8x2", "npb-cg-16-paired"} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			if err := exec.Command("tar", "xzf", testenv.Shared(t, "traces", "sion", name+".tar.gz"), "-C", dir).Run(); err != nil {
				t.Fatal(err)
			}
			stem := filepath.Join(dir, name, "traces")
			original := mustOpen(t, testenv.Shared(t, "traces", "recorded", strings.TrimSuffix(name, "-paired"), "traces.otf2"))
			want, tr := allStreams(t, original), mustOpen(t, stem+".otf2")
			wantStreams(t, "as it is", tr, want)
			if !reflect.DeepEqual(tr.Definitions().Processes, original.Definitions().Processes) {
				t.Error("the processes differ")
			}
			if got, want := tr.Size(1), original.Size(1); got < want*9/10 || got > want*11/10 {
				t.Errorf("rank 1 has %d bytes, and in the original %d", got, want)
			}
			if tr.(*archive).containers.scanned.done {
				t.Error("all containers were searched, although there is a rank map")
			}
			mustRemove(t, stem+".srm")
			wantStreams(t, "without the rank map", mustOpen(t, stem+".otf2"), want)
			mustRemove(t, stem+".otf2")
			tr = mustOpen(t, stem+".def")
			wantStreams(t, "without the anchor", tr, want)
			wantMentions(t, allDamage(t, tr), "traces.otf2 is missing")
		})
	}
}

// writeVisits writes two threads for each rank, and returns the archive's name. Rank 1 has the visits, and the others a few.
func writeVisits(t testing.TB, ranks, visits int, options otf2write.Options) string {
	options.Processes = slices.Repeat([]trace.Process{{Threads: 2}}, ranks)
	a, err := otf2write.Create(t.TempDir(), options)
	if err != nil {
		t.Fatal(err)
	}
	region := a.AddRegion(otf2write.Call("MPI_Wait"))
	for rank := range ranks {
		count := rank % 4
		if rank == 1 {
			count = visits
		}
		for i := range 2 * count {
			for thread := range 2 {
				a.Stream(trace.Rank(rank), thread).Write(&trace.Event{Time: trace.Ticks(3*i + rank + thread), Kind: []trace.Kind{trace.Enter, trace.Leave}[i%2], Region: region})
			}
		}
	}
	if err := a.Close(); err != nil {
		t.Fatal(err)
	}
	return Stem(a.Anchor())
}

func TestWrittenContainersAreReadBack(t *testing.T) {
	const ranks, visits = 7, 30_000 // They fill several of OTF2's chunks.
	want := allStreams(t, mustOpen(t, writeVisits(t, ranks, visits, otf2write.Options{})+".otf2"))
	for _, options := range []otf2write.Options{{RanksPerContainer: 3}, {RanksPerContainer: 100, BigEndian: true}} {
		stem := writeVisits(t, ranks, visits, options)
		tr := mustOpen(t, stem+".otf2")
		wantStreams(t, "as written", tr, want)
		s := tr.(*archive).containers
		mapped, err := s.readRankMap()
		if scanned, _ := s.scan(); err != nil || len(mapped) != 2*ranks || !slices.Equal(mapped, scanned) {
			t.Errorf("the rank map says %v (%v), and the containers %v", mapped, err, scanned)
		}
		mustRemove(t, stem+".otf2")
		wantStreams(t, "without the anchor", mustOpen(t, stem+".def"), want)
	}
}

func TestAWrongRankMapIsOverruled(t *testing.T) {
	stem := writeVisits(t, 4, 10, otf2write.Options{RanksPerContainer: 2})
	want := allStreams(t, mustOpen(t, stem+".otf2"))
	for _, extension := range []string{".evt", ".def"} {
		first, second := readFile(t, stem+"/0"+extension), readFile(t, stem+"/1"+extension)
		writeFile(t, stem+"/0"+extension, second)
		writeFile(t, stem+"/1"+extension, first)
	}
	wantStreams(t, "with the containers swapped", mustOpen(t, stem+".otf2"), want)
}

func TestDamagedContainers(t *testing.T) {
	stem := writeVisits(t, 6, 1000, otf2write.Options{RanksPerContainer: 2})
	want, first := allStreams(t, mustOpen(t, stem+".otf2")), readFile(t, stem+"/0.evt")
	writeFile(t, stem+"/0.evt", first[:len(first)/4])
	mustRemove(t, stem+"/1.evt")
	tr := mustOpen(t, stem+".otf2")
	wantMentions(t, allDamage(t, tr), "0.evt (location 1) is truncated: its SION container is cut short", "1.evt (location 3) is missing")
	for i, got := range allStreams(t, tr) {
		whole := i < 2 || i >= 8
		if n := len(got.events); whole != (got.Damage == nil) || !slices.Equal(got.events, want[i].events[:n]) || i == 2 && n < 500 {
			t.Errorf("stream %d has %d events, and the damage %v", i, n, got.Damage)
		}
	}
	first[16] = 4
	writeFile(t, stem+"/0.evt", first)
	if _, err := Open(stem + ".otf2"); err == nil || !strings.Contains(err.Error(), "0.evt cannot be read: it is not a SION container of format 5") {
		t.Errorf("an old container gives %v", err)
	}
}

// noting lists the files that are opened.
type noting struct {
	files.Local
	names map[string]bool
}

func (n noting) Open(path string) (files.File, error) {
	n.names[filepath.Base(path)] = true
	return n.Local.Open(path)
}

func TestARankNeedsOnlyItsOwnContainer(t *testing.T) {
	system := noting{names: map[string]bool{}}
	tr, err := OpenIn(system, writeVisits(t, 40, 1, otf2write.Options{RanksPerContainer: 4})+".otf2")
	if err != nil {
		t.Fatal(err)
	}
	readStream(t, tr, tr.NewReader(), 22, 1, 8)
	// The start of the first ranks fixes the origin of time.
	want := map[string]bool{"traces.otf2": true, "traces.def": true, "0.evt": true, "0.def": true, "5.evt": true, "5.def": true}
	if !reflect.DeepEqual(system.names, want) {
		t.Errorf("it opened %v", system.names)
	}
}

// FuzzContainers replaces a container or the rank map. Container 1 is lost, so that the map is read.
func FuzzContainers(f *testing.F) {
	stem := writeVisits(f, 4, 3, otf2write.Options{RanksPerContainer: 2})
	writeFile(f, stem+"/1.evt", nil)
	paths := []string{stem + "/0.evt", stem + "/0.def", stem + ".srm"}
	for i, path := range paths {
		f.Add(uint8(i), readFile(f, path))
	}
	f.Fuzz(func(t *testing.T, which uint8, content []byte) {
		path := paths[int(which)%len(paths)]
		defer writeFile(t, path, readFile(t, path))
		writeFile(t, path, content)
		if tr, err := Open(stem + ".otf2"); err == nil {
			eachStream(t, tr, func(rank trace.Rank, _ int, _ contents) {
				if tr.Size(rank) < 0 {
					t.Errorf("rank %d has a negative size", rank)
				}
			})
		}
	})
}

// BenchmarkAMillionRanks shows what containers add to reading the global definitions.
func BenchmarkAMillionRanks(b *testing.B) {
	const ranks = 1 << 20
	a, err := otf2write.Create(b.TempDir(), otf2write.Options{Processes: make([]trace.Process, ranks), RanksPerContainer: 1024})
	if err == nil {
		err = a.Close()
	}
	if err != nil {
		b.Fatal(err)
	}
	anchor := a.Anchor()
	tr := mustOpen(b, anchor).(*archive)
	measure := func(name string, work func(*containers)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if tr.containers, err = openContainers(files.Local{}, tr.name, ranks); err != nil {
					b.Fatal(err)
				}
				work(tr.containers)
			}
		})
	}
	measure("whole open", func(*containers) { mustOpen(b, anchor) })
	measure("last rank", func(*containers) { readStream(b, tr, tr.NewReader(), ranks-1, 0, 8) })
	measure("all sizes", func(*containers) {
		for rank := range trace.Rank(ranks) {
			tr.Size(rank)
		}
	})
	measure("rank map", func(s *containers) {
		if places, err := s.readRankMap(); len(places) != ranks {
			b.Fatalf("%d places (%v)", len(places), err)
		}
	})
}
