package nsight_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"longpole/internal/format/nsight"
	"longpole/internal/format/split"
	. "longpole/internal/format/split/splittest" //nolint:revive // The tests read better.
	"longpole/internal/trace"
)

// schema has the columns that the reader uses, as NVIDIA's schema reference gives them.
const schema = `
CREATE TABLE StringIds (id INTEGER NOT NULL PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE TARGET_INFO_SESSION_START_TIME (utcEpochNs);
CREATE TABLE TARGET_INFO_SYSTEM_ENV (name, value);
CREATE TABLE META_DATA_CAPTURE (name, value);
CREATE TABLE META_DATA_EXPORT (name, value);
CREATE TABLE ThreadNames (nameId, globalTid);
CREATE TABLE TARGET_INFO_CUDA_STREAM (processId, streamId, flag);
CREATE TABLE TARGET_INFO_CUDA_CONTEXT_INFO (processId, nullStreamId);
CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, nameId, correlationId);
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, globalPid, deviceId, streamId, correlationId, demangledName);
CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (start, end, globalPid, deviceId, streamId, correlationId, copyKind, srcKind, dstKind);
CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE (start, end, globalPid, deviceId, streamId, correlationId);
CREATE TABLE CUPTI_ACTIVITY_KIND_SYNCHRONIZATION (globalPid, correlationId, streamId, eventId, eventSyncId);
CREATE TABLE CUPTI_ACTIVITY_KIND_CUDA_EVENT (globalPid, correlationId, streamId, eventId, eventSyncId);
CREATE TABLE CUBLAS_EVENTS (start, end, globalTid, nameId);
CREATE TABLE NVTX_EVENTS (start, end, globalTid, eventType, text, textId, endGlobalTid);
CREATE TABLE MPI_RANKS (globalTid, rank);
CREATE TABLE MPI_COMMUNICATORS (rank, timestamp, commHandle, localRank, size, groupRoot, groupRootUid);
CREATE TABLE MPI_P2P_EVENTS (start, end, globalTid, textId, commHandle, remoteRank, tag, size, requestHandle);
CREATE TABLE MPI_COLLECTIVES_EVENTS (start, end, globalTid, textId, commHandle, rootRank, size, recvSize, requestHandle);
CREATE TABLE MPI_START_WAIT_EVENTS (start, end, globalTid, textId, requestHandle);
CREATE TABLE MPI_OTHER_EVENTS (start, end, globalTid, textId);
`

const (
	us   = 1000
	noID = 1<<32 - 1
)

// export is a database in the making. Its times are in units of unit nanoseconds.
type export struct {
	sql     strings.Builder
	strings int
	unit    int
}

func newExport(unit int) *export {
	x := &export{unit: unit}
	x.sql.WriteString(schema)
	return x
}

func (x *export) insert(table string, values ...any) {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = sqlite3.Quote(value)
	}
	fmt.Fprintf(&x.sql, "INSERT INTO %s VALUES (%s);\n", table, strings.Join(words, ", "))
}

func (x *export) intern(text string) int {
	x.strings++
	x.insert("StringIds", x.strings, text)
	return x.strings
}

func (x *export) save(t testing.TB, path string) string {
	t.Helper()
	conn, err := sqlite3.Open(path)
	Must(t, err)
	Must(t, conn.Exec("PRAGMA page_size = 512; PRAGMA synchronous = OFF; BEGIN;"+x.sql.String()+"COMMIT;"))
	Must(t, conn.Close())
	return path
}

func (x *export) file(t testing.TB) string {
	return x.save(t, filepath.Join(t.TempDir(), "run.sqlite"))
}

func (x *export) bytes(t testing.TB) string {
	content, err := os.ReadFile(x.file(t))
	Must(t, err)
	return string(content)
}

func (x *export) read(t testing.TB) trace.Trace {
	t.Helper()
	tr, err := Split(t, nsight.Split, split.Limits{}, x.bytes(t), nil)
	Must(t, err)
	return tr
}

// thread adds the rows of one.
type thread struct {
	*export
	pid, tid int
}

func (x *export) process(pid int) thread { return thread{x, pid, pid} }

func (h thread) globalPid() int { return 1<<48 | h.pid<<24 }
func (h thread) globalTid() int { return h.globalPid() | h.tid }

func (h thread) host(table string, start, end int, name string, rest ...any) {
	h.insert(table, append([]any{start * h.unit, end * h.unit, h.globalTid(), h.intern(name)}, rest...)...)
}

