package conformance

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// A workedExample is a run small enough to analyse on paper, with a tick of one second.
type workedExample struct {
	name string
	// ranks holds a script for each thread of each rank.
	ranks [][]string
	// want is for all waits. With the classic ones it holds too, unless classic is set.
	want, classic map[metric.ID]map[string]float64
}

// A cell is named by its call path, rank and thread, as in "main/work@1.0".
var workedExamples = []workedExample{
	{
		name: "the chain in the manual",
		ranks: [][]string{
			{"0 +work 50 - +MPI_Send to=1 51 -"},
			{"0 +work 20 - +MPI_Recv 52 from=0 - +pack 62 - +MPI_Send to=2 63 -"},
			{"0 +work 20 - +io 41 - +MPI_Recv 64 from=1 - +io 70 -"},
		},
		want: map[metric.ID]map[string]float64{
			metric.LateSender:      {"MPI_Recv@1.0": 30, "MPI_Recv@2.0": 21},
			metric.CriticalPath:    {"work@0.0": 50, "pack@1.0": 10, "io@2.0": 6, "MPI_Recv@1.0": 2, "MPI_Recv@2.0": 2},
			metric.DelayShortTerm:  {"work@0.0": 30, "pack@1.0": 5, "MPI_Recv@1.0": 1},
			metric.DelayLongTerm:   {"work@0.0": 15},
			metric.WaitIndirect:    {"MPI_Recv@2.0": 15},
			metric.WaitPropagating: {"MPI_Recv@1.0": 15},
		},
	},
	{
		// Random programs cannot do this: each of three ranks seems to wait for the next.
		name: "a ring of waits that stop at one tick",
		ranks: [][]string{
			{"0 +work 10 - +MPI_Recv 50 from=1 - +MPI_Send to=2 - +MPI_Send to=3 -"},
			{"0 +work 10 - +MPI_Recv 50 from=2 - +MPI_Send to=0 -"},
			{"0 +work 10 - +MPI_Recv 50 from=0 - +MPI_Send to=1 -"},
			{"0 +work 20 - +MPI_Recv 51 from=0 -"},
		},
		want: map[metric.ID]map[string]float64{
			metric.CriticalPath:     {"work@0.0": 10, "MPI_Recv@0.0": 40, "MPI_Recv@3.0": 1},
			metric.DelayUnexplained: {"MPI_Recv@0.0": 40 + 30, "MPI_Recv@1.0": 40, "MPI_Recv@2.0": 40},
			metric.DelayShortTerm:   {},
			metric.DelayLongTerm:    {},
		},
	},
	{
		name: "nested waits that start at one tick",
		ranks: [][]string{
			{"0 +work 10 - +MPI_Sendrecv +MPI_Recv 30 from=1 - 40 from=2 -"},
			{"0 +work 25 - +MPI_Send to=0 26 -"},
			{"0 +work 35 - +MPI_Send to=0 36 -"},
		},
		want: map[metric.ID]map[string]float64{
			metric.LateSender:   {"MPI_Sendrecv@0.0": 25, "MPI_Sendrecv/MPI_Recv@0.0": 15},
			metric.CriticalPath: {"work@1.0": 25, "MPI_Sendrecv/MPI_Recv@0.0": 5, "MPI_Sendrecv@0.0": 10},
		},
	},
	{
		// The last message was sent after the outer call's and before the inner one's.
		name: "nested waits of which only the inner is in the wrong order",
		ranks: [][]string{
			{"0 +MPI_Waitall 12 from=1 +MPI_Recv 32 from=2 - - +MPI_Recv 33 from=3 -"},
			{"0 +work 10 - +MPI_Bsend to=0 -"},
			{"0 +work 30 - +MPI_Bsend to=0 -"},
			{"0 +work 20 - +MPI_Bsend to=0 -"},
		},
		want: map[metric.ID]map[string]float64{
			metric.LateSender:           {"MPI_Waitall@0.0": 10, "MPI_Waitall/MPI_Recv@0.0": 18},
			metric.LateSenderWrongOrder: {"MPI_Waitall/MPI_Recv@0.0": 18},
		},
	},
	{
		// Rank 1's wait of 54 passes 29 to the master's wait in the barrier, and 1 to its idle wait to join.
		name: "a function that only a worker runs",
		ranks: [][]string{
			{
				"0 +main +setup 10 - fork 11 begin +parallel +work 31 - +implicit_barrier 62 - - end 64 join +MPI_Send to=1 65 - -",
				"11 begin +parallel +work 31 - +extra 60 - +implicit_barrier 63 - - end",
			},
			{"0 +main +setup 10 - +MPI_Recv 66 from=0 - +io 70 - -"},
		},
		want: map[metric.ID]map[string]float64{
			metric.WaitImplicitBarrier: {"main/parallel/implicit_barrier@0.0": 29},
			metric.CriticalPath: {
				"main/setup@0.0": 10, "main@0.1": 1, "main/parallel/work@0.1": 20, "main/parallel/extra@0.1": 29,
				"main/parallel/implicit_barrier@0.1": 3, "main@0.0": 1, "main/MPI_Recv@1.0": 2, "main/io@1.0": 4,
			},
			metric.CriticalPathImbalance: {
				"main@0.1": 0.25, "main/parallel/work@0.1": 10, "main/parallel/extra@0.1": 14.5,
				"main/parallel/implicit_barrier@0.1": 1.5, "main@0.0": 0.25, "main/MPI_Recv@1.0": 1, "main/io@1.0": 2,
			},
			metric.DelayShortTerm: {
				"main@0.0": 2, "main/parallel/work@0.0": 20, "main/parallel/implicit_barrier@0.0": 2, "main/parallel/extra@0.1": 29,
			},
			metric.DelayLongTerm:    {"main/parallel/extra@0.1": 29, "main/parallel/implicit_barrier@0.1": 1},
			metric.DelayUnexplained: {},
			metric.WaitIndirect:     {"main/MPI_Recv@1.0": 30},
		},
		classic: map[metric.ID]map[string]float64{
			metric.WaitImplicitBarrier: {},
			metric.CriticalPath: {
				"main/setup@0.0": 10, "main@0.0": 3, "main/parallel/work@0.0": 20, "main/parallel/implicit_barrier@0.0": 31,
				"main/MPI_Recv@1.0": 2, "main/io@1.0": 4,
			},
			metric.DelayShortTerm: {"main@0.0": 3, "main/parallel/work@0.0": 20, "main/parallel/implicit_barrier@0.0": 31},
			metric.DelayLongTerm:  {},
		},
	},
	{
		// The hand-over is the threads' last meeting before the barrier, so the wait there passes nothing on.
		name: "a lock that changes hands",
		ranks: [][]string{{
			"0 fork begin +parallel +work 10 - +critical get=1 +update 40 - free=1 - +implicit_barrier 70 - - end join",
			"0 begin +parallel +work 15 - +critical 42 get=2 +update 70 - free=2 - +implicit_barrier - - end",
		}},
		want: map[metric.ID]map[string]float64{
			metric.WaitCritical:        {"parallel/critical@0.1": 25},
			metric.WaitImplicitBarrier: {"parallel/implicit_barrier@0.0": 30},
			metric.CriticalPath: {
				"parallel/work@0.0": 10, "parallel/critical/update@0.0": 30, "parallel/critical@0.1": 2, "parallel/critical/update@0.1": 28,
			},
			metric.DelayShortTerm:   {"parallel/critical/update@0.0": 25, "parallel/critical@0.1": 2, "parallel/critical/update@0.1": 28},
			metric.DelayLongTerm:    {},
			metric.DelayUnexplained: {},
		},
		classic: map[metric.ID]map[string]float64{
			metric.CriticalPath:   {"parallel/work@0.0": 10, "parallel/critical/update@0.0": 30, "parallel/implicit_barrier@0.0": 30},
			metric.DelayShortTerm: {},
		},
	},
	{
		// The worker inherits the MPI_Barrier as its last meeting with rank 1, so set-up is not blamed.
		name: "a worker sends late because of its master's serial code",
		ranks: [][]string{
			{
				"0 +setup 50 - +MPI_Barrier 52 synced - +serial 92 - fork begin +parallel +work 102 - +implicit_barrier 105 - - end join",
				"92 begin +parallel +work 102 - +MPI_Send to=1 105 - +implicit_barrier - - end",
			},
			{"0 +io 50 - +MPI_Barrier 52 synced - +serial 62 - +MPI_Recv 106 from=0 -"},
		},
		want: map[metric.ID]map[string]float64{
			metric.LateSender:       {"MPI_Recv@1.0": 40},
			metric.CriticalPath:     {"setup@0.0": 50, "MPI_Barrier@0.0": 2, "serial@0.0": 40, "parallel/work@0.1": 10, "MPI_Recv@1.0": 4},
			metric.DelayShortTerm:   {"serial@0.0": 30, "parallel/work@0.1": 10, "parallel/MPI_Send@0.1": 3},
			metric.DelayUnexplained: {},
		},
		classic: map[metric.ID]map[string]float64{
			metric.CriticalPath:     {"setup@0.0": 50, "MPI_Barrier@0.0": 2, "serial@0.0": 40, "parallel/work@0.1": 10, "MPI_Recv@1.0": 4},
			metric.DelayShortTerm:   {"parallel/work@0.1": 10},
			metric.DelayUnexplained: {"MPI_Recv@1.0": 30},
		},
	},
	{
		name: "a region that outlasts the end of a team",
		ranks: [][]string{{
			"0 fork begin +parallel 10 - end join",
			"0 +pool begin +parallel 4 -pool +flush +write 10 end 14 - -",
		}},
		want:    map[metric.ID]map[string]float64{metric.Time: {"parallel@0.0": 10, "parallel@0.1": 4, "flush/write@0.1": 10}},
		classic: map[metric.ID]map[string]float64{metric.Time: {"parallel@0.0": 10, "pool/parallel@0.1": 4, "flush/write@0.1": 10}},
	},
	{
		// The path infers that thread 0 started it. The delay costs look no further back than that.
		name: "a helper thread that starts late",
		ranks: [][]string{
			{"0 +setup 30 - +work 35 -", "30 +pack 50 - +MPI_Send to=1 51 -"},
			{"0 +MPI_Recv 52 from=0 -"},
		},
		want: map[metric.ID]map[string]float64{
			metric.CriticalPath:     {"setup@0.0": 30, "pack@0.1": 20, "MPI_Recv@1.0": 2},
			metric.DelayShortTerm:   {"pack@0.1": 20},
			metric.DelayUnexplained: {"MPI_Recv@1.0": 30},
		},
	},
}

