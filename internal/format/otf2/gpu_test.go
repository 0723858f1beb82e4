package otf2

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

// writeGPUs writes a rank with one thread and a stream for each further script. The first is the default stream, and a tick is a microsecond.
// A script's words are times, +name and -name, @stream,event for the next record, #site, and [name and ] around a copy. A kernel's name starts with k.
func writeGPUs(t testing.TB, scripts ...string) string {
	t.Helper()
	queues := make([]trace.Queue, len(scripts)-1)
	queues[0].Order = trace.DefaultStream
	a, err := otf2write.Create(t.TempDir(), otf2write.Options{TicksPerSecond: 1e6, Processes: []trace.Process{{Threads: len(scripts), Queues: queues}}})
	if err != nil {
		t.Fatal(err)
	}
	regions := map[string]trace.RegionID{}
	for thread, script := range scripts {
		s, now := a.Stream(0, thread), trace.Ticks(0)
		for word := range strings.FieldsSeq(script) {
			name := word[1:]
			first, second, _ := strings.Cut(name, ",")
			m, _ := strconv.Atoi(first)
			n, _ := strconv.Atoi(second)
			switch word[0] {
			case '+', '-':
				if _, known := regions[name]; !known && name[0] == 'k' {
					regions[name] = a.AddRegion(otf2write.Kernel(name))
				} else if !known {
					regions[name] = a.AddRegion(otf2write.RuntimeCall(name))
				}
				s.Write(&trace.Event{Time: now, Kind: map[byte]trace.Kind{'+': trace.Enter, '-': trace.Leave}[word[0]], Region: regions[name]})
			case '@':
				s.Refer(m, uint64(n))
			case '#':
				s.Site(uint64(m))
			case '[':
				s.BeginCopy(now, name)
			case ']':
				s.EndCopy(now)
			default:
				n, _ = strconv.Atoi(word)
				now = trace.Ticks(n)
			}
		}
	}
	if err := a.Close(); err != nil {
		t.Fatal(err)
	}
	return a.Anchor()
}

var everyGPURecord = []string{
	`0 +cuMemcpyHtoD_v2 30 -cuMemcpyHtoD_v2
	100 +cudaLaunchKernel @2 +cuLaunchKernel #7 104 -cuLaunchKernel 105 -cudaLaunchKernel
	110 +cuEventRecord @2,9 -cuEventRecord 120 +cuStreamWaitEvent @1,9 -cuStreamWaitEvent
	130 +cuMemcpyDtoDAsync_v2 135 -cuMemcpyDtoDAsync_v2 140 +cuEventQuery @0,9 -cuEventQuery
	150 +cuEventSynchronize 502 @0,9 -cuEventSynchronize 503 +cuStreamSynchronize 522 @1 -cuStreamSynchronize
	600 +cudaMemcpy 650 -cudaMemcpy 700 +hipStreamSynchronize -hipStreamSynchronize 710 +cuCtxSynchronize 711 -cuCtxSynchronize`,
	"10 [HtoD 25 ] +GPU_IDLE 505 -GPU_IDLE [DtoD 520 ] 610 [DtoH 645 ]",
	"108 +k #7 500 -k",
}

// gpuOutline lists what rank 0 yields about its GPUs, by lane, and the caveats and damage.
func gpuOutline(t *testing.T, tr trace.Trace) (lanes []string, damage string) {
	t.Helper()
	checkQueues(t, tr)
	damage = strings.Join(tr.Definitions().Caveats, " ")
	covers := []string{"unnamed", "device", "stream", "event", "launch"}
	for thread := range tr.Definitions().Processes[0].Threads {
		c := readStream(t, tr, tr.NewReader(), 0, thread, 8)
		var words []string
		for i, e := range c.events {
			switch e.Kind {
			case trace.Launch:
				words = append(words, fmt.Sprintf("%d launch %d", e.Time, e.Request))
			case trace.RecordEvent:
				words = append(words, fmt.Sprintf("%d record %d on %d", e.Time, e.Request, e.Peer))
			case trace.StreamWait:
				words = append(words, fmt.Sprintf("%d hold %d for %d", e.Time, e.Peer, e.Request))
			case trace.Synchronise:
				words = append(words, fmt.Sprintf("%d await %s %d", e.Time, covers[e.Tag], max(int(e.Request), int(e.Peer))))
			case trace.WorkBegin:
				words = append(words, fmt.Sprintf("%d-%d %s of %d", e.Time, c.events[i+3].Time, tr.Region(c.events[i+1].Region).Name, e.Request))
			}
		}
		if lanes = append(lanes, strings.Join(words, ", ")); c.Damage != nil {
			damage += c.Damage.Kind + ": " + c.Damage.Message
		}
	}
	return lanes, damage
}

