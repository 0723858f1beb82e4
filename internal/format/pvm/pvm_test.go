package pvm_test

import (
	"fmt"
	"strings"
	"testing"

	"longpole/internal/format/pvm"
	"longpole/internal/format/split"
	. "longpole/internal/format/split/splittest" //nolint:revive // The tests read better.
	"longpole/internal/job"
	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/internal/view/report"
)

// layouts has each record's fields after TID, TS and TU. Their order is not the tracer's.
var layouts = map[string]string{
	"newtask(0)": "TN PT", "endtask(0)": "", "output(0)": "OS", "exit(0.0)": "",
	"spawn(0.0)": "", "spawn(1.1)": "STL", "send(0.0)": "MC DST", "send(1.1)": "CC", "mcast(0.0)": "MDL MC", "mcast(1.1)": "CC",
	"recv(0.0)": "", "recv(1.1)": "SRC MC", "barrier(0.0)": "GBC GN", "barrier(1.1)": "CC",
	"joingroup(0.0)": "GN", "joingroup(1.1)": "CC", "lvgroup(0.0)": "GN", "lvgroup(1.1)": "CC", "reduce(0.0)": "GN", "reduce(1.1)": "CC",
}

// file makes a trace from records such as "1 20 send> 7 2": the task, the microsecond, the name, and the values.
// A name with > is an entry, and one with < an exit.
func file(records ...string) string {
	text, described := &strings.Builder{}, map[string]bool{}
	text.WriteString("/*\n * \"Machine\" \"Console\"\n */ ;;\n")
	for _, record := range records {
		words := strings.Split(record, " ")
		title := strings.NewReplacer(">", "(0.0)", "<", "(1.1)").Replace(words[2])
		if title == words[2] {
			title += "(0)"
		}
		declared, values := `int "TID"; int "TS"; int "TU";`, words[0]+", 1700000000, "+words[1]
		for i, field := range strings.Fields(layouts[title]) {
			switch value := words[3+i]; field {
			case "TN", "GN", "OS":
				declared, values = declared+fmt.Sprintf("\n// a note\nchar %q[];", field), values+fmt.Sprintf(`, [%d] { "%s" }`, len(value)+1, value)
			case "STL", "MDL":
				declared, values = declared+fmt.Sprintf(" int %q[];", field), values+fmt.Sprintf(", [%d] { %s }", strings.Count(value, ",")+1, value)
			default:
				declared, values = declared+fmt.Sprintf(" int %q;", field), values+", "+value
			}
		}
		if !described[title] {
			described[title] = true
			fmt.Fprintf(text, "#%d: %q\n{ %s\n};;\n", len(described), title, declared)
		}
		fmt.Fprintf(text, "%q { %s };;\n", title, values)
	}
	return text.String()
}

func read(t testing.TB, text string) trace.Trace {
	t.Helper()
	tr, err := Split(t, pvm.Split, split.Limits{}, text, nil)
	Must(t, err)
	return tr
}

// relay has a parent that works for 100 and spawns a child, which works for 100. Both live for 110 of the 200.
var relay = file("1 0 newtask /bin/parent -1", "1 100 spawn>", "2 100 newtask child 1", "1 110 spawn< 2", "1 110 exit>", "2 200 exit>")

var translations = map[string]struct{ text, want string }{
	"a spawn": {relay, "0 parent{ 100 pvm_spawn{ collective(0) 110 } pvm_exit{ } }\n100 child{ collective(0) 200 pvm_exit{ } }"},
	"a spawn that was not recorded": {
		file("1 0 newtask - -1", "2 5 newtask b 1", "2 8 exit>", "1 9 exit>"), "0 main{ 5 collective(0) 9 pvm_exit{ } }\n5 b{ collective(0) 8 pvm_exit{ } }",
	},
	"a multicast reaches each other task once": {
		file("1 0 mcast> 3,1,2,3 7", "1 1 mcast< 0", "1 1 endtask", "2 2 exit>", "3 3 exit>"),
		"0 main{ pvm_mcast{ send(1) send(2) 1 } }\n2 main{ pvm_exit{ } }\n3 main{ pvm_exit{ } }",
	},
	"no message": {
		file("1 0 send> 7 2", "1 1 send< -2", "1 2 recv>", "1 3 recv< -1 -1", "1 4 recv>", "1 5 recv< 262144 9", `1 5 output a"},"};;#1:`, "1 6 recv>", "1 99 endtask"),
		"0 main{ pvm_send{ 1 } 2 pvm_recv{ 3 } 4 pvm_recv{ 5 } 6 pvm_recv{ } }",
	},
	"a handler's call inside a receive": {
		file("1 0 recv>", "1 1 getopt>", "1 2 getopt<", "1 5 recv< 9 7", "1 5 endtask"), "0 main{ pvm_recv{ 5 receive(-1) } }",
	},
	"a clock that steps back": {
		file("1 10 send> 7 9", "1 12 send< 0", "1 11 recv>", "1 15 recv< 9 7", "1 15 endtask"), "0 main{ pvm_send{ send(-1) 2 } pvm_recv{ 5 receive(-1) } }",
	},
}

