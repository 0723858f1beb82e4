package otf2

import (
	"compress/gzip"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

// contents is all that one stream gave.
type contents struct {
	events []trace.Event
	trace.Tally
}

func mustOpen(t testing.TB, anchor string) trace.Trace {
	t.Helper()
	tr, err := Open(anchor)
	if err != nil {
		t.Fatal(err)
	}
	return tr
}

// meaningful clears the fields that an event's kind does not set.
func meaningful(e trace.Event) trace.Event {
	m := trace.Event{Time: e.Time, Kind: e.Kind}
	switch e.Kind {
	case trace.Enter, trace.Leave:
		m.Region = e.Region
	case trace.Send, trace.Receive, trace.SendStart, trace.ReceiveDone:
		m.Peer, m.Comm, m.Tag, m.Bytes = e.Peer, e.Comm, e.Tag, e.Bytes
	case trace.CollectiveEnd, trace.CollectiveDone:
		m.Peer, m.Comm, m.Collective, m.Bytes, m.Received = e.Peer, e.Comm, e.Collective, e.Bytes, e.Received
	}
	switch e.Kind {
	case trace.RecordEvent, trace.StreamWait, trace.Synchronise:
		m.Request, m.Peer, m.Tag = e.Request, e.Peer, e.Tag
	case trace.Launch, trace.WorkBegin, trace.SendStart, trace.SendDone, trace.ReceivePost, trace.ReceiveDone, trace.Cancel, trace.CollectiveStart, trace.CollectiveDone:
		m.Request = e.Request
	}
	return m
}

// readStream reads a stream to its end, and checks what the event model promises of any input.
func readStream(t testing.TB, tr trace.Trace, r trace.Reader, rank trace.Rank, stream, batchSize int) contents {
	t.Helper()
	if err := r.Open(rank, stream); err != nil {
		t.Fatal(err)
	}
	var c contents
	d, batch, now := tr.Definitions(), make([]trace.Event, batchSize), -trace.MaxTicks
	for {
		n, err := r.Read(batch)
		if err != nil {
			t.Fatal(err)
		}
		if n == 0 {
			c.Tally = r.Tally()
			return c
		}
		for _, e := range batch[:n] {
			e = meaningful(e)
			peers := len(d.Processes)
			if e.Kind >= trace.Launch {
				peers = d.Processes[rank].Threads
			}
			if e.Time < now || e.Time > trace.MaxTicks || e.Region < 0 || e.Bytes < 0 || e.Received < 0 ||
				e.Peer < -1 || int(e.Peer) >= peers || e.Comm < trace.NoComm || int(e.Comm) >= max(len(d.Comms), 1) {
				t.Fatalf("rank %d: after time %d came the invalid event %+v", rank, now, e)
			}
			now, c.events = e.Time, append(c.events, e)
		}
	}
}

func eachStream(t testing.TB, tr trace.Trace, visit func(rank trace.Rank, stream int, c contents)) {
	t.Helper()
	r := tr.NewReader()
	for rank, p := range tr.Definitions().Processes {
		for stream := range p.Threads + p.Auxiliary {
			visit(trace.Rank(rank), stream, readStream(t, tr, r, trace.Rank(rank), stream, 512))
		}
	}
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
}

func sharedFolders(t *testing.T, elem ...string) []string {
	t.Helper()
	root := testenv.Shared(t, append([]string{"traces"}, elem...)...)
	entries, err := os.ReadDir(root)
	if err != nil {
		t.Fatal(err)
	}
	var dirs []string
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(root, entry.Name()))
		}
	}
	return dirs
}

type expectation struct {
	Ranks     int
	Events    int64
	Callpaths [][]string
	Metrics   map[string]struct{ Total float64 }
}

// withoutResults has the sizes, by otf2-print, of the traces that have no expected result.
var withoutResults = map[string]expectation{
	"casita-ompt-nested":  {Ranks: 1, Events: 172},
	"casita-cuda-streams": {Ranks: 1, Events: 490},
	"casita-opencl":       {Ranks: 1, Events: 48},
	"fastotf2-mi300":      {Ranks: 1, Events: 72670},
}

