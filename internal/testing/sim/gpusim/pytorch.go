package gpusim

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"

	"longpole/internal/trace"
)

// WritePyTorch writes a gzipped file for each rank into a directory, as PyTorch's profiler has since 2024, and counts
// their records. It leaves out the arrows, which say nothing new. The program must not communicate on the host.
func (r *Run) WritePyTorch(dir string) (records int64, err error) {
	packer, err := gzip.NewWriterLevel(nil, gzip.BestSpeed)
	if err != nil {
		return 0, err
	}
	w := &profileWriter{Run: r, out: bufio.NewWriterSize(packer, 256<<10)}
	for w.rank = range r.lanes {
		file, err := os.Create(filepath.Join(dir, fmt.Sprintf("rank%d.pt.trace.json.gz", w.rank)))
		if err != nil {
			return 0, err
		}
		packer.Reset(file)
		w.writeRank()
		if err := errors.Join(w.out.Flush(), packer.Close(), file.Close()); err != nil {
			return 0, err
		}
	}
	return w.records, nil
}

type profileWriter struct {
	*Run
	out     *bufio.Writer
	line    []byte
	records int64

	rank, steps int
	separator   string
}

// Numbers as real files have them. A stream's is its thread plus streamBase.
const (
	firstProcess, streamBase = 41000, 5
	timeBase                 = 4_458_676_416_000_000
)

func (w *profileWriter) writeRank() {
	var groups []string
	for id := range w.defs.Groups {
		g := &w.defs.Groups[id]
		if _, member := g.Position(trace.Rank(w.rank)); member {
			groups = append(groups, fmt.Sprintf(`{"pg_name": "%d", "backend_config": "cuda:nccl", "pg_size": %d, "ranks": %s}`, id, len(g.Members), list(g.Members)))
		}
	}
	w.out.Write(fmt.Appendf(nil, `{"schemaVersion": 1, "distributedInfo": {"backend": "nccl", "rank": %d, "world_size": %d, "pg_config": [%s]}, "traceEvents": [`,
		w.rank, len(w.lanes), strings.Join(groups, ", ")))
	w.steps, w.separator = 0, "\n"
	for thread := range w.lanes[w.rank] {
		w.writeLane(thread)
	}
	w.out.WriteString("\n], \"baseTimeNanoseconds\": 1727743122000000000}\n")
}

func list(ranks []trace.Rank) string { return strings.ReplaceAll(fmt.Sprint(ranks), " ", ", ") }

func (w *profileWriter) writeLane(thread int) {
	steps := w.lanes[w.rank][thread].steps
	var open []int
	for i := range steps {
		switch steps[i].kind {
		case trace.Enter:
			open = append(open, i)
		case trace.Leave:
			first := open[len(open)-1]
			open = open[:len(open)-1]
			if thread < firstStream {
				w.writeHost(thread, steps[first:i+1])
			} else {
				w.writeWork(thread, steps[first-1].request, &steps[first], steps[i].time)
			}
		default:
		}
	}
}

// writeHost takes the steps from an Enter to its Leave.
func (w *profileWriter) writeHost(thread int, steps []step) {
	enter, end := &steps[0], steps[len(steps)-1].time
	region, process := &w.defs.Regions[enter.region], firstProcess+2*w.rank
	name, category := region.Name, "user_annotation"
	switch {
	case name == awaitRegion:
		return
	case name == stepRegion:
		w.steps++
		name += "#" + strconv.Itoa(w.steps)
	case region.Paradigm == trace.GPU:
		category = "cuda_runtime"
	case strings.Contains(name, "::") || enter.does != 0:
		category = "cpu_op"
	}
	w.begin(category, name, process, process+thread, enter.time, end)
	if region.Paradigm == trace.GPU {
		w.number("correlation", int(enter.request))
	}
	w.describe(enter)
	w.end()
	if region.Paradigm == trace.GPU && !w.program.Unnamed {
		w.writeSynchronisation(enter, &steps[1], end)
	}
}

