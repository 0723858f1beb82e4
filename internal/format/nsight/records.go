package nsight

import (
	"regexp"
	"strconv"
	"strings"

	"longpole/internal/table"
	"longpole/internal/trace"
)

const (
	stringTable  = "StringIds"
	runtimeTable = "CUPTI_ACTIVITY_KIND_RUNTIME"
	kernelTable  = "CUPTI_ACTIVITY_KIND_KERNEL"
	// workColumns are the first of every table of GPU operations.
	workColumns = "start end globalPid deviceId streamId correlationId? "

	// A globalTid has the thread in its lowest bits, and the process in as many more.
	idBits, idMask = 24, 1<<24 - 1
	// noID is what CUPTI gives for no stream or no event.
	noID = 1<<32 - 1
	// none is an absent position in a list.
	none = -1
)

// The values of NVTX_EVENTS.eventType that matter.
const (
	namesThread = 39
	nestedRange = 59
	freeRange   = 60
)

// A spanKind says what a thread does in a span. Of spans with the same times, the lower kind encloses the higher.
type spanKind int64

const (
	// inBurst is one piece of the autograd thread's work, and awaitsBurst the main thread's waiting for it.
	inBurst spanKind = iota
	// inFreeRange need not nest with others.
	inFreeRange
	inRange
	inMPI
	inCall
	awaitsBurst
	spanKinds
)

// An effect is what other tables say of a call.
type effect int64

const (
	launches effect = 1 << iota
	// blocksCopy and blocksAsyncCopy are set if the call's copy blocks it, should it be of that sort.
	blocksCopy
	blocksAsyncCopy
	// detailed is set if the call has a detail.
	detailed
)

// A span is a call or a range on a host thread.
type span struct {
	// key is whatever the spans are being sorted by.
	key        int64
	start, end int64
	// thread is a position in export.threads.
	thread int64
	kind   spanKind
	name   nameID
	// id is a call's correlation id, a burst's launch, or a position in records.mpi.
	id      int64
	effects effect
	// stream and event are those of its detail. exchange is that of a launch of NCCL's kernel, or none.
	stream, event, exchange int64
}

// A work is an operation on a GPU.
type work struct {
	key        int64
	start, end int64
	// stream is a position in export.streams.
	stream   int64
	name     nameID
	launch   int64
	effects  effect
	exchange int64
}

// A detail is the stream and the event of the call with the same key. Either may be none.
type detail struct{ key, stream, event int64 }

// records are an export's rows, in no order yet.
type records struct {
	spans   *table.Sorter[span]
	works   *table.Sorter[work]
	details *table.Sorter[detail]
	mpi     *table.Spill[mpiCall]
}

// callKey joins a call with the rows of other tables, as correlation ids are unique only within a process.
func callKey(p *process, correlation int64) int64 { return p.ID<<32 | correlation }

// correlationOf is 0 for none.
func correlationOf(r *row, column int) int64 { return max(0, r.integer(column)) & (1<<32 - 1) }

// read goes through all tables once. Without records, it only takes stock.
func (x *export) read(into *records) {
	x.into = into
	x.readSession()
	x.readWork()
	x.readCalls()
	x.readRanges()
	x.readMPI()
	x.readThreadNames()
	if into != nil {
		x.readStreams()
		x.readDetails()
	}
}

var versionNumber = regexp.MustCompile(`^[0-9]{1,4}\.[0-9]{1,2}\b`)

// readSession reads no value but those that it names: the others describe the user's machine and settings.
func (x *export) readSession() {
	x.db.each("TARGET_INFO_SESSION_START_TIME", "utcEpochNs?", func(r *row) { x.Epoch = max(0, r.integer(0)) })
	x.db.each("TARGET_INFO_SYSTEM_ENV", "name? value?", func(r *row) {
		if r.text(0) == "Hostname" {
			x.Host = r.text(1)
		}
	})
	for _, name := range []string{"EXPORT_META_DATA", "META_DATA_EXPORT"} {
		x.db.each(name, "name? value?", func(r *row) {
			if r.text(0) == "EXPORT_PRODUCT_VERSION" {
				x.version = versionNumber.FindString(r.text(1))
			}
		})
	}
}

// timed checks the first three columns: a start, an end, and a thread or a process.
func (x *export) timed(start, end, owner int64) bool {
	x.rows++
	if start < -maxTime || end < start || end > maxTime || owner == null {
		x.malformed++
		return false
	}
	return true
}

func (x *export) readWork() {
	x.db.each(kernelTable, workColumns+"demangledName? shortName?", func(r *row) {
		id := r.integer(6)
		if id == null {
			id = r.integer(7)
		}
		x.addWork(r, x.names.ofID(kernelName, id), 0)
	})
	x.db.each("CUPTI_ACTIVITY_KIND_MEMSET", workColumns, func(r *row) { x.addWork(r, x.names.of(kernelName, "Memset"), 0) })
	x.db.each("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", workColumns, func(r *row) {
		x.hasGraphs = true
		x.addWork(r, x.names.of(kernelName, "CUDA graph"), 0)
	})
	x.db.each("CUPTI_ACTIVITY_KIND_MEMCPY", workColumns+"copyKind? srcKind? dstKind?", func(r *row) {
		kind := r.integer(6)
		if kind >= firstMigration && kind <= lastMigration {
			x.rows, x.hasMigrations = x.rows+1, true
			return
		}
		text, effects := describeCopy(kind, r.integer(7), r.integer(8))
		x.addWork(r, x.names.of(copyName, text), effects)
	})
}