var scriptWords = map[string]trace.Kind{
	"to": trace.Send, "from": trace.Receive, "synced": trace.CollectiveEnd,
	"fork": trace.Fork, "join": trace.Join, "begin": trace.TeamBegin, "end": trace.TeamEnd, "get": trace.Acquire, "free": trace.Release,
}

// parse turns a script into events. A script is a list of words:
//
//	12                     the time of what follows
//	+f -f -                enter a region, leave it, and leave the innermost
//	to=1 from=1            send and receive
//	synced                 the end of a barrier of all ranks
//	fork join begin end    a team of all the rank's threads
//	get=1 free=1           the lock, with the number of its acquisition
func (p *program) parse(script string, threads int) (events []trace.Event) {
	var now int
	var open []trace.RegionID
	for word := range strings.FieldsSeq(script) {
		verb, argument, _ := strings.Cut(word, "=")
		number, _ := strconv.Atoi(argument)
		e := trace.Event{Time: trace.Ticks(now), Kind: scriptWords[verb], Peer: int32(number)}
		switch {
		case unicode.IsDigit(rune(word[0])):
			now, _ = strconv.Atoi(word)
			continue
		case word[0] == '+':
			e.Region = p.regionID(word[1:])
			open = append(open, e.Region)
		case word == "-":
			e.Kind, e.Region, open = trace.Leave, open[len(open)-1], open[:len(open)-1]
		case word[0] == '-':
			e.Kind, e.Region = trace.Leave, p.regionID(word[1:])
			open = open[:slices.Index(open, e.Region)]
		case e.Kind == trace.CollectiveEnd:
			e.Collective, e.Peer = trace.Barrier, int32(trace.NoRank)
		case e.Kind == trace.TeamBegin:
			e.Tag = uint32(threads)
		case e.Kind.OfTeams():
			e.Tag = uint32(number)
		}
		events = append(events, e)
	}
	return events
}

