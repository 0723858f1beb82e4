package paraver_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"longpole/internal/format/paraver"
	"longpole/internal/format/split"
	. "longpole/internal/format/split/splittest" //nolint:revive // The tests read better.
	"longpole/internal/trace"
)

// file makes a trace of two tasks. A record may start with its kind and then its task, for short.
func file(duration int, records ...string) string {
	text := fmt.Appendf(nil, "#Paraver (01/02/2026 at 10:00):%d_ns:2(1,1):1:2(1:1,1:2),1\nc:1:1:2:1:2\n", duration)
	for _, record := range records {
		if kind, rest, short := strings.Cut(record, " "); short && len(kind) == 2 {
			record = fmt.Sprintf("%c:1:1:%c:1:%s", kind[0], kind[1], rest)
		}
		text = append(text, record+"\n"...)
	}
	return string(text)
}

const names = `STATES
3 Waiting for mail

EVENT_TYPE
0 70000001 Caller at level 1
0 70000002 Caller at level 2
0 60000019 User function
VALUES
1 Unresolved
3 main
4 a_very_l..ong_name [a_very_very_long_name]

EVENT_TYPE
0 80000001 Caller line at level 1
VALUES
7 31 (solv..er.f90) [31 (solver.f90, app)]
`

func read(t testing.TB, text string) trace.Trace {
	t.Helper()
	tr, err := Split(t, paraver.Split, split.Limits{}, text, map[string]string{".pcf": names, ".row": "LEVEL CPU SIZE 1\n1.a\n\nLEVEL NODE SIZE 2\nleft\nright\n"})
	Must(t, err)
	return tr
}

const hybrid = `#Paraver (1/2/26 at 10:00):100_ns:0:1:1(2:0),0
1:0:1:1:1:0:50:1
2:0:1:1:1:40:60000001:3
2:0:1:1:1:40:60000018:7
1:0:1:1:2:40:60:1
2:0:1:1:2:40:60000018:7
1:0:1:1:1:50:60:5
2:0:1:1:1:50:60000005:1
1:0:1:1:1:60:100:1
2:0:1:1:1:60:60000005:0
1:0:1:1:2:60:70:1
2:0:1:1:2:60:60000005:1:60000005:0
2:0:1:1:2:70:60000018:0
2:0:1:1:1:90:60000018:0
2:0:1:1:1:90:60000001:0
`

