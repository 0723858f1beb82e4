package hybrid

import (
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/zap"

	"longpole/internal/cluster/local"
	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
	"longpole/storage"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// roles has the names of OpenMP's regions in a script. A digit may follow.
var roles = map[string]otf2write.Role{
	"par": otf2write.RoleParallel, "for": otf2write.RoleLoop, "ibar": otf2write.RoleImplicitBarrier, "bar": otf2write.RoleBarrier,
	"crit": otf2write.RoleCritical, "task": otf2write.RoleTask, "taskwait": otf2write.RoleTaskWait, "create": otf2write.RoleTaskCreate,
	"omp_set_lock": otf2write.RoleWrapper, "omp_unset_lock": otf2write.RoleWrapper, "omp_test_lock": otf2write.RoleWrapper,
}

var teamKinds = map[string]trace.Kind{
	"fork": trace.Fork, "join": trace.Join, "begin": trace.TeamBegin, "end": trace.TeamEnd, "get": trace.Acquire, "free": trace.Release,
	"create": trace.ThreadCreate, "start": trace.ThreadBegin, "stop": trace.ThreadEnd, "wait": trace.ThreadWait,
	"lock": trace.MutexAcquire, "unlock": trace.MutexRelease,
}

// scriptWriter turns scripts into an archive in which a tick is a second. A script is a list of words:
//
//	12         the time of what follows
//	+f -f      enter and leave a region
//	fork join  begin=0,1 end     a team, by its threads
//	get=7,1 free=7,1             a lock, and the number of its acquisition
//	create=1 start=1 stop=1 wait=1  lock=7 unlock=7   a POSIX thread, and a mutex
//	synced     the end of a barrier of all ranks
type scriptWriter struct {
	*otf2write.Archive
	regions map[string]trace.RegionID
	teams   map[string]uint64
}

// write takes a script for each thread of each rank.
func write(tb testing.TB, ranks ...[]string) string {
	tb.Helper()
	options := otf2write.Options{TicksPerSecond: 1}
	for _, threads := range ranks {
		options.Processes = append(options.Processes, trace.Process{Threads: len(threads)})
	}
	archive, err := otf2write.Create(tb.TempDir(), options)
	must(tb, err)
	archive.AddWorld()
	w := scriptWriter{archive, map[string]trace.RegionID{}, map[string]uint64{}}
	for rank, threads := range ranks {
		for thread, script := range threads {
			w.thread(trace.Rank(rank), w.Stream(trace.Rank(rank), thread), script)
		}
	}
	must(tb, archive.Close())
	return archive.Anchor()
}

func (w *scriptWriter) thread(rank trace.Rank, out *otf2write.Stream, script string) {
	var e trace.Event
	for word := range strings.FieldsSeq(script) {
		verb, list, _ := strings.Cut(word, "=")
		var numbers []int
		for item := range strings.SplitSeq(list, ",") {
			n, _ := strconv.Atoi(item)
			numbers = append(numbers, n)
		}
		switch now, err := strconv.Atoi(word); {
		case word[0] == '+' || word[0] == '-':
			out.Write(&trace.Event{Time: e.Time, Kind: map[byte]trace.Kind{'+': trace.Enter, '-': trace.Leave}[word[0]], Region: w.region(word[1:])})
		case err == nil:
			e.Time = trace.Ticks(now)
		case word == "synced":
			out.Write(&trace.Event{Time: e.Time, Kind: trace.CollectiveEnd, Collective: trace.Barrier, Peer: -1})
		default:
			if e.Kind = teamKinds[verb]; e.Kind == trace.TeamBegin {
				e.Request = w.team(rank, numbers)
			} else if len(numbers) == 2 {
				e.Request, e.Tag = uint64(numbers[0]), uint32(numbers[1])
			} else {
				e.Request = uint64(numbers[0])
			}
			out.Write(&e)
		}
	}
}

func (w *scriptWriter) region(name string) trace.RegionID {
	if _, ok := w.regions[name]; !ok {
		region := otf2write.Function(name, "", 0)
		if role, ok := roles[strings.TrimRight(name, "0123456789")]; ok {
			region.Paradigm, region.Role = otf2write.OpenMP, role
		} else if call, ok := trace.POSIXCall(name); ok {
			region = otf2write.OfThreads(call)
		} else if strings.HasPrefix(name, "MPI_") {
			region = otf2write.Call(name)
		}
		w.regions[name] = w.AddRegion(region)
	}
	return w.regions[name]
}

func (w *scriptWriter) team(rank trace.Rank, threads []int) uint64 {
	key := fmt.Sprint(rank, threads)
	if _, ok := w.teams[key]; !ok {
		w.teams[key] = w.AddTeam(rank, threads...)
	}
	return w.teams[key]
}

// cells holds a metric's values under keys such as "main/par/bar@0.1": the call path, the rank and the thread.
type cells map[string]float64

func key(names []string, rank, thread int64) string {
	return fmt.Sprintf("%s@%d.%d", strings.Join(names, "/"), rank, thread)
}

type outcome struct {
	*result.Summary
	tables result.PageReader
	cells  map[metric.ID]cells
}

func run(t *testing.T, request job.Request) outcome {
	t.Helper()
	options := local.Options{Store: t.TempDir(), Scratch: t.TempDir(), Workers: 2, Memory: 256 << 20}
	summary, err := local.Run(t.Context(), options, request)
	must(t, err)
	store, err := storage.Open(t.Context(), options.Store, zap.NewNop())
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	tables := store.Tables(summary.Job)
	tree, err := result.ReadCallTree(tables)
	must(t, err)
	o := outcome{summary, tables, map[metric.ID]cells{}}
	for id := range metric.All {
		o.cells[id] = cells{}
		must(t, result.ReadRows(tables, result.CellTable(id.Name()), func(c result.Cell) error {
			o.cells[id][key(tree.Names(int(c.Path)), c.Rank, c.Thread)] = c.Value
			return nil
		}))
	}
	return o
}

func near(a, b float64) bool { return math.Abs(a-b) <= 2e-11+1e-9*math.Abs(b) }

// expect demands exactly these cells, and none of any other metric of threads.
func (o outcome) expect(t *testing.T, want map[metric.ID]cells) {
	t.Helper()
	for id := range metric.Of(metric.TeamsOnly) {
		o.expectCells(t, id, want[id])
	}
}

func (o outcome) expectCells(t *testing.T, id metric.ID, want cells) {
	t.Helper()
	if !maps.EqualFunc(o.cells[id], want, near) {
		t.Errorf("%s is %v, want %v", id.Name(), o.cells[id], want)
	}
}

func (o outcome) expectTotals(t *testing.T, want map[string]float64) {
	t.Helper()
	for name, value := range want {
		if got, ok := o.Totals[name]; !ok || !near(got, value) {
			t.Errorf("%s is %v, want %v", name, got, value)
		}
	}
}

// blind is the time in the threading runtime that was not analysed.
func (o outcome) blind() float64 {
	for _, b := range o.NotAnalysed {
		if b.Kind == trace.OpenMP.String() {
			return b.Seconds
		}
	}
	return 0
}
