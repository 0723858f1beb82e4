// Package splittest has what the tests of the one-file formats share.
package splittest

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"longpole/internal/cluster/local"
	"longpole/internal/format/split"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type blob struct{ *bytes.Reader }

func (blob) Close() error { return nil }

// Split reads a text named "run" in memory. beside has the other files by their extension.
func Split(t testing.TB, format split.Format, room split.Limits, text string, beside map[string]string) (trace.Trace, error) {
	in := split.Input{Path: "run", Text: strings.NewReader(text), Beside: func(extension string) (io.ReadCloser, error) {
		if content, found := beside[extension]; found {
			return io.NopCloser(strings.NewReader(content)), nil
		}
		return nil, fs.ErrNotExist
	}}
	var out bytes.Buffer
	offset, length, err := split.Run(t.Context(), format, in, room, &out)
	if err != nil {
		return nil, err
	}
	return split.Open(func() (table.Blob, error) { return blob{bytes.NewReader(out.Bytes())}, nil }, offset, length)
}

// Listing gives a trace as text, a line for each thread, and checks that it keeps the rules of the event model.
func Listing(t testing.TB, tr trace.Trace) string {
	t.Helper()
	var out strings.Builder
	reader, batch := trace.WithFiles(trace.WithTeams(tr.NewReader())), make([]trace.Event, 64)
	for rank, process := range tr.Definitions().Processes {
		for thread := range min(process.Threads, 64) {
			Must(t, reader.Open(trace.Rank(rank), thread))
			l := lister{t: t, trace: tr, out: &out, now: -trace.MaxTicks}
			l.open.Reset(struct{}{})
			for n := 1; n > 0; {
				var err error
				n, err = reader.Read(batch)
				Must(t, err)
				for i := range n {
					l.add(&batch[i])
				}
			}
			if out.WriteByte('\n'); l.open.Depth() > 0 {
				t.Fatalf("rank %d ends in an open region", rank)
			}
		}
	}
	Must(t, reader.Close())
	return strings.TrimSpace(strings.ReplaceAll(out.String(), " \n", "\n"))
}

type lister struct {
	t     testing.TB
	trace trace.Trace
	out   *strings.Builder
	now   trace.Ticks
	open  trace.Stack[struct{}]
}

var kindNames = map[trace.Kind]string{
	trace.Send: "send", trace.Receive: "receive", trace.ReceivePost: "post", trace.ReceiveDone: "done", trace.CollectiveEnd: "collective",
	trace.Fork: "fork", trace.Join: "join", trace.TeamBegin: "begin", trace.TeamEnd: "end", trace.Acquire: "acquire", trace.Release: "release",
}

func (l *lister) add(e *trace.Event) {
	if e.Time < l.now || e.Time > trace.MaxTicks {
		l.t.Fatalf("the time %d follows %d", e.Time, l.now)
	}
	if e.Time != l.now {
		fmt.Fprintf(l.out, "%d ", e.Time)
	}
	defs := l.trace.Definitions()
	switch l.now = e.Time; e.Kind {
	case trace.Enter:
		l.open.Enter(e.Region, struct{}{})
		fmt.Fprintf(l.out, "%s{ ", l.trace.Region(e.Region).Name)
	case trace.Leave:
		if l.open.Closes(e.Region) != 1 {
			l.t.Fatalf("%s is left, but is not the innermost region", l.trace.Region(e.Region).Name)
		}
		l.open.Pop()
		l.out.WriteString("} ")
	case trace.Send, trace.Receive, trace.ReceiveDone, trace.CollectiveEnd:
		if int(e.Peer) >= len(defs.Processes) || e.Peer < int32(trace.Unstated) || int(e.Comm) >= len(defs.Comms) || e.Bytes < 0 {
			l.t.Fatalf("%+v does not fit the definitions", *e)
		}
		fmt.Fprintf(l.out, "%s(%d) ", kindNames[e.Kind], e.Peer)
	case trace.Acquire, trace.Release:
		fmt.Fprintf(l.out, "%s(%d#%d) ", kindNames[e.Kind], e.Request, e.Tag)
	case trace.CollectiveBegin:
	default:
		l.out.WriteString(kindNames[e.Kind] + " ")
	}
}

// Save writes a file in a new directory, and returns its path.
func Save(t testing.TB, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Analyse runs a whole job.
func Analyse(t testing.TB, request job.Request) *result.Summary {
	t.Helper()
	summary, err := local.Run(t.Context(), local.Options{Store: t.TempDir(), Scratch: t.TempDir(), Workers: 2, Memory: 256 << 20}, request)
	Must(t, err)
	return summary
}

// Near demands that a value is within some distance of the true one.
func Near(t testing.TB, what string, got, want, distance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= distance) {
		t.Errorf("%s is %.9g, want %.9g within %g", what, got, want, distance)
	}
}

// Join splits each of some texts in memory as a part named "part0" and so on, and joins them.
func Join(t testing.TB, format split.Format, texts ...string) (trace.Trace, error) {
	parts := make([]trace.Trace, len(texts))
	for i, text := range texts {
		var out bytes.Buffer
		offset, length, err := split.Run(t.Context(), format, split.Input{Path: fmt.Sprint("part", i), Text: strings.NewReader(text)}, split.Limits{}, &out)
		if err != nil {
			return nil, err
		}
		parts[i], err = split.Open(func() (table.Blob, error) { return blob{bytes.NewReader(out.Bytes())}, nil }, offset, length)
		Must(t, err)
	}
	return split.Join(parts)
}
