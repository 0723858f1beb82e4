package web_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/trace"
)

const stencil = `void relax(double *u, int n) {
	double sum = 0;
	for (int i = 1; i < n; i++) {
		u[i] = exp(u[i - 1]);
		sum += u[i];
	}
}
`

// sampledStencil writes a run that spends its time in two lines of stencil, and in one that the file lacks.
func sampledStencil(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "run")
	archive, err := otf2write.Create(dir, otf2write.Options{Processes: []trace.Process{{Threads: 1}}, Nodes: []string{"node"}})
	check(t, err)
	code := trace.Code{Sampled: true, Lines: "4:0.7 5:0.2 99:0.1"}
	relax, stream := archive.AddRegion(otf2write.Function("relax", "/build/stencil.c", 4).Describe(&trace.Region{Code: code})), archive.Stream(0, 0)
	stream.Write(&trace.Event{Kind: trace.Enter, Region: relax})
	stream.Write(&trace.Event{Kind: trace.Leave, Region: relax, Time: 1e9})
	check(t, archive.Close())
	return dir
}

func TestAFindingsSourceMarksItsHotLines(t *testing.T) {
	t.Parallel()
	source := t.TempDir()
	check(t, os.WriteFile(filepath.Join(source, "stencil.c"), []byte(stencil), 0o600))
	b := newTab(newStore(t).start("view", sampledStencil(t), "--source", source))
	b.click("#findings a[href*='/source/']")
	b.sees(".lead", "relax is hottest at line 4")
	b.sees(":target", "exp(u[i - 1])")
	marked := evaluate[[]string](b, `[...document.querySelectorAll('.listing span')]
		.filter((line) => getComputedStyle(line).backgroundColor !== 'rgba(0, 0, 0, 0)')
		.map((line) => [line.id, ...[...line.querySelectorAll('b, em')].map((e) => e.innerText)].join(' '))`)
	if want := []string{"L4 700 ms 70% 70% of relax", "L5 200 ms 20% 20% of relax"}; !slices.Equal(marked, want) {
		t.Errorf("the marked lines are %q, want %q", marked, want)
	}
	b.sees("main > .notice", "The file has no line 99")

	b.click(".tabs a[href$=profile]")
	b.click(".views a[href$=lines]")
	b.sees("h2", "Hot lines")
	b.click(".sortable tbody tr:nth-child(2) a.source")
	b.sees(":target", "sum += u[i]")
}

func TestPagesOfARecordingHaveItsCallSitesAndMemory(t *testing.T) {
	t.Parallel()
	dir, source := filepath.Join(t.TempDir(), "run"), t.TempDir()
	check(t, os.WriteFile(filepath.Join(source, "stencil.c"), []byte(stencil), 0o600))
	archive, err := otf2write.Create(dir, otf2write.Options{Processes: make([]trace.Process, 2), TicksPerSecond: 1})
	check(t, err)
	relax, world := archive.AddRegion(otf2write.Function("relax", "/build/stencil.c", 1)), archive.AddWorld()
	barrier := archive.AddRegion(otf2write.Call("MPI_Barrier").Describe(&trace.Region{File: "/build/stencil.c", Line: 6, Code: trace.Code{CallSite: true}}))
	for rank, arrival := range []trace.Ticks{1, 5} {
		for _, e := range []trace.Event{
			{Kind: trace.Enter, Region: relax}, {Time: arrival, Kind: trace.Enter, Region: barrier}, {Time: arrival, Kind: trace.CollectiveBegin},
			{Time: 8, Kind: trace.CollectiveEnd, Collective: trace.Barrier, Comm: world, Peer: -1},
			{Time: 8, Kind: trace.Leave, Region: barrier}, {Time: 8, Kind: trace.Leave, Region: relax},
		} {
			archive.Stream(trace.Rank(rank), 0).Write(&e)
		}
	}
	usage := trace.NewUsage(2)
	usage[0].PeakMemory, usage[1].PeakMemory = 1<<20, 3<<20
	archive.SetUsage(usage)
	check(t, archive.Close())
	s := newStore(t).start("view", dir, "--source", source)
	contains(t, "the overview", s.shown("/jobs/last"), "Processes Peak memory: 3.0 MiB on rank 1")
	contains(t, "the profile", s.shown("/jobs/last/profile?view=peak-memory"), "rank peak 1 3.0 MiB 0 1.0 MiB")
	contains(t, "the listing", s.shown("/jobs/last/source/1"),
		"Most time: line 6 (5.00 s), line 1 (3.00 s).", "relax itself, and 8.00 s with its callees", "5.00 s 63% 6 } MPI_Barrier, with 2.00 s of waiting")
}