func (h thread) call(start, end int, name string, correlation int) {
	h.host("CUPTI_ACTIVITY_KIND_RUNTIME", start, end, name, correlation)
}

func (h thread) nvtx(start, end int, name string) {
	h.insert("NVTX_EVENTS", start*h.unit, end*h.unit, h.globalTid(), 59, name, nil, nil)
}

func (h thread) work(table string, start, end, stream, correlation int, rest ...any) {
	h.insert("CUPTI_ACTIVITY_KIND_"+table, append([]any{start * h.unit, end * h.unit, h.globalPid(), 0, stream, correlation}, rest...)...)
}

// launch is a call of one unit at a time, with its kernel.
func (h thread) launch(at int, kernel string, start, end, stream int) {
	h.call(at, at+1, "cudaLaunchKernel_v7000", at+1)
	h.work("KERNEL", start, end, stream, at+1, h.intern(kernel))
}

// detailed is a call with a row in a table of synchronisations or events.
func (h thread) detailed(start, end int, name, table string, stream, event, number int) {
	h.call(start, end, name, start+1)
	h.insert("CUPTI_ACTIVITY_KIND_"+table, h.globalPid(), start+1, stream, event, number)
}

// mpi makes the process a rank that runs from 10 to end.
func (h thread) mpi(rank, end int) thread {
	h.insert("MPI_RANKS", h.globalTid(), rank)
	h.host("MPI_OTHER_EVENTS", 0, 10, "MPI_Init")
	h.host("MPI_OTHER_EVENTS", end, end+1, "MPI_Finalize")
	return h
}

func (h thread) message(start, end int, name string, comm, peer int, request any) {
	h.host("MPI_P2P_EVENTS", start, end, name, comm, peer, 5, 64, request)
}

func (h thread) wait(start, end int, name string, requests ...int) {
	for _, request := range requests {
		h.host("MPI_START_WAIT_EVENTS", start, end, name, request)
	}
}

func (h thread) collective(start, end int, name string, comm int, root, request any) {
	h.host("MPI_COLLECTIVES_EVENTS", start, end, name, comm, root, 8, 8, request)
}

var words = map[trace.Kind]string{
	trace.Launch: "launch", trace.WorkBegin: "work", trace.RecordEvent: "record", trace.StreamWait: "wait",
	trace.SendStart: "start", trace.SendDone: "sent", trace.ReceivePost: "post", trace.ReceiveDone: "received",
}

// lane gives a lane's regions with their times, and the events of queues and requests.
func lane(t testing.TB, tr trace.Trace, rank trace.Rank, thread int) string {
	var out []string
	reader, batch := tr.NewReader(), make([]trace.Event, 4096)
	Must(t, reader.Open(rank, thread))
	n, err := reader.Read(batch)
	Must(t, err)
	for _, e := range batch[:n] {
		switch word := words[e.Kind]; {
		case e.Kind == trace.Enter:
			out = append(out, fmt.Sprintf("%d %s{", e.Time, tr.Region(e.Region).Name))
		case e.Kind == trace.Leave:
			out = append(out, fmt.Sprintf("}%d", e.Time))
		case e.Kind == trace.Synchronise:
			out = append(out, "sync:"+[]string{"unnamed", "device", fmt.Sprint("lane", e.Peer), "event", "launch"}[e.Tag])
		case e.Kind == trace.JoinCommunication:
			out = append(out, "join")
		case e.Kind == trace.RecordEvent, e.Kind == trace.StreamWait:
			out = append(out, fmt.Sprint(word, ":lane", e.Peer))
		case word != "":
			out = append(out, fmt.Sprint(word, ":", uint32(e.Request)))
		}
	}
	return strings.Join(out, " ")
}

func expectLanes(t *testing.T, tr trace.Trace, want ...string) {
	t.Helper()
	Listing(t, tr)
	if threads := tr.Definitions().Processes[0].Threads; threads != len(want) {
		t.Fatalf("there are %d lanes, want %d", threads, len(want))
	}
	for thread := range want {
		if got := lane(t, tr, 0, thread); got != strings.Join(strings.Fields(want[thread]), " ") {
			t.Errorf("lane %d is\n%s\nwant\n%s", thread, got, want[thread])
		}
	}
}

func expectCaveat(t *testing.T, caveats []string, part string) {
	t.Helper()
	if !strings.Contains(strings.Join(caveats, "\n"), part) {
		t.Errorf("no caveat has %q: %q", part, caveats)
	}
}