// writeSynchronisation says what a call waits for, as with enable_cuda_sync_events.
func (w *profileWriter) writeSynchronisation(enter, s *step, end trace.Ticks) {
	var name string
	stream, device := -1, 0
	switch cover := trace.Cover(s.cover); {
	case s.kind == trace.StreamWait:
		name, stream = "Stream Wait Event", int(s.peer)
	case s.kind != trace.Synchronise:
		return
	case cover == trace.CoversStream:
		name, stream = "Stream Sync", int(s.peer)
	case cover == trace.CoversEvent:
		name = "Event Sync"
	default:
		name = "Context Sync"
	}
	if stream >= 0 {
		device, stream = w.program.Streams[stream-firstStream].Device, stream+streamBase
	}
	w.begin("cuda_sync", name, device, stream, enter.time, end)
	w.number("device", device)
	w.number("stream", stream)
	w.number("correlation", int(enter.request))
	if record, ok := w.awaits[callOf{w.rank, enter.request}]; ok {
		w.number("wait_on_stream", firstStream+record.stream+streamBase)
		w.number("wait_on_cuda_event_record_corr_id", int(record.call))
		w.number("wait_on_cuda_event_id", int(s.request))
	}
	w.end()
}

func (w *profileWriter) writeWork(thread int, launch uint32, enter *step, end trace.Ticks) {
	region, device, category := &w.defs.Regions[enter.region], w.program.Streams[thread-firstStream].Device, "kernel"
	if region.Paradigm == trace.Copy {
		category = "gpu_memcpy"
	}
	w.begin(category, region.Name, device, thread+streamBase, enter.time, end)
	w.number("device", device)
	w.number("stream", thread+streamBase)
	w.number("correlation", int(launch))
	if region.Paradigm == trace.Kernel {
		w.line = append(w.line, `, "queued": 0, "registers per thread": 96, "shared memory": 16384, "grid": [512, 1, 1], "block": [256, 1, 1]`...)
	}
	w.describe(enter)
	w.end()
}

// describe adds what PyTorch says of a collective or a message.
func (w *profileWriter) describe(s *step) {
	if s.does == 0 {
		return
	}
	const elements, mostListed = messageBytes / 4, 30
	name, members := "allreduce", w.defs.Groups[s.comm/commsPerGroup].Members
	switch s.does {
	case trace.Send:
		name = "send"
		w.number("Dst Rank", int(s.peer))
	case trace.Receive:
		name = "recv"
		w.number("Src Rank", int(s.peer))
	default:
	}
	listed := list(members[:min(len(members), mostListed)])
	if len(members) > mostListed {
		listed = strings.TrimSuffix(listed, "]") + ", ...]"
	}
	w.line = fmt.Appendf(w.line, `, "Collective name": %q, "In msg nelems": %d, "Out msg nelems": %[2]d, "Group size": %d, "dtype": "Float"`, name, elements, len(members))
	w.line = fmt.Appendf(w.line, `, "Process Group Name": "%d", "Process Group Ranks": %q`, s.comm/commsPerGroup, listed)
}

func (w *profileWriter) begin(category, name string, process, thread int, from, to trace.Ticks) {
	w.line = append(append(w.line[:0], w.separator...), `{"ph": "X", "cat": "`...)
	w.line = strconv.AppendQuote(append(append(w.line, category...), `", "name": `...), name)
	w.number("pid", process)
	w.number("tid", thread)
	w.time("ts", timeBase+from)
	w.time("dur", to-from)
	w.line = strconv.AppendInt(append(w.line, `, "args": {"External id": `...), w.records, 10)
}

func (w *profileWriter) number(key string, value int) {
	w.line = strconv.AppendInt(append(append(append(w.line, `, "`...), key...), `": `...), int64(value), 10)
}

func (w *profileWriter) time(key string, t trace.Ticks) {
	w.number(key, int(t/1000))
	w.line = append(w.line, '.', byte('0'+t/100%10), byte('0'+t/10%10), byte('0'+t%10))
}

func (w *profileWriter) end() {
	w.out.Write(append(w.line, "}}"...))
	w.separator = ",\n"
	w.records++
}