func TestTranslation(t *testing.T) {
	for name, c := range translations {
		for variant, text := range map[string]string{
			"nothing": c.text, "CR": strings.ReplaceAll(c.text, "\n", "\r"), "CRLF": strings.ReplaceAll(c.text, "\n", "\r\n"), "a byte-order mark": split.ByteOrderMark + c.text,
			"no last newline": strings.TrimSpace(c.text), "empty lines": strings.ReplaceAll(c.text, "\n", " \n\n"),
			"a name in another encoding": strings.ReplaceAll(c.text, "/bin/", "/bïn/"),
		} {
			if tr := read(t, text); Listing(t, tr) != c.want || tr.Definitions().Damage != nil {
				t.Errorf("%s with %s: got\n%s\nwant\n%s\n%v", name, variant, Listing(t, tr), c.want, tr.Definitions().Damage)
			}
		}
	}
}

func TestSpawnedTasks(t *testing.T) {
	path := Save(t, "relay", relay)
	s := Analyse(t, job.Request{Trace: path})
	Near(t, "the critical path", s.Totals["critical_path"], 200e-6, 1e-12)
	Near(t, "the efficiency", s.Totals["parallel_efficiency"], 200.0/210, 1e-12)
	Near(t, "the load balance", s.Totals["load_balance"], 1, 1e-12)
	for factor, want := range map[float64]float64{2: 150e-6, 0.5: 300e-6} {
		changed := Analyse(t, job.Request{Trace: path, WhatIf: &job.WhatIf{Speedups: []job.Speedup{{Region: "parent", Factor: factor}}}})
		Near(t, fmt.Sprint("the run with a parent of speed ", factor), changed.Predicted, want, 1e-12)
	}
}

func TestAProgramNamedLikeOurWordsKeepsItsName(t *testing.T) {
	path := Save(t, "named", file("1 0 newtask rank -1", "2 0 newtask task -1", "1 0 recv>", "2 900 send> 7 1", "2 901 send< 0", "2 901 exit>", "1 902 recv< 2 7", "1 902 exit>"))
	s := Analyse(t, job.Request{Trace: path})
	changed := Analyse(t, job.Request{Trace: path, WhatIf: &job.WhatIf{Speedups: []job.Speedup{{Region: "rank", Factor: 2, Ranks: []job.RankRange{{First: 1, Last: 1}}}}}})
	said := report.Full(s, text.Style{Width: 200}) + report.Full(changed, text.Style{Width: 200})
	for _, want := range []string{"task runs only on task 1", "rank runs 2 times as fast on task 1", "The speed-up of rank changes nothing"} {
		if !strings.Contains(said, want) {
			t.Errorf("%q is not in:\n%s", want, said)
		}
	}
}

func TestGroupsChange(t *testing.T) {
	var records []string
	call := func(name, values string, times ...int) { // times has a task, its entry and its exit, for each task
		for ; len(times) > 0; times = times[3:] {
			records = append(records, fmt.Sprintf("%d %d %s> %s", times[0], times[1], name, values), fmt.Sprintf("%d %d %s< 0", times[0], times[2], name))
		}
	}
	call("joingroup", "g", 1, 0, 1, 2, 0, 1, 3, 0, 1)
	call("barrier", "2 g", 1, 10, 21, 3, 20, 21)
	call("barrier", "-1 g", 1, 30, 61, 2, 5, 61, 3, 60, 61)
	// Task 2 is the root of both, and task 1 is a round ahead.
	call("lvgroup", "g", 3, 62, 63)
	call("reduce", "g", 1, 80, 81, 1, 82, 83, 2, 70, 84, 2, 90, 91)
	s := Analyse(t, job.Request{Trace: Save(t, "groups", file(append(records, "1 99 exit>", "2 99 exit>", "3 99 exit>")...))})
	Near(t, "wait_barrier", s.Totals["wait_barrier"], (10+30+55)*1e-6, 1e-12)
	Near(t, "early_reduce", s.Totals["early_reduce"], 10e-6, 1e-12)
	if len(s.Warnings) > 0 {
		t.Error(s.Warnings)
	}
}