func (x *export) addWork(r *row, id nameID, effects effect) {
	start, end, owner := r.integer(0), r.integer(1), r.integer(2)
	if start == 0 && end == 0 { // CUPTI had no room for the timestamps.
		end = null
	}
	if !x.timed(start, end, owner) {
		return
	}
	p := x.process(owner >> idBits)
	s := x.stream(p, r.integer(3), r.integer(4))
	p.cover(start, end)
	switch n := x.names.all[id]; {
	case n.isKernelOfNCCL():
		p.SeveralNCCL = p.SeveralNCCL || p.UsesNCCL && p.deviceOfNCCL != s.device
		p.UsesNCCL, p.deviceOfNCCL = true, s.device
		if !hasRoot(n.collective) {
			p.noteMeeting(start, end)
		}
	case n.Paradigm == trace.Kernel:
		s.computes = true
	}
	if x.into != nil {
		correlation := correlationOf(r, 5)
		*x.into.works.Add() = work{key: callKey(p, correlation), start: start, end: end, stream: s.position, name: id, launch: correlation, effects: effects, exchange: none}
	}
}

func (x *export) readCalls() {
	x.db.each(runtimeTable, "start end globalTid nameId correlationId?", func(r *row) {
		x.addSpan(r, inCall, x.names.ofID(callName, r.integer(3)), correlationOf(r, 4))
	})
	for _, library := range []string{"CUBLAS_EVENTS", "CUDNN_EVENTS"} {
		x.db.each(library, "start end globalTid nameId", func(r *row) { x.addSpan(r, inRange, x.names.ofID(rangeName, r.integer(3)), 0) })
	}
}

func (x *export) readRanges() {
	x.db.each("NVTX_EVENTS", "start end globalTid eventType text? textId? endGlobalTid?", func(r *row) {
		named := func() nameID {
			if text := r.text(4); text != "" {
				return x.names.of(rangeName, text)
			}
			return x.names.ofID(rangeName, r.integer(5))
		}
		switch kind, owner := r.integer(3), r.integer(2); {
		case kind == nestedRange:
			x.addSpan(r, inRange, named(), 0)
		case kind == freeRange && (r.integer(6) <= 0 || r.integer(6) == owner):
			x.addSpan(r, inFreeRange, named(), 0)
		case kind == namesThread && owner != null:
			x.rows++
			number, ok := strings.CutPrefix(x.names.all[named()].Name, "MPI Rank ")
			if rank, err := strconv.ParseInt(number, 10, 32); ok && err == nil && rank >= 0 {
				x.process(owner >> idBits).Rank = rank
			}
		default:
			x.rows++
		}
	})
}

// addSpan returns the row's thread, or nil if the row is left out.
func (x *export) addSpan(r *row, kind spanKind, id nameID, number int64) *thread {
	start, end, owner, n := r.integer(0), r.integer(1), r.integer(2), x.names.all[id]
	open := end == null
	if open && n.Name == stepRegion {
		return nil
	} else if open {
		end = start
	}
	if !x.timed(start, end, owner) {
		return nil
	}
	t := x.thread(owner)
	t.note(n, start, end, kind != inMPI)
	if open && kind != inCall {
		end = unfinished
	}
	if x.into != nil {
		*x.into.spans.Add() = span{key: start, start: start, end: end, thread: t.position, kind: kind, name: id, id: number, exchange: none}
	}
	return t
}

func (x *export) readThreadNames() {
	x.db.each("ThreadNames", "globalTid? nameId?", func(r *row) {
		if t := x.threadOf[r.integer(0)&threadMask]; t != nil && strings.HasPrefix(x.db.lookUp(r.integer(1)), "pt_autograd") {
			t.autograd = true
		}
	})
}

func (x *export) readStreams() {
	order := func(r *row, order trace.StreamOrder) {
		if s := x.knownStream(r.integer(0), r.integer(1)); s != nil {
			s.order = order
		}
	}
	x.db.each("TARGET_INFO_CUDA_STREAM", "processId? streamId? flag?", func(r *row) {
		order(r, map[int64]trace.StreamOrder{1: trace.BlockingStream, 3: trace.DefaultStream}[r.integer(2)])
	})
	x.db.each("TARGET_INFO_CUDA_NULL_STREAM", "processId? streamId?", func(r *row) { order(r, trace.DefaultStream) })
	x.db.each("TARGET_INFO_CUDA_CONTEXT_INFO", "processId? nullStreamId?", func(r *row) { order(r, trace.DefaultStream) })
}

// readDetails notes the streams and events of calls. An event counts only if it was recorded on a stream that has work.
func (x *export) readDetails() {
	const columns = "globalPid? correlationId? streamId? eventId? eventSyncId?"
	add := func(r *row, isRecord bool) {
		x.rows++
		p, correlation := x.processOf[r.integer(0)>>idBits&idMask], correlationOf(r, 1)
		if p == nil || correlation == 0 {
			return
		}
		d, event := detail{callKey(p, correlation), none, none}, r.integer(3)
		if s := x.knownStream(p.ID, r.integer(2)); s != nil {
			d.stream = s.position
		}
		if isRecord && d.stream != none && event >= 0 && event < noID && len(x.recorded) < maxEvents {
			x.recorded[callKey(p, event)] = true
		}
		if event >= 0 && event < noID && x.recorded[callKey(p, event)] {
			// Programs record one event many times, and newer versions number these.
			d.event = event<<30 | max(0, r.integer(4))&(1<<30-1)
		}
		*x.into.details.Add() = d
	}
	x.db.each("CUPTI_ACTIVITY_KIND_CUDA_EVENT", columns, func(r *row) { add(r, true) })
	x.db.each("CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", columns, func(r *row) { add(r, false) })
}