func readExpectation(t *testing.T, dir string) expectation {
	t.Helper()
	want, ok := withoutResults[filepath.Base(dir)]
	if ok {
		return want
	}
	file, err := os.Open(filepath.Join(dir, "expected.json.gz"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	text, err := gzip.NewReader(file)
	if err == nil {
		err = json.NewDecoder(text).Decode(&want)
	}
	if err != nil {
		t.Fatal(err)
	}
	return want
}

func TestRealTracesMatchTheirExpectedResults(t *testing.T) {
	for _, dir := range append(sharedFolders(t, "recorded"), sharedFolders(t, "public", "otf2")...) {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			tr, want := mustOpen(t, filepath.Join(dir, "traces.otf2")).(*archive).WithoutStreams(), readExpectation(t, dir)
			var records int64
			var visits, sent, received float64
			entered := map[string]bool{}
			eachStream(t, tr, func(_ trace.Rank, _ int, c contents) {
				if records += c.Records; c.Damage != nil {
					t.Error(c.Damage.Message)
				}
				for _, e := range c.events {
					switch e.Kind {
					case trace.Enter:
						visits++
						entered[tr.Region(e.Region).Name] = true
					case trace.Receive, trace.ReceiveDone:
						received += float64(e.Bytes)
					default:
						sent, received = sent+float64(e.Bytes), received+float64(e.Received)
					}
				}
			})
			if d := tr.Definitions(); len(d.Processes) != want.Ranks || records != want.Events || d.Damage != nil {
				t.Errorf("%d ranks, %d events, damage %v; want %d and %d", len(d.Processes), records, d.Damage, want.Ranks, want.Events)
			}
			for metric, got := range map[string]float64{"visits": visits, "bytes_sent": sent, "bytes_received": received} {
				if want.Metrics != nil && got != want.Metrics[metric].Total {
					t.Errorf("%s is %v, want %v", metric, got, want.Metrics[metric].Total)
				}
			}
			for _, path := range want.Callpaths {
				if len(path) > 0 && !entered[path[len(path)-1]] {
					t.Errorf("%q is never entered", path)
				}
			}
		})
	}
}

func TestAwkwardArchivesAreReadOrExplained(t *testing.T) {
	for _, dir := range sharedFolders(t, "awkward") {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			var want struct {
				Anchor, Outcome string
				Mentions        []string
				Ranks           int
			}
			if err := json.Unmarshal(readFile(t, filepath.Join(dir, "case.json")), &want); err != nil {
				t.Fatal(err)
			}
			var said string
			tr, err := Open(filepath.Join(dir, want.Anchor))
			if (err != nil) != (want.Outcome == "error") {
				t.Fatalf("Open gave %v, and the outcome should be %q", err, want.Outcome)
			}
			if err != nil {
				said = err.Error()
			} else {
				said = allDamage(t, tr)
				if ranks := len(tr.Definitions().Processes); ranks != want.Ranks {
					t.Errorf("%d ranks, want %d", ranks, want.Ranks)
				}
			}
			// A mention without a file's name is the analysis's to make.
			if len(want.Mentions) == 0 || !strings.Contains(want.Mentions[0], ".") {
				if said != "" {
					t.Errorf("the files are whole, yet: %s", said)
				}
				return
			}
			wantMentions(t, strings.ReplaceAll(said, dir, ""), want.Mentions...)
		})
	}
}

// allDamage reads a whole trace and joins the messages.
func allDamage(t testing.TB, tr trace.Trace) string {
	t.Helper()
	var messages []string
	for _, damage := range tr.Definitions().Damage {
		messages = append(messages, damage.Message)
	}
	eachStream(t, tr, func(_ trace.Rank, _ int, c contents) {
		if c.Damage != nil {
			messages = append(messages, c.Damage.Message)
		}
	})
	return strings.Join(messages, "\n")
}

func wantMentions(t testing.TB, said string, mentions ...string) {
	t.Helper()
	for _, mention := range mentions {
		if !strings.Contains(said, mention) {
			t.Errorf("%q does not mention %q", said, mention)
		}
	}
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
