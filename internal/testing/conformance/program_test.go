package conformance

import (
	"slices"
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

// callTraits is kept apart from the readers' own table, so that each checks the other.
var callTraits = map[string]trace.Traits{
	"MPI_Init": trace.Init, "MPI_Init_thread": trace.Init, "MPI_Finalize": trace.Finalize,
	"MPI_Probe": trace.Probes, "MPI_Mprobe": trace.Probes,
	"MPI_Test": trace.Polls, "MPI_Testany": trace.Polls, "MPI_Testall": trace.Polls, "MPI_Testsome": trace.Polls,
	"MPI_Send": trace.AwaitsReceiver, "MPI_Ssend": trace.AwaitsReceiver,
	"MPI_Wait": trace.AwaitsReceiver, "MPI_Waitany": trace.AwaitsReceiver,
	"MPI_Waitall": trace.AwaitsReceiver, "MPI_Waitsome": trace.AwaitsReceiver,
}

func (p *program) regionID(name string) trace.RegionID {
	if !slices.Contains(p.regions, name) {
		p.regions = append(p.regions, name)
	}
	return trace.RegionID(slices.Index(p.regions, name))
}

func (p *program) Definitions() *trace.Definitions { return &p.defs }

func (p *program) Region(id trace.RegionID) trace.Region {
	region := trace.Region{Name: p.regions[id]}
	if mpi.IsCall(region.Name) {
		region.Traits = trace.Communication | callTraits[region.Name]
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
	program *program
	stream  []trace.Event
	records int
}

func (r *programReader) Open(rank trace.Rank, stream int) error {
	events := r.program.events[rank][stream]
	// A Mark is written as the test of a request, which is only counted.
	r.stream, r.records = filter(events, func(e trace.Event) bool { return e.Kind != trace.Mark }), len(events)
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