// checkQueues checks what the event model promises of ranks with queues, whatever the input.
func checkQueues(t *testing.T, tr trace.Trace) {
	t.Helper()
	launched := map[[2]uint64]bool{}
	eachStream(t, tr, func(rank trace.Rank, thread int, c contents) {
		isQueue := tr.Definitions().Processes[rank].Queue(thread) != nil
		for i, e := range c.events {
			id, ok := [2]uint64{uint64(rank), e.Request}, !isQueue || e.Kind == workKinds[i%4] && len(c.events)%4 == 0
			switch e.Kind {
			case trace.Launch:
				ok, launched[id] = ok && e.Request > 0 && !launched[id] && c.events[i-1].Kind == trace.Enter && c.events[i-1].Time == e.Time, true
			case trace.WorkBegin:
				ok = ok && isQueue && (e.Request == 0 || launched[id])
			}
			if !ok {
				t.Fatalf("rank %d, thread %d: event %d, %+v, is out of place", rank, thread, i, e)
			}
		}
	})
}

func TestStreams(t *testing.T) {
	for name, c := range map[string]struct {
		scripts, want []string
		damage        string
	}{
		"every record": {everyGPURecord, []string{
			"0 launch 1, 0 await launch 1, 100 launch 2, 110 record 9 on 2, 120 hold 1 for 9, 130 launch 3, 150 await event 9, 503 await stream 1, " +
				"600 launch 4, 600 await launch 4, 700 await unnamed 0, 710 await device 0",
			"10-25 Memcpy HtoD of 1, 505-520 Memcpy DtoD of 3, 610-645 Memcpy DtoH of 4", "108-500 k of 2",
		}, ""},
		"a lost kernel": {[]string{
			"0 @1 +cuLaunchKernel 5 -cuLaunchKernel 40 @1 +cuLaunchKernel 45 -cuLaunchKernel 80 @1 +cuLaunchKernel 85 -cuLaunchKernel",
			"8 +ka 12 -ka 88 +kc 92 -kc",
		}, []string{"0 launch 1, 80 launch 3", "8-12 ka of 1, 88-92 kc of 3"}, "unpaired-gpu-work: on rank 0, the trace lacks the kernels of 1 of 3 launches"},
		"a lost copy": {[]string{"0 +cuMemcpyDtoH 20 -cuMemcpyDtoH 500 +cuMemcpyDtoH 520 -cuMemcpyDtoH", "505 [DtoH 515 ]"},
			[]string{"0 await unnamed 0, 500 launch 2, 500 await launch 2", "505-515 Memcpy DtoH of 2"}, ""},
		"sites tell streams apart": {[]string{
			"0 +hipLaunchKernel #5 5 -hipLaunchKernel 6 +hipLaunchKernel #6 9 -hipLaunchKernel", "12 +kb #6 20 -kb", "90 +ka #5 99 -ka",
		}, []string{"0 launch 1, 6 launch 2", "12-20 kb of 2", "90-99 ka of 1"}, ""},
		"a kernel after its stream was synchronised": {[]string{
			"0 @1 +cuLaunchKernel 5 -cuLaunchKernel 6 +cuStreamSynchronize 50 @1 -cuStreamSynchronize", "900 +k 950 -k",
		}, []string{"6 await stream 1", "900-950 k of 0"}, "no call was found for 1 of 1"},
		"overlapping kernels and no calls": {[]string{"0 +cuInit 1 -cuInit", "10 +ka 18 +kb 20 -ka 30 -kb"},
			[]string{"", "10-18 ka of 0, 18-30 kb of 0"}, "SCOREP_CUDA_ENABLE"},
		"a region that is no kernel": {[]string{"0 +cuInit 1 -cuInit", "10 +other 18 -other"}, []string{"", ""}, "1 visit to regions that are no kernels"},
	} {
		t.Run(name, func(t *testing.T) {
			got, damage := gpuOutline(t, mustOpen(t, writeGPUs(t, c.scripts...)))
			if !slices.Equal(got, c.want) || !strings.Contains(damage, c.damage) || c.damage == "" && damage != "" {
				t.Errorf("got  %q, with %q\nwant %q, with %q", got, damage, c.want, c.damage)
			}
		})
	}
}

func TestACutStreamIsReadUpToTheCut(t *testing.T) {
	anchor := writeGPUs(t, everyGPURecord...)
	path := filepath.Join(filepath.Dir(anchor), "traces", "4294967296.evt")
	if err := os.Truncate(path, int64(len(readFile(t, path))-25)); err != nil {
		t.Fatal(err)
	}
	lanes, damage := gpuOutline(t, mustOpen(t, anchor))
	if want := "10-25 Memcpy HtoD of 1, 505-520 Memcpy DtoD of 3"; lanes[1] != want {
		t.Errorf("got %q, want %q", lanes[1], want)
	}
	wantMentions(t, damage, truncatedFile, "4294967296.evt")
}

