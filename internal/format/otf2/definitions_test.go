package otf2

import (
	"reflect"
	"testing"

	"longpole/internal/trace"
)

func TestDefinitions(t *testing.T) {
	for _, e := range []encoding{little, big} {
		const stream, metric = u8(2), u8(3)
		more := []raw{
			e.record(defLocation, 1<<33|1, 7, u8(locationCPUThread), 0, 1),
			e.record(defLocation, 1<<32|1, 7, u8(locationCPUThread), 0, 1),
			e.record(defLocation, 50, 7, metric, 0, 1),
			e.record(defLocationGroup, 8, 7, u8(2), 5, 2), e.record(defLocation, 51, 7, stream, 0, 8),
			e.record(defLocation, 52, 7, u8(locationCPUThread), 0, -1),
			// The same members again, in the layout of OTF2 1.0.
			e.record(defGroup, 6, -1, u8(4), 2, 2, 0), e.record(defComm, 1<<29, 7, 6, -1),
			e.record(defCartDimension, 0, -1, 2, u8(0)), e.record(defCartDimension, 1, -1, 1<<31, u8(0)),
			e.record(defCartTopology, 0, -1, commReversed, u8(2), 0, 0),
			e.record(defCartCoordinate, 0, 0, u8(2), 0, 1), e.record(defCartCoordinate, 0, 1, u8(2), 1, 0),
			e.record(defCartCoordinate, 0, 1, u8(2), 0, 2), e.record(defCartCoordinate, 0, 1, u8(1), 0),
			e.record(defCartTopology, 1, -1, commWorld, u8(3), 1, 1, 1), e.record(defCartCoordinate, 1, 0, u8(3), 0, 0, 0),
		}
		f := e.archive(more).with("t.otf2", e.anchor("Score-P\n 8.4\x1b")).with("t/50.evt", e.eventFile(e.at(1000, eventEnter, 0)))
		for _, location := range []string{"0", "1", "2"} {
			f.with("t/"+location+".def", e.definitionFile())
		}
		anchor := f.write(t)
		tr := mustOpen(t, anchor)
		want := &trace.Definitions{
			Path: anchor, Format: "OTF2 3.0, Score-P 8.4", TicksPerSecond: 1000, CountsPartners: true,
			Processes: []trace.Process{{Threads: 1, Auxiliary: 1}, {Threads: 3, Auxiliary: 1}, {Threads: 1, Auxiliary: 1}},
			Nodes:     []string{"node"},
			Comms:     []trace.Comm{{Group: 0}, {Group: 1}, {Group: trace.NoGroup}, {Group: trace.NoGroup, Both: 2, FirstSize: 1}, {Name: "node", Group: 1}},
			Groups:    []trace.Group{trace.NewGroup([]trace.Rank{0, 1, 2}), trace.NewGroup([]trace.Rank{2, 0}), trace.NewGroup([]trace.Rank{1, 2, 0})},
			Grids:     []trace.Grid{{Sizes: []int{2, 2}, Ranks: []trace.Rank{-1, 2, 0, -1}}},
			Regions:   tr.(*archive).regions.list,
		}
		if got := tr.Definitions(); !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
		if got := tr.(*archive).layout.streams(1); !reflect.DeepEqual(got, []uint64{1, 1<<32 | 1, 1<<33 | 1, 50}) {
			t.Errorf("rank 1 has the locations %v", got)
		}
		if c := readStream(t, tr, tr.NewReader(), 1, 3, 8); c.Records != 1 || c.events != nil {
			t.Errorf("the auxiliary stream gives %+v", c)
		}
		if got, want := tr.Size(1), int64(len(f["t/1.evt"])+len(f["t/50.evt"])); got != want {
			t.Errorf("rank 1 has %d bytes, want %d", got, want)
		}
		for id, want := range []trace.Region{
			{Name: "main", File: "src/main.c", Line: 12},
			{Name: "MPI_Send", Traits: trace.Communication | trace.AwaitsReceiver},
		} {
			if got := tr.Region(trace.RegionID(id)); got != want {
				t.Errorf("region %d is %+v, want %+v", id, got, want)
			}
		}
	}
}

func TestClassify(t *testing.T) {
	const user, function, loop, task, criticalBody = 1, 1, 3, 20, 13
	const mpi = trace.Communication
	for _, c := range []struct {
		name           string
		paradigm, role uint8
		traits         trace.Traits
		blind          trace.Paradigm
	}{
		{"mpi_ssend__", user, function, mpi | trace.AwaitsReceiver | trace.Synchronous, 0},
		{"MPI_TESTALL (count)", user, function, mpi | trace.Polls | trace.Repeats, 0},
		{"MPI_Init_thread()", paradigmMPI, function, mpi | trace.Init, 0},
		{"MPI_Initialized", paradigmMPI, function, mpi, 0},
		{"MPI_Iprobe", paradigmMPI, function, mpi | trace.Repeats | trace.Peeks, 0},
		{"MPI_Get_count", paradigmMPI, function, mpi, 0},
		{"PARALLEL", paradigmMPI, 31, mpi, 0},
		{"mpi_exchange", paradigmCompiler, function, 0, 0},
		{"MPI_File_helper", user, function, 0, 0},
		{"mpi_bcast", paradigmMeasurement, 31, 0, 0},
		{"mpiexec_helper", paradigmCompiler, function, 0, 0},
		{"MPI_Get", user, function, mpi, trace.OneSided},
		{"MPI_Win_fence", paradigmMPI, function, mpi | trace.OnWindow, trace.OneSided},
		{"MPI_File_sync", paradigmMPI, function, mpi | trace.SharesFile, trace.IO},
		{"fwrite", 22, roleFileIO, 0, trace.IO},
		{"shmem_barrier_all", paradigmSHMEM, roleBarrier, 0, trace.OneSided},
		{"!$omp critical @a.c:1", paradigmOpenMP, roleCritical, 0, trace.OpenMP},
		{"!$omp critical sblock @a.c:1", paradigmOpenMP, criticalBody, 0, 0},
		{"!$omp parallel@0x4021", paradigmOpenMP, 0, 0, trace.OpenMP},
		{"!$omp implicit_task", paradigmOpenMP, roleParallel, 0, 0},
		{"!$omp for @a.c:1", paradigmOpenMP, loop, 0, 0},
		{"!$omp task @a.c:1", paradigmOpenMP, task, 0, 0},
		{"!$omp targetupdate @a.c:1", paradigmOpenMP, 4, 0, trace.GPU},
		{"pthread_join", user, function, 0, trace.OpenMP},
		{"pthread_worker", paradigmCompiler, function, 0, 0},
		{"hipMalloc", paradigmHIP, 35, 0, trace.GPU},
		{flushName, 6, 31, 0, trace.Flush},
		{offName, user, 31, 0, trace.Unrecorded},
	} {
		if got := classify(c.name, c.paradigm, c.role); got.Traits != c.traits || got.Paradigm != c.blind {
			t.Errorf("%s has traits %b and is blind as %q, want %b and %q", c.name, got.Traits, got.Paradigm, c.traits, c.blind)
		}
	}
}
