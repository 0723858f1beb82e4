package kineto

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"longpole/internal/format/split"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// x is a record. Times are in microseconds, and args are members of a JSON object.
func x(category, name string, tid int, from, to float64, args ...string) string {
	return fmt.Sprintf(`{"ph": "X", "cat": %q, "name": %q, "pid": 1, "tid": %d, "ts": %.3f, "dur": %.3f, "args": {%s}}`,
		category, name, tid, from, to-from, strings.Join(args, ", "))
}

func op(name string, tid int, from, to float64, args ...string) string {
	return x("cpu_op", name, tid, from, to, args...)
}

func note(name string, tid int, from, to float64, args ...string) string {
	return x("user_annotation", name, tid, from, to, args...)
}

func frame(name string, from, to float64) string { return x("python_function", name, 1, from, to) }

func call(name string, from, to float64, correlation int) string {
	return x("cuda_runtime", name, 1, from, to, fmt.Sprintf(`"correlation": %d`, correlation))
}

func onGPU(category, name string, stream int, from, to float64, correlation int, args ...string) string {
	return x(category, name, stream, from, to, append(args, fmt.Sprintf(`"device": 0, "stream": %d, "correlation": %d`, stream, correlation))...)
}

func work(name string, stream int, from, to float64, correlation int, args ...string) string {
	return onGPU("kernel", name, stream, from, to, correlation, args...)
}

// document takes members of the header, each with its comma.
func document(header string, records ...string) string {
	return `{"schemaVersion": 1, ` + header + `"traceEvents": [` + "\n" + strings.Join(records, ",\n") + "\n]}"
}

// member is the header of a rank, with the lists of its gloo groups by their names.
func member(rank, ranks int, groups ...string) string {
	for i, members := range groups {
		name, members, _ := strings.Cut(members, "=")
		groups[i] = fmt.Sprintf(`{"pg_name": %q, "backend_config": "cpu:gloo", "ranks": %s}`, name, members)
	}
	return fmt.Sprintf(`"distributedInfo": {"rank": %d, "world_size": %d, "pg_config": [%s]}, `, rank, ranks, strings.Join(groups, ", "))
}

type blob struct{ *bytes.Reader }

func (blob) Close() error { return nil }

// convert reads a directory that has some files, by their names.
func convert(t testing.TB, room split.Limits, texts map[string]string) (trace.Trace, error) {
	open := func(name string) (io.ReadCloser, error) {
		if text, found := texts[strings.TrimPrefix(name, "/")]; found {
			return io.NopCloser(strings.NewReader(text)), nil
		}
		return nil, fs.ErrNotExist
	}
	parts, err := Parts(slices.Sorted(maps.Keys(texts)), open)
	if err != nil {
		return nil, err
	}
	var opened []trace.Trace
	for _, part := range parts {
		var out bytes.Buffer
		in := split.Input{Path: part.Path, Text: strings.NewReader(texts[part.Path]), Beside: open, Plan: part.Plan}
		offset, length, err := split.Run(t.Context(), Split, in, room, &out)
		if err != nil {
			return nil, err
		}
		tr, err := split.Open(func() (table.Blob, error) { return blob{bytes.NewReader(out.Bytes())}, nil }, offset, length)
		must(t, err)
		opened = append(opened, tr)
	}
	return split.Join(opened)
}

func read(t testing.TB, texts ...string) trace.Trace {
	t.Helper()
	named := map[string]string{}
	for i, text := range texts {
		named[fmt.Sprintf("%c.json", 'a'+i)] = text
	}
	tr, err := convert(t, split.Limits{}, named)
	must(t, err)
	return tr
}