var translations = map[string]struct{ text, want string }{
	"a parallel region": {
		hybrid, "0 Running{ 40 } fork begin function 7{ 50 !$omp barrier{ 60 } 90 !$omp implicit barrier{ } } end join Running{ 100 }\n" +
			"40 begin function 7{ 60 !$omp barrier{ } 70 !$omp implicit barrier{ 90 } } end",
	},
	"a blocking message, whose record comes last": {
		file(30, "22 5:50000001:2", "21 10:50000001:1", "21 20:50000001:0", "22 30:50000001:0", "31 10:20:1:1:2:1:5:30:8:0"),
		"10 MPI_Send{ send(1) 20 }\n5 MPI_Recv{ 30 receive(0) }",
	},
	"calls with no gap between them": {
		file(40, "22 0:50000001:4", "22 10:50000001:0:50000001:3", "22 20:50000001:0", "22 20:50000001:6", "22 40:50000001:0:50000002:8:50000002:0",
			"21 0:50000001:41", "21 30:50000001:0", "31 0:0:1:1:2:1:10:40:8:0", "32 10:20:1:1:1:1:0:30:8:0"),
		"0 MPI_Sendrecv{ send(1) 30 receive(1) }\n0 MPI_Irecv{ 10 post } MPI_Isend{ send(0) 20 } MPI_Waitall{ 40 done(0) } MPI_Barrier{ collective(-2) }",
	},
	"only states": {
		file(30, "11 0:10:1", "12 0:5:2", "12 5:30:3", "11 10:20:4", "31 10:20:1:1:2:1:5:30:8:0", "11 20:25:12"),
		"0 Running{ 10 } Blocking Send{ send(1) 20 } I/O{ 25 }\n5 Waiting for mail{ 30 receive(0) }",
	},
	"a rare gap between states is idle": {
		file(3000, "11 0:10:1", "11 20:3000:1"), "0 Running{ 10 } Idle{ 20 } Running{ 3000 }",
	},
	"burst mode leaves gaps": {
		file(30, "11 0:10:1", "11 20:30:1"), "0 Running{ 10 } Not in the trace{ 20 } Running{ 30 }",
	},
	"functions before MPI_Init are set-up": {
		file(30, "21 0:60000019:3", "21 10:50000003:31", "21 20:50000003:0", "21 30:60000019:0"),
		"0 main{ work before MPI_Init{ 10 } MPI_Init{ 20 collective(-2) } 30 }",
	},
	"the sizes tell the root of a gather, which Extrae flags by the wrong number": {
		file(9, "c:1:2:2:2:1", "21 0:50000002:13:50100001:8:50100002:0:50100004:2:50100003:1", "22 5:50000002:13:50100001:8:50100002:16:50100004:2",
			"21 9:50000002:0", "22 9:50000002:0"),
		"0 MPI_Gather{ 9 collective(-2) }\n5 MPI_Gather{ 9 collective(1) }",
	},
	"without sizes, that number tells it": {
		file(9, "c:1:2:2:2:1", "21 0:50000002:15:50100004:2:50100003:1", "22 5:50000002:15:50100004:2", "21 9:50000002:0", "22 9:50000002:0"),
		"0 MPI_Scatter{ 9 collective(1) }\n5 MPI_Scatter{ 9 collective(-2) }",
	},
	"a cut of some tasks keeps their messages to the others": {
		file(30, "21 10:50000001:1", "21 30:50000001:0", "31 10:20:1:1:2:1:5:30:8:0"), "10 MPI_Send{ 30 }",
	},
	"the end of a loop without a barrier": {
		file(30, "11 0:10:1", "11 10:20:7", "21 10:60000016:1", "11 20:30:1", "21 20:60000016:0"), "0 Running{ 10 } Scheduling and Fork/Join{ 20 } Running{ 30 }",
	},
	"callers": {
		file(30, "11 0:10:1", "21 10:50000003:19:70000001:4:80000001:7:70000002:3", "21 15:50000003:0", "11 15:20:1",
			"21 20:70000001:3:70000002:1", "21 20:50000003:20", "21 30:50000003:0"),
		"0 main{ a_very_very_long_name{ work before MPI_Comm_rank{ 10 } MPI_Comm_rank{ 15 } } work before MPI_Comm_size{ 20 } MPI_Comm_size{ 30 } }",
	},
	"user functions rather than callers": {
		file(30, "21 0:60000019:3", "21 5:60000019:9", "21 10:50000003:19:70000001:4", "21 20:60000019:0:50000003:0", "21 30:60000019:0"),
		"0 main{ 5 function 9{ 10 MPI_Comm_rank{ 20 } } 30 }",
	},
	"only the root knows that it is": {
		file(9, "21 0:50000002:7:50100004:1", "22 5:50000002:7", "22 5:50100003:1:50100004:1", "21 9:50000002:0", "22 9:50000002:0"),
		"0 MPI_Bcast{ 9 collective(-2) }\n5 MPI_Bcast{ 9 collective(1) }",
	},
	"two applications": {
		"#Paraver (1/2/26 at 10:00):9:0:2:1(1:0),0:1(2:0),0\n1:0:1:1:1:0:2:1\n1:0:2:1:2:0:9:3\n3:0:1:1:1:2:2:0:2:1:2:0:9:8:0\n",
		"0 Running{ 2 send(1) }\n\n0 Waiting for mail{ 9 receive(0) }",
	},
}

