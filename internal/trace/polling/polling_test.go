package polling

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"longpole/internal/trace"
	"longpole/internal/trace/mpi"
)

var names = []string{"MPI_Test", "MPI_Iprobe", "MPI_Recv", "MPI_Wait", "MPI_Send", "MPI_Wtime", "work", "usleep"}

func region(id trace.RegionID) trace.Region {
	if mpi.IsCall(names[id]) {
		return mpi.Region(names[id])
	}
	return trace.Region{Name: names[id]}
}

// script makes events of words. A number lets microseconds pass, and one after z sleeps. A name is a call of 1 us,
// with a record if it ends in "!". With "{" it stays open until "}".
func script(text string) (events []trace.Event) {
	var now trace.Ticks
	var open trace.RegionID
	add := func(kind trace.Kind, id trace.RegionID, slept int64) {
		events = append(events, trace.Event{Time: now, Kind: kind, Region: id, Bytes: slept})
	}
	for word := range strings.FieldsSeq(text) {
		name := strings.TrimRight(word, "!{")
		id := trace.RegionID(slices.IndexFunc(names, func(n string) bool { return strings.TrimPrefix(n, "MPI_") == name }))
		switch n, err := strconv.ParseInt(strings.TrimPrefix(word, "z"), 10, 64); {
		case err == nil:
			if now += trace.Ticks(n); word[0] == 'z' {
				add(trace.Idled, 0, n)
			}
		case word == "missed":
			add(trace.Missed, 0, 0)
		case word == "}":
			add(trace.Leave, open, 0)
		case strings.HasSuffix(word, "{"):
			open = id
			add(trace.Enter, id, 0)
		default:
			add(trace.Enter, id, 0)
			if now++; word == "Send!" {
				add(trace.Send, 0, 0)
			} else if word != name {
				add(trace.Receive, 0, 0)
			}
			add(trace.Leave, id, 0)
		}
	}
	return events
}

// longCalls lists the calls that last over 1 us, with "!" if they may wait.
func longCalls(t *testing.T, events []trace.Event) string {
	var calls []string
	var entered, now trace.Ticks
	mark := ""
	for _, e := range events {
		if e.Time < now {
			t.Fatalf("the time %d follows %d", e.Time, now)
		}
		switch now = e.Time; {
		case e.Kind == trace.Enter:
			entered, mark = now, ""
		case e.Kind == trace.Polled:
			mark = "!"
		case e.Kind == trace.Leave && mpi.IsCall(names[e.Region]) && now > entered+1:
			calls = append(calls, fmt.Sprintf("%s%s %d-%d", names[e.Region][4:], mark, entered, now))
		}
	}
	return strings.Join(calls, ", ")
}

func join(events []trace.Event) (out []trace.Event) {
	j := Joiner{Run: NewRun(region, 1e6)}
	for i := range events {
		out = j.Take(out, &events[i])
	}
	return j.End(out)
}

func TestWhichLoopsWait(t *testing.T) {
	times := strings.Repeat
	for name, c := range map[string]struct{ script, want string }{
		"spins":                     {"5 " + times("Test 1 ", 10) + "Test!", "Test! 5-26"},
		"spins for long":            {times("Test 1 ", 3*mostHeld) + "Test!", fmt.Sprint("Test! 0-", 6*mostHeld+1)},
		"sleeps":                    {times("Test 9 z990 ", 3) + "Test!", "Test! 0-3001"},
		"calls a sleep":             {times("Test usleep{ 99999 } ", 2) + "Test!", "Test! 0-200001"},
		"reads the clock":           {times("Test Wtime ", 5) + "Test!", "Test! 0-11"},
		"naps in a function":        {times("Test work{ z999 } ", 2) + "Test!", "Test! 0-2001"},
		"naps there for long":       {times("Test work{ z19999 } ", 3) + "Test!", "Test! 20000-60001"},
		"loses its core":            {times("Test 1 ", 100) + "150 Test!", "Test! 0-351"},
		"probes":                    {times("Iprobe z999 ", 2) + "Iprobe 500 Recv!", "Iprobe! 0-2001"},
		"probes and gives up":       {times("Iprobe 1 ", 5) + "Iprobe 500 Send!", "Iprobe 0-11"},
		"spins and then blocks":     {times("Test 1 ", 5) + "Wait!", "Wait! 0-11"},
		"leaves out its misses":     {"7 missed 900 Test!", "Test! 7-908"},
		"works":                     {times("Test work{ 50 } ", 20) + "Test!", ""},
		"works in place":            {times("Test 50 ", 20) + "Test!", ""},
		"works and sleeps":          {times("Test 200 z800 ", 20) + "Test!", ""},
		"works between two spins":   {times("Test 1 ", 20) + "work{ 10 } Test Test!", "Test 0-39, Test! 50-52"},
		"works and then spins":      {"Test work{ 999 } Test Test Test!", "Test! 1000-1003"},
		"sleeps for work once":      {"Test work{ z50000 } Test!", ""},
		"polls in passing":          {times("work{ z999 } Test ", 20) + "5 Wait!", ""},
		"sleeps after its one poll": {"Iprobe z5000 Recv!", ""},
		"sends":                     {times("Test Send! ", 5) + "Test!", ""},
	} {
		events := script(c.script)
		joined := join(events)
		if got := longCalls(t, joined); got != c.want {
			t.Errorf("%s: the long calls are %q, want %q", name, got, c.want)
		}
		// The recorder writes loops that are joined, and the analysis must find the same.
		written := slices.DeleteFunc(joined, func(e trace.Event) bool { return e.Kind == trace.Polled })
		if got := longCalls(t, join(written)); got != c.want && events[0].Kind != trace.Missed {
			t.Errorf("%s: joined again, they are %q, want %q", name, got, c.want)
		}
		if all := slices.DeleteFunc(events, func(e trace.Event) bool { return e.Kind > trace.Receive }); len(written) != len(all) {
			t.Errorf("%s: %d of %d events are left", name, len(written), len(all))
		}
	}
}