// expect compares the lanes of a rank.
func expect(t *testing.T, tr trace.Trace, rank trace.Rank, want ...string) {
	t.Helper()
	if got := listing(t, tr, rank); !slices.Equal(got, want) {
		t.Errorf("rank %d has\n%s\nwant\n%s", rank, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// listing gives each lane of a rank as text, with times in microseconds, and checks the rules of the event model.
func listing(t testing.TB, tr trace.Trace, rank trace.Rank) (lanes []string) {
	t.Helper()
	process, reader, batch := &tr.Definitions().Processes[rank], tr.NewReader(), make([]trace.Event, 64)
	launches := map[uint64]bool{}
	for thread := range process.Threads {
		l := lister{t: t, trace: tr, now: -1, isQueue: process.Queue(thread) != nil, launches: launches}
		must(t, reader.Open(rank, thread))
		for n := 1; n > 0; {
			var err error
			n, err = reader.Read(batch)
			must(t, err)
			for i := range n {
				l.add(&batch[i])
			}
		}
		if len(l.open) > 0 || l.working {
			t.Fatalf("thread %d ends in an open region or piece of work", thread)
		}
		lanes = append(lanes, strings.Join(l.words, " "))
	}
	return lanes
}

type lister struct {
	t                testing.TB
	trace            trace.Trace
	words            []string
	now              trace.Ticks
	open             []trace.RegionID
	isQueue, working bool
	launches         map[uint64]bool
}

func (l *lister) say(format string, args ...any) {
	l.words = append(l.words, fmt.Sprintf(format, args...))
}

// short writes the ids that the reader makes up as #1, #2 and so on.
func short(id uint64) string {
	if id > 1<<correlationBits {
		return fmt.Sprintf("#%d", id-1<<correlationBits)
	}
	return fmt.Sprint(id)
}

func (l *lister) add(e *trace.Event) {
	if e.Time < max(l.now, 0) || e.Time > trace.MaxTicks || l.isQueue && l.working == (e.Kind == trace.WorkBegin) {
		l.t.Fatalf("%+v cannot follow %v", *e, l.words)
	}
	if e.Time != l.now {
		l.say("%g", float64(e.Time)/1e3)
	}
	switch l.now = e.Time; e.Kind {
	case trace.Enter:
		l.open = append(l.open, e.Region)
		l.say("%s{", l.trace.Region(e.Region).Name)
	case trace.Leave:
		if len(l.open) == 0 || l.open[len(l.open)-1] != e.Region {
			l.t.Fatalf("%s is left, but is not the innermost region", l.trace.Region(e.Region).Name)
		}
		l.open = l.open[:len(l.open)-1]
		l.say("}")
	case trace.WorkBegin:
		l.working = true
		l.say("<%s", short(e.Request))
	case trace.WorkEnd:
		l.working = false
		l.say(">")
	case trace.Launch:
		if l.launches[e.Request] || e.Request == 0 {
			l.t.Fatalf("the launch %d is not the only one", e.Request)
		}
		l.launches[e.Request] = true
		l.say("launch(%s)", short(e.Request))
	default:
		l.addDependency(e)
	}
}

func (l *lister) addDependency(e *trace.Event) {
	switch defs := l.trace.Definitions(); e.Kind {
	case trace.Synchronise:
		l.say("sync(%s)", [...]string{"?", "device", fmt.Sprint("stream ", e.Peer), "event " + short(e.Request), short(e.Request)}[e.Tag])
	case trace.RecordEvent:
		l.say("record(%d on %d)", e.Request, e.Peer)
	case trace.StreamWait:
		l.say("wait(%d on %d)", e.Request, e.Peer)
	case trace.JoinCommunication:
		l.say("join")
	case trace.ReceivePost:
		l.say("post(%s)", short(e.Request))
	case trace.SendDone:
		l.say("sent(%s)", short(e.Request))
	case trace.Send, trace.SendStart, trace.Receive, trace.ReceiveDone:
		if _ = defs.Comms[e.Comm]; int(e.Peer) >= len(defs.Processes) || e.Peer < int32(trace.NoRank) || e.Bytes < 0 {
			l.t.Fatalf("%+v does not fit the definitions", *e)
		}
		kind := map[trace.Kind]string{trace.Send: "send", trace.SendStart: "start", trace.Receive: "receive", trace.ReceiveDone: "received"}[e.Kind]
		l.say("%s(%d tag %d, %dB)", kind, e.Peer, e.Tag, e.Bytes)
	case trace.CollectiveEnd:
		comm := defs.Comms[e.Comm]
		if l.say("meet(%v no. %d, %d/%dB)", defs.Groups[comm.Group].Members, e.Request, e.Bytes, e.Received); e.Peer >= 0 {
			l.say("root(%d)", e.Peer)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