func TestTranslation(t *testing.T) {
	for name, c := range translations {
		tr := read(t, c.text)
		if got := Listing(t, tr); got != c.want || tr.Definitions().Damage != nil {
			t.Errorf("%s: got\n%s\nwant\n%s\n%v", name, got, c.want, tr.Definitions().Damage)
		}
		for variant, text := range map[string]string{
			"CRLF": strings.ReplaceAll(c.text, "\n", "\r\n"), "a byte-order mark": split.ByteOrderMark + c.text,
			"CR": strings.ReplaceAll(c.text, "\n", "\r"), "no last newline": strings.TrimSpace(c.text), "empty lines": "\n" + strings.ReplaceAll(c.text, "\n", " \n\n"),
		} {
			if tr := read(t, text); Listing(t, tr) != c.want || tr.Definitions().Damage != nil {
				t.Errorf("%s with %s: got\n%s\n%v", name, variant, Listing(t, tr), tr.Definitions().Damage)
			}
		}
	}
}

func TestNames(t *testing.T) {
	tr := read(t, translations["callers"].text)
	if nodes := tr.Definitions().Nodes; !slices.Equal(nodes, []string{"left", "right"}) || tr.Definitions().Processes[1].Node != 1 {
		t.Errorf("the nodes are %q", nodes)
	}
	// Regions are numbered by name.
	if r := tr.Region(2); r.Name != "a_very_very_long_name" || r.Source() != "solver.f90:31" {
		t.Errorf("got %+v", r)
	}
	for _, end := range []string{"\r", "\r\n"} {
		saved, err := Split(t, paraver.Split, split.Limits{}, translations["callers"].text, map[string]string{
			".pcf": strings.ReplaceAll(names, "\n", end), ".row": "LEVEL NODE SIZE 2" + end + "left" + end + "right",
		})
		Must(t, err)
		if got := Listing(t, saved); got != Listing(t, tr) || !slices.Equal(saved.Definitions().Nodes, tr.Definitions().Nodes) {
			t.Errorf("with the line end %q: %s on %q", end, got, saved.Definitions().Nodes)
		}
	}
	bare, err := Split(t, paraver.Split, split.Limits{}, translations["callers"].text, nil)
	Must(t, err)
	if got := Listing(t, bare); !strings.HasPrefix(got, "0 function 3{ function 4{ work before MPI_Comm_rank{") {
		t.Errorf("without a .pcf file: %s", got)
	}
}

func TestMalformedLines(t *testing.T) {
	for record, want := range map[string]string{
		"hello":                       "not a Paraver record",
		"11 0:x:1":                    "field 7 is not a whole number",
		"11 0:1":                      "8 fields, not 7",
		"11 5:4:1":                    "ends before it begins",
		"13 0:1:1":                    "no task 3",
		"1:1:1:1:2:0:1:1":             "no thread 2",
		"21 0:50000001":               "pairs of type and value",
		"21 -1:50000001:1":            "negative",
		"21 99999999999999999999:1:1": "beyond 2^60",
		"31 0:0:1:1:7:1:5:9:8:0":      "no task 7",
		"c:1:2:3:1:2":                 "as many tasks",
		"#Paraver (":                  "a second trace",
	} {
		_, err := Split(t, paraver.Split, split.Limits{}, file(9, "11 0:9:1", record, "12 0:9:1"), nil)
		if err == nil || !strings.HasPrefix(err.Error(), "run, line 4: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", record, err, want)
		}
	}
	for header, want := range map[string]string{
		"#Paraver (1/2/26 at 10:00):9:0":                  "does not have the form",
		"#Paraver (1/2/26 at 10:00):9:0:1:2(1:1":          "missing or cut",
		"#Paraver (1/2/26 at 10:00):9:0:1:2(1:1)":         "lists 1",
		"#Paraver (1/2/26 at 10:00):9:0:1:999999999(1:1)": "limit",
	} {
		if _, err := Split(t, paraver.Split, split.Limits{}, header+"\n", nil); err == nil || !strings.Contains(err.Error(), "line 1: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", header, err, want)
		}
	}
}