func scripted(ranks [][]string) *program {
	p := &program{defs: trace.Definitions{TicksPerSecond: 1, Comms: []trace.Comm{{Name: "world"}}}}
	var everyone []trace.Rank
	for rank, scripts := range ranks {
		var threads [][]trace.Event
		for _, script := range scripts {
			threads = append(threads, p.parse(script, len(scripts)))
		}
		p.events = append(p.events, threads)
		p.defs.Processes = append(p.defs.Processes, trace.Process{Threads: len(threads)})
		everyone = append(everyone, trace.Rank(rank))
	}
	p.defs.Groups = []trace.Group{trace.NewGroup(everyone)}
	return p
}

// checkWorkedExamples holds an analysis to the answers found on paper.
func checkWorkedExamples(t *testing.T, analysis func(t *testing.T, anchor, waits string) *outcome) {
	for _, example := range workedExamples {
		t.Run(example.name, func(t *testing.T) {
			anchor := scripted(example.ranks).write(t)
			inBothModes(t, func(t *testing.T, waits string) {
				got, want := analysis(t, anchor, waits), example.want
				if waits == job.ClassicWaits && example.classic != nil {
					want = example.classic
				}
				for id, named := range want {
					sameCells(t, id.Name(), got.cells[id.Name()], namedCells(t, named), nearly)
				}
			})
		})
	}
}

func namedCells(t *testing.T, named map[string]float64) cells {
	t.Helper()
	all := cells{}
	for name, value := range named {
		path, lane, _ := strings.Cut(name, "@")
		at := cell{path: spell(strings.Split(path, "/")...)}
		_, err := fmt.Sscanf(lane, "%d.%d", &at.rank, &at.thread)
		must(t, err)
		all[at] = value
	}
	return all
}

func TestReferenceSolvesWorkedExamples(t *testing.T) {
	checkWorkedExamples(t, func(t *testing.T, anchor, waits string) *outcome {
		result, _ := referenceOf(t, open(t, anchor), waits)
		return result
	})
}
