package conformance

import (
	"slices"
	"strings"
	"testing"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/trace"
	"longpole/internal/trace/mpi"
)

// A program is a run in memory. It is a trace.Trace.
type program struct {
	defs    trace.Definitions
	regions []string
	// events is indexed by rank, then by thread.
	events [][][]trace.Event
}

const tests = trace.Polls | trace.Repeats

// callTraits is kept apart from the readers' own table, so that each checks the other.
var callTraits = map[string]trace.Traits{
	"MPI_Init": trace.Init, "MPI_Init_thread": trace.Init, "MPI_Finalize": trace.Finalize,
	"MPI_File_write_all": trace.SharesFile, "MPI_File_set_view": trace.SharesFile,
	"MPI_Comm_split": trace.ManagesHandle, "MPI_Comm_dup": trace.ManagesHandle, "MPI_Neighbor_alltoall": trace.MeetsNeighbours | trace.AwaitsReceiver,
	"MPI_Probe": trace.Probes, "MPI_Mprobe": trace.Probes,
	"MPI_Test": tests, "MPI_Testany": tests, "MPI_Testall": tests, "MPI_Testsome": tests, "MPI_Iprobe": trace.Repeats | trace.Peeks,
	"MPI_Send": trace.AwaitsReceiver, "MPI_Ssend": trace.AwaitsReceiver,
	"MPI_Wait": trace.AwaitsReceiver, "MPI_Waitany": trace.AwaitsReceiver,
	"MPI_Waitall": trace.AwaitsReceiver, "MPI_Waitsome": trace.AwaitsReceiver,
}

// constructs has the regions of the threading runtime.
var constructs = map[string]trace.Construct{
	"parallel": trace.Parallel, "parallel_for": trace.Parallel, "implicit_barrier": trace.ImplicitBarrier, "barrier": trace.ExplicitBarrier,
	"critical": trace.Critical, "omp_set_lock": trace.LockCall, "omp_unset_lock": trace.RuntimeCall, "omp_test_lock": trace.RuntimeCall,
	"create_task": trace.TaskCreate, "taskwait": trace.TaskWait,
}

func (p *program) regionID(name string) trace.RegionID {
	if !slices.Contains(p.regions, name) {
		p.regions = append(p.regions, name)
	}
	return trace.RegionID(slices.Index(p.regions, name))
}

// Definitions lists only the regions that occur, as the archive will.
func (p *program) Definitions() *trace.Definitions {
	if p.defs.Regions == nil {
		used := map[trace.RegionID]bool{}
		for _, e := range slices.Concat(slices.Concat(p.events...)...) {
			p.defs.HasWindows = p.defs.HasWindows || usesWindow(e)
			if (e.Kind == trace.Enter || e.Kind == trace.Leave) && !used[e.Region] {
				used[e.Region] = true
				p.defs.Regions = append(p.defs.Regions, p.Region(e.Region))
			}
		}
	}
	return &p.defs
}

func usesWindow(e trace.Event) bool {
	return e.Kind.OfWindows() || e.Kind == trace.CollectiveEnd && e.Collective == trace.Fence
}

func (p *program) Region(id trace.RegionID) trace.Region {
	region := trace.Region{Name: p.regions[id]}
	if mpi.IsCall(region.Name) {
		region.Traits = trace.Communication | callTraits[region.Name]
		if region.Window = windowCalls[region.Name]; region.Window != trace.NoWindowCall {
			region.Traits |= trace.OnWindow
		}
	} else if construct, ok := constructs[region.Name]; ok {
		region.Paradigm, region.Construct = trace.OpenMP, construct
	} else if call, ok := trace.POSIXCall(region.Name); ok {
		region = call
	}
	if strings.HasPrefix(region.Name, "MPI_File_") || region.Name == "pwrite" {
		region.Paradigm = trace.IO
	}
	return region
}

func (p *program) Size(rank trace.Rank) int64 { return int64(len(slices.Concat(p.events[rank]...))) }

func (p *program) NewReader() trace.Reader { return &programReader{program: p} }

// write stores the program as OTF2 and returns its anchor file.
func (p *program) write(t *testing.T) string {
	t.Helper()
	anchor, err := otf2write.Whole{Definitions: &p.defs, Region: p.Region, Events: p.events}.Write(t.TempDir())
	must(t, err)
	return anchor
}

type programReader struct {
	program               *program
	stream                []trace.Event
	records               int
	teams, files, windows bool
}

func (r *programReader) YieldTeams()   { r.teams = true }
func (r *programReader) YieldWindows() { r.windows = true }
func (r *programReader) YieldFiles()   { r.files = true }

func (r *programReader) Open(rank trace.Rank, stream int) error {
	events := r.program.events[rank][stream]
	// A Mark is written as the test of a request, which is only counted.
	teams := r.teams && len(r.program.events[rank]) > 1
	r.stream, r.records = filter(events, func(e trace.Event) bool { return e.Kind != trace.Mark && (teams || !e.Kind.OfTeams()) }), len(events)
	// An Object is an attribute of the next record.
	r.records -= len(filter(events, func(e trace.Event) bool { return e.Kind == trace.Object }))
	// A read or a write is two records.
	r.records += len(filter(events, func(e trace.Event) bool { return e.UsesFile() }))
	r.stream = filter(r.stream, func(e trace.Event) bool { return (r.files || !e.UsesFile()) && (r.windows || !usesWindow(e)) })
	// So is a fence, and the partners of an epoch are one.
	for i, e := range events {
		if e.Kind == trace.CollectiveEnd && usesWindow(e) {
			r.records++
		} else if e.Kind == trace.WindowSync && events[i-1].Kind == trace.WindowSync {
			r.records--
		}
	}
	return nil
}

func (r *programReader) Read(batch []trace.Event) (int, error) {
	n := copy(batch, r.stream)
	r.stream = r.stream[n:]
	return n, nil
}

func (r *programReader) Tally() trace.Tally { return trace.Tally{Records: int64(r.records)} }

func (r *programReader) Close() error { return nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