func TestMalformedLines(t *testing.T) {
	start := file("1 0 exit>")
	for item, want := range map[string]string{
		`hello;;`:                               "neither a record nor a descriptor",
		`"send(0.0)" { 1, 2, 3 };;`:             "no descriptor before it",
		`"exit(0.0)" { 1, 2 };;`:                "no value 3",
		`"exit(0.0)" { 1, 2, 3, 4 };;`:          "does not end",
		`"exit(0.0)" { 1, x, 3 };;`:             "value 2 is not",
		`"exit(0.0)" { 1, 2, 1000000 };;`:       "time is impossible",
		`"exit(0.0)" { 0, 2, 3 };;`:             "not the id of a task",
		`#2: "a" { int TS; };;`:                 "not declared as",
		`#2: "send(0.0)" {};; "send(0.0)" {};;`: "lacks one of the fields",
		`#2: "send(0.0)" { int "TS"; int "TU"; int "TID"; };; "send(0.0)" { 1, 2, 3 };;`: "lacks the field DST",
	} {
		_, err := Split(t, pvm.Split, split.Limits{}, start+item+"\n"+`"exit(0.0)" { 1, 2, 3 };;`+"\n", nil)
		if err == nil || !strings.HasPrefix(err.Error(), "run, line 8: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", item, err, want)
		}
	}
	if _, err := Split(t, pvm.Split, split.Limits{}, file("1 0 newtask a -1"), nil); err == nil || !strings.Contains(err.Error(), "trace xpvm") {
		t.Errorf("without calls: %v", err)
	}
}

func TestEveryCutIsNoticed(t *testing.T) {
	text := file("1 0 send> 7 2", "2 1 recv>", "1 2 send< 0", "1 3 exit>", "2 4 recv< 1 7", "2 5 exit>")
	for cut := strings.Index(text, "#2"); cut < len(text)-1; cut++ {
		tr := read(t, text[:cut])
		if Listing(t, tr); len(tr.Definitions().Damage) != 1 || tr.Definitions().Damage[0].Kind != "truncated-file" {
			t.Errorf("cut at %d: %v", cut, tr.Definitions().Damage)
		}
	}
}

// Descriptors are met in one chunk and needed in later ones, which other goroutines parse.
func TestTheRoomChangesNothing(t *testing.T) {
	var records []string
	for at := 0; at < 40_000; at += 4 {
		task := 1 + at/4%3
		records = append(records, fmt.Sprintf("%d %d barrier> 3 g", task, at), fmt.Sprintf("%d %d barrier< 0", task, at+1))
		if at > 20_000 {
			records = append(records, fmt.Sprintf("%d %d send> 7 1", task, at+2), fmt.Sprintf("%d %d send< 0", task, at+3))
		}
	}
	text := file(records...)
	want := Listing(t, read(t, text))
	for _, room := range []split.Limits{{Memory: 256 << 10}, {Memory: 48 << 20, Workers: 4}} {
		tr, err := Split(t, pvm.Split, room, text, nil)
		Must(t, err)
		if got := Listing(t, tr); got != want || strings.Count(got, "send(0)") != 4999 {
			t.Errorf("with %+v the events differ, and have %d sends", room, strings.Count(got, "send(0)"))
		}
	}
}

func FuzzSplit(f *testing.F) {
	for _, c := range translations {
		f.Add(c.text)
	}
	f.Add(file("1 0 joingroup> g", "1 1 joingroup< 0", "1 2 barrier> 2 g", "2 2 barrier> 2 g", "1 3 barrier< 0", "2 3 barrier< 0", "1 4 reduce> g", "1 5 reduce< 0"))
	f.Fuzz(func(t *testing.T, text string) {
		tr, err := Split(t, pvm.Split, split.Limits{}, text, nil)
		if err == nil {
			Listing(t, tr)
		} else if !strings.Contains(err.Error(), "run") {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