func TestWrittenStreamsAreValidOTF2(t *testing.T) {
	printed, err := exec.Command(testenv.Program(t, "otf2-print"), "-A", writeGPUs(t, everyGPURecord...)).CombinedOutput()
	if err != nil {
		t.Fatal(err, string(printed))
	}
	wantMentions(t, string(printed), "ACCELERATOR_STREAM", `"CUDA_STREAM_REF" <1>; LOCATION; "CUDA[0:2]"`, `"callsite id" <0>, Value: 7`, "RMA_OP_COMPLETE_BLOCKING")
}

func TestSamplesOnAStreamAreKept(t *testing.T) {
	a, err := otf2write.Create(t.TempDir(), otf2write.Options{Processes: []trace.Process{{Threads: 2, Queues: make([]trace.Queue, 1)}}})
	if err != nil {
		t.Fatal(err)
	}
	k := a.AddRegion(otf2write.Kernel("k"))
	for _, e := range []trace.Event{
		{Time: 1, Kind: trace.Enter, Region: k}, trace.NewSample(2, a.AddProbe("blocks"), 64, trace.NoStep), {Time: 3, Kind: trace.Leave, Region: k},
	} {
		a.Stream(0, 1).Write(&e)
	}
	if err := a.Close(); err != nil {
		t.Fatal(err)
	}
	tr := mustOpen(t, a.Anchor())
	r := tr.NewReader()
	r.(trace.Sampler).YieldSamples()
	var kinds []trace.Kind
	for _, e := range readStream(t, tr, r, 0, 1, 8).events {
		kinds = append(kinds, e.Kind)
	}
	if want := []trace.Kind{trace.WorkBegin, trace.Enter, trace.Sample, trace.Leave, trace.WorkEnd}; !slices.Equal(kinds, want) {
		t.Errorf("got the kinds %v, want %v", kinds, want)
	}
}

func TestPublicStreams(t *testing.T) {
	stream := func(device, number int) trace.Queue {
		return trace.Queue{Name: fmt.Sprintf("GPU %d stream %d", device, number), Device: device}
	}
	// The counts are otf2-print's. last describes the last rank's last queue.
	for name, want := range map[string]struct {
		records                 int64
		queues, kernels, copies int
		last                    trace.Queue
	}{
		"otf2/casita-cloverleaf":     {137954, 2, 7610, 3278, stream(0, 13)},
		"otf2/casita-cuda-simple":    {2816, 2, 40, 86, stream(0, 7)},
		"otf2/casita-cuda-streams":   {490, 9, 17, 14, stream(0, 21)},
		"otf2/casita-jacobi-hybrid":  {300816, 2, 3960, 7930, stream(0, 2)},
		"gpu/otf2/casita-jacobi-gpu": {249172, 2, 4000, 8006, stream(1, 7)},
		"otf2/casita-opencl":         {48, 1, 1, 2, trace.Queue{Name: "GPU 0 queue 0"}},
		"otf2/fastotf2-mi300":        {72670, 2, 2, 0, trace.Queue{Name: "GPU 1 stream 0", Device: 1, Order: trace.DefaultStream}},
	} {
		t.Run(name, func(t *testing.T) {
			tr := mustOpen(t, testenv.Shared(t, "traces", "public", name, "traces.otf2"))
			checkQueues(t, tr)
			got := want
			got.records, got.queues, got.kernels, got.copies = 0, 0, 0, 0
			eachStream(t, tr, func(rank trace.Rank, thread int, c contents) {
				got.records += c.Records
				q := tr.Definitions().Processes[rank].Queue(thread)
				if q == nil {
					return
				}
				got.queues, got.last = got.queues+1, *q
				for piece := range slices.Chunk(c.events, 4) {
					if piece[0].Request == 0 {
						t.Fatalf("rank %d: the work at %d has no launch", rank, piece[0].Time)
					}
					if tr.Region(piece[1].Region).Paradigm == trace.Copy {
						got.copies++
					} else {
						got.kernels++
					}
				}
			})
			if !reflect.DeepEqual(got, want) || tr.Definitions().HasWindows {
				t.Errorf("got %+v, want %+v and no windows", got, want)
			}
		})
	}
}

func TestTheThreadsOfAXeonPhiAreNoStreams(t *testing.T) {
	tr := mustOpen(t, testenv.Shared(t, "traces", "public", "otf2", "casita-xeonphi-jacobi", "traces.otf2"))
	if p := tr.Definitions().Processes[0]; p.Threads != 2 || p.Auxiliary != 2 {
		t.Errorf("the rank is %+v", p)
	}
}
