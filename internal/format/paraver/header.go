package paraver

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"longpole/internal/format/split"
	"longpole/internal/trace"
)

// header is the first line: #Paraver (DATE):DURATION:NODES(CPUS,...):APPLICATIONS:TASKS(THREADS:NODE,...),COMMUNICATORS
// Extrae joins applications with a comma. Other tools give each its count of communicators, and a colon.
// A task's rank in the file counts the tasks of all applications.
type header struct {
	duration       trace.Ticks
	ticksPerSecond int64
	nodes          int
	processes      []trace.Process
	// threaded is set if any task has several threads.
	threaded bool
	// firstRank is indexed by application, from 0, and ends with the number of ranks.
	firstRank []trace.Rank
}

const maxThreads, maxThreadsEach = 4 * trace.MaxRanks, 1 << 14

var (
	headerStart    = regexp.MustCompile(`^#Paraver *\([^)]*\):(\d{1,18})(?:_([num]s))?:\d+(?:\([\d,]*\))?:(\d{1,7})`)
	applicationEnd = regexp.MustCompile(`^(?:,\d*)?:|^,`)
	ticksPerSecond = map[string]int64{"ns": 1e9, "us": 1e6, "": 1e6, "ms": 1e3}
)

func parseHeader(line []byte) (*header, error) {
	start := headerStart.FindSubmatch(line)
	if start == nil {
		return nil, fmt.Errorf("the header %s does not have the form #Paraver (DATE):DURATION:NODES:APPLICATIONS:TASKS(THREADS:NODE,...)", split.Quote(line))
	}
	duration, _ := strconv.ParseInt(string(start[1]), 10, 64) // The pattern admits only numbers that fit.
	applications, _ := strconv.Atoi(string(start[3]))
	h := &header{duration: trace.Ticks(duration), ticksPerSecond: ticksPerSecond[string(start[2])], nodes: 1, firstRank: []trace.Rank{0}}
	rest := string(line[len(start[0]):])
	for app := range applications {
		var err error
		if rest, err = h.addApplication(rest); err != nil {
			return nil, fmt.Errorf("application %d of the header: %w", app+1, err)
		}
	}
	threads := 0
	for _, process := range h.processes {
		threads += process.Threads
	}
	switch h.threaded = threads > len(h.processes); {
	case threads == 0:
		return nil, errors.New("the header lists no tasks")
	case threads > maxThreads:
		return nil, fmt.Errorf("the header lists %d threads, and the limit is %d", threads, maxThreads)
	}
	return h, nil
}

// addApplication takes ":TASKS(THREADS:NODE,...),COMMUNICATORS" from the start of text.
func (h *header) addApplication(text string) (rest string, err error) {
	count, text, _ := strings.Cut(strings.TrimPrefix(text, ":"), "(")
	list, rest, closed := strings.Cut(text, ")")
	tasks, err := strconv.Atoi(count)
	switch listed := strings.Count(list, ",") + 1; {
	case err != nil || !closed:
		return "", errors.New("its list of tasks is missing or cut")
	case tasks > trace.MaxRanks-len(h.processes):
		return "", fmt.Errorf("it has %d tasks, and the limit for a run is %d", tasks, trace.MaxRanks)
	case tasks != listed:
		return "", fmt.Errorf("it has %d tasks, but lists %d", tasks, listed)
	}
	for task := range strings.SplitSeq(list, ",") {
		first, second, _ := strings.Cut(task, ":")
		threads, badThreads := strconv.Atoi(first)
		node, badNode := strconv.Atoi(second)
		if badThreads != nil || badNode != nil || threads < 1 || threads > maxThreadsEach || node < 0 || node > trace.MaxRanks {
			return "", fmt.Errorf("%s is not a task's THREADS:NODE, with 1 to %d threads", split.Quote([]byte(task)), maxThreadsEach)
		}
		// Node 0 stands for none.
		h.processes, h.nodes = append(h.processes, trace.Process{Node: max(node-1, 0), Threads: threads}), max(h.nodes, node)
	}
	h.firstRank = append(h.firstRank, trace.Rank(len(h.processes)))
	return rest[len(applicationEnd.FindString(rest)):], nil
}

// rank finds a task by the file's numbers, which count from 1.
func (h *header) rank(app, task int64) (trace.Rank, error) {
	if app < 1 || app >= int64(len(h.firstRank)) || task < 1 || task > int64(h.firstRank[app]-h.firstRank[app-1]) {
		return 0, fmt.Errorf("the header has no task %d in application %d", task, app)
	}
	return h.firstRank[app-1] + trace.Rank(task-1), nil
}

// stream finds a thread by the fields APPLICATION:TASK:THREAD.
func (h *header) stream(fields []int64) (split.Stream, error) {
	rank, err := h.rank(fields[0], fields[1])
	if err == nil && (fields[2] < 1 || fields[2] > int64(h.processes[rank].Threads)) {
		err = fmt.Errorf("the header has no thread %d in task %d", fields[2], fields[1])
	}
	return split.StreamOf(rank, int(fields[2]-1)), err
}