func TestFlawedCommunicatorsAreOnlyWarnedOf(t *testing.T) {
	for _, record := range []string{"c:1:2:2:1:1", "c:1:2:1:-1", "c:1:2:3:1:2:3", "c:2:1:1:1"} {
		if damage := read(t, file(9, record, "11 0:9:1")).Definitions().Damage; len(damage) != 1 || damage[0].Kind != trace.FlawedCommunicator {
			t.Errorf("%s: %v", record, damage)
		}
	}
}

func TestEveryCutIsNoticed(t *testing.T) {
	whole := file(300, "21 0:40000001:1", "22 50:50000001:2", "21 100:50000001:1", "31 100:200:1:1:2:1:50:290:8:0",
		"21 200:50000001:0", "22 290:50000001:0", "21 300:40000001:0")
	for cut := strings.Index(whole, "\n") + 1; cut < len(whole)-1; cut++ {
		tr, err := Split(t, paraver.Split, split.Limits{}, whole[:cut], nil)
		if err != nil && cut < strings.Index(whole, "\n2:1:1:1:1:100") && strings.Contains(err.Error(), "run is truncated") {
			continue
		}
		Must(t, err)
		if damage := tr.Definitions().Damage; len(damage) != 1 || damage[0].Kind != "truncated-file" {
			t.Errorf("cut at %d: %v", cut, damage)
		}
		if got := Listing(t, tr); strings.Contains(got, "send") != strings.Contains(got, "receive") {
			t.Errorf("cut at %d, half a message is left: %s", cut, got)
		}
	}
}

// long has many chunks, records far out of order, and instants with many records.
func long() string {
	var records []string
	for i := range 20_000 {
		at := i * 7919 % 20_000 / 2 * 10
		records = append(records, fmt.Sprintf("2%d %d:50000001:41", 1+i%2, at), fmt.Sprintf("2%d %d:50000001:0", 1+i%2, at+5),
			fmt.Sprintf("3%d %d:%[2]d:1:1:%d:1:%[2]d:%[4]d:8:0", 1+i%2, at, 2-i%2, at+5))
	}
	return file(99_995, records...)
}

func TestTheRoomChangesNothing(t *testing.T) {
	text, want := long(), ""
	for _, room := range []split.Limits{{Memory: 1 << 30}, {Memory: 256 << 10}, {Memory: 48 << 20, Workers: 4}} {
		tr, err := Split(t, paraver.Split, room, text, nil)
		Must(t, err)
		got := Listing(t, tr)
		if want == "" {
			want = got
		}
		if got != want || strings.Count(got, "receive") != 20_000 {
			t.Errorf("with %+v the events differ, and have %d receives", room, strings.Count(got, "receive"))
		}
		lines := strings.SplitAfter(text, "\n")
		lines[30_000], lines[50_000] = "first\n", "second\n"
		if _, err := Split(t, paraver.Split, room, strings.Join(lines, ""), nil); err == nil || !strings.Contains(err.Error(), "line 30001:") {
			t.Errorf("with %+v: %v", room, err)
		}
	}
}

func FuzzSplit(f *testing.F) {
	for _, c := range translations {
		f.Add(c.text, names)
	}
	f.Add(cutter{breakStates: true}.cut(steps(3, nil), 2000, 11_000), names)
	for _, l := range libraries {
		f.Add(cutter{}.cut(l.regions(2), 700, 4000), names)
	}
	f.Fuzz(func(t *testing.T, text, names string) {
		tr, err := Split(t, paraver.Split, split.Limits{}, text, map[string]string{".pcf": names, ".row": names})
		if err == nil {
			Listing(t, tr)
		} else if !strings.Contains(err.Error(), "run") {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
