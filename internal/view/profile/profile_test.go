package profile_test

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/zap"

	"longpole/internal/cluster/local"
	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/internal/view/profile"
	"longpole/internal/view/report"
	"longpole/storage"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func analyse(t *testing.T, request job.Request) (*result.Summary, result.PageReader) {
	t.Helper()
	options := local.Options{Store: t.TempDir(), Scratch: t.TempDir(), Workers: 2, Memory: 256 << 20}
	summary, err := local.Run(t.Context(), options, request)
	must(t, err)
	store, err := storage.Open(t.Context(), options.Store, zap.NewNop())
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return summary, store.Tables(summary.Job)
}

func profileOf(t *testing.T, request job.Request) *profile.Profile {
	t.Helper()
	p, err := profile.New(analyse(t, request))
	must(t, err)
	return p
}

func function(t *testing.T, p *profile.Profile, name string) profile.Function {
	t.Helper()
	i := slices.IndexFunc(p.Functions, func(f profile.Function) bool { return f.Name == name })
	if i < 0 {
		t.Fatalf("there is no function %s", name)
	}
	return p.Functions[i]
}

func expect(t *testing.T, what string, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("%s: got %v, want %s", what, got, want)
	}
}

func spread(s profile.Spread) string {
	return fmt.Sprintf("%.2f@%d %.2f %.2f@%d", s.Least, s.LeastRank, s.Mean, s.Most, s.MostRank)
}

// listing words each site as "caller>call calls [communicators] [sizes]", in the order of those words.
func listing(sites []profile.Site) string {
	var lines []string
	for _, s := range sites {
		if len(s.Sizes)+len(s.Communicators) > 0 {
			lines = append(lines, fmt.Sprintf("%s>%s %d %v %v", s.Caller, s.Call, *s.Calls, s.Communicators, s.Sizes))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

var (
	solve    = sim.Function("solve", "app.c", 10)
	descend  = sim.Function("descend", "app.c", 20)
	exchange = sim.Function("exchange", "app.c", 30)
	output   = sim.Function("=output\x1b[2J", "io.c", 5)
)

func simulate(t *testing.T) string {
	p := sim.Program{Ranks: 4}
	pair := p.AddComm("pair", []int{0, 1})
	p.Main = func(r *sim.Rank) {
		r.Enter(solve)
		r.Enter(descend)
		r.Work(descend, trace.Ticks(1+r.ID())*sim.Second)
		r.Compute(sim.Second)
		r.Leave()
		r.Allreduce(sim.World, 8)
		r.Leave()
		r.Enter(exchange)
		for _, bytes := range []int64{0, 64, 127, 128} {
			if r.ID() == 0 {
				r.Send(sim.Message{Comm: pair, Peer: 1, Bytes: bytes})
			} else if r.ID() == 1 {
				r.Recv(sim.Message{Comm: pair, Peer: 0})
			}
		}
		r.Leave()
		if r.ID() != 2 {
			r.Enter(output)
			r.Write(4096, sim.Second)
			r.Leave()
		}
		r.Barrier(sim.World)
	}
	truth, err := sim.Run(p, t.TempDir())
	must(t, err)
	return truth.Trace
}

func TestSimulatedProgram(t *testing.T) {
	path := simulate(t)
	p := profileOf(t, job.Request{Trace: path, Shards: 1})
	recursive, outer := function(t, p, "descend"), function(t, p, "solve")
	expect(t, "own time", spread(recursive.Own), "2.00@0 3.50 5.00@3")
	expect(t, "inclusive time with recursion", spread(recursive.Inclusive), "2.00@0 3.50 5.00@3")
	expect(t, "calls", *recursive.Calls, "8")
	expect(t, "a caller", fmt.Sprintf("%.2f %.2f %.2f %.2f", outer.Own.Most, outer.Inclusive.Least, outer.Waiting, outer.InclusiveWaiting), "0.00 5.00 0.00 1.50")
	expect(t, "a function that one rank lacks", spread(function(t, p, "=output\x1b[2J").Inclusive), "0.00@2 0.75 1.00@0")
	expect(t, "MPI", listing(p.MPI), `exchange>MPI_Recv 4 [{1 pair 2 4}] [{received 0 0 1 0 0 0} {received 64 127 2 191 64 127} {received 128 255 1 128 128 128}]
exchange>MPI_Send 4 [{1 pair 2 4}] [{sent 0 0 1 0 0 0} {sent 64 127 2 191 64 127} {sent 128 255 1 128 128 128}]
main>MPI_Barrier 4 [{0 MPI_COMM_WORLD 4 4}] []
solve>MPI_Allreduce 4 [{0 MPI_COMM_WORLD 4 4}] [{collective 8 15 4 32 8 8}]`)
	expect(t, "the longest call", fmt.Sprintf("%s %s %.2f", p.MPI[0].Call, spread(p.MPI[0].Time), p.MPI[0].Waiting), "MPI_Allreduce 0.00@3 1.50 3.00@0 1.50")
	expect(t, "I/O", listing(p.IO), "=output\x1b[2J>write 3 [] [{written 4096 8191 3 12288 4096 4096}]")
	inner := slices.IndexFunc(p.Tree, func(n profile.Node) bool { return n.Name == "descend" }) + 1
	expect(t, "the inner call", fmt.Sprint(p.Tree[p.Tree[inner].Parent].Name, " ", spread(p.Tree[inner].Inclusive)), "descend 1.00@0 2.50 4.00@3")

	for _, width := range []int{0, 30, 100} {
		page := p.Render(text.Style{Width: width}, profile.Options{Views: []profile.View{profile.Flat, profile.Tree, profile.IO}, Rows: 100})
		if strings.Contains(page, "\x1b") || !strings.Contains(page, `=output\x1b[2J`) {
			t.Errorf("a name is not spelt out:\n%s", page)
		}
	}
	rows, err := csv.NewReader(strings.NewReader(p.CSV(profile.IO))).ReadAll()
	must(t, err)
	expect(t, "CSV", []string{rows[1][1], rows[0][len(rows[0])-1], rows[1][len(rows[0])-1]}, `['=output\x1b[2J written_4096_8191 3]`)

	split := profileOf(t, job.Request{Trace: path, Shards: 3})
	split.Job = p.Job
	one, _ := json.Marshal(p)
	three, _ := json.Marshal(split)
	expect(t, "in three shards", string(three), string(one))
}

func TestScope(t *testing.T) {
	path := simulate(t)
	p := profileOf(t, job.Request{Trace: path, Phase: "solve"})
	expect(t, "a phase", fmt.Sprintf("%s %d %.2f", listing(p.MPI), len(p.IO), p.Time), "solve>MPI_Allreduce 4 [{0 MPI_COMM_WORLD 4 4}] [{collective 8 15 4 32 8 8}] 0 5.00")
	p = profileOf(t, job.Request{Trace: path, Window: &job.Window{From: 0.5, To: 1.5}})
	expect(t, "a window", fmt.Sprintf("%q %d %.2f", listing(p.MPI), len(p.IO), function(t, p, "descend").Own.Mean), `"" 0 1.00`)
}

func TestCollectiveWritesAndPuts(t *testing.T) {
	truth, err := sim.Run(sim.Program{Ranks: 2, Main: func(r *sim.Rank) {
		r.WriteAll(sim.World, 800, sim.Second)
		r.Fence(sim.World)
		r.Put(sim.World, 1-r.ID(), 24)
		r.Fence(sim.World)
	}}, t.TempDir())
	must(t, err)
	p := profileOf(t, job.Request{Trace: truth.Trace})
	expect(t, "I/O", fmt.Sprint(p.IO[0].BytesWritten, p.IO[0].Communicators, p.IO[0].Sizes), "1600 [{0 MPI_COMM_WORLD 2 2}] [{written 512 1023 2 1600 800 800}]")
	if got := listing(p.MPI); !strings.Contains(got, "main>MPI_Put 2 [] [{put 16 31 2 48 24 24}]") || strings.Contains(got, "File") {
		t.Errorf("the calls of MPI are\n%s", got)
	}
}

// recording writes what `longpole record` would of two ranks. A tick is a second.
func recording(t *testing.T, sizes int) string {
	a, err := otf2write.Create(t.TempDir(), otf2write.Options{Processes: make([]trace.Process, 2), TicksPerSecond: 1})
	must(t, err)
	sampled := func(name string, code trace.Code) trace.RegionID {
		code.Sampled = true
		return a.AddRegion(otf2write.Function(name, "heat.py", 20).Describe(&trace.Region{Code: code}))
	}
	site := func(line int) trace.RegionID {
		return a.AddRegion(otf2write.Call("MPI_Allreduce").Describe(&trace.Region{File: "heat.py", Line: line, Code: trace.Code{CallSite: true}}))
	}
	checkpoint, deflate, memcpy := sampled("checkpoint", trace.Code{Lines: "20:0.75 23:0.25"}), sampled("deflate", trace.Code{Library: "libz"}), sampled("memcpy", trace.Code{Library: "libc"})
	world, usage := a.AddWorld(), trace.NewUsage(2)
	var sites []trace.RegionID
	for i := range sizes {
		sites = append(sites, site(413+i))
	}
	for rank := range 2 {
		write := func(e trace.Event) { a.Stream(trace.Rank(rank), 0).Write(&e) }
		for i, region := range []trace.RegionID{checkpoint, deflate, memcpy} {
			write(trace.Event{Time: trace.Ticks(2 * i), Kind: trace.Enter, Region: region})
		}
		write(trace.Event{Time: 8, Kind: trace.Leave, Region: deflate})
		for i, region := range sites {
			write(trace.Event{Time: 8, Kind: trace.Enter, Region: region})
			write(trace.Event{Time: 8, Kind: trace.CollectiveBegin})
			write(trace.Event{Time: 8, Kind: trace.CollectiveEnd, Collective: trace.AllReduce, Comm: world, Peer: -1, Bytes: 16 * int64(1+i), Received: 16 * int64(1+i)})
			write(trace.Event{Time: 8, Kind: trace.Leave, Region: region})
		}
		write(trace.Event{Time: 8, Kind: trace.Leave, Region: checkpoint})
		usage[rank].PeakMemory = int64(1+2*rank) << 20
	}
	a.SetUsage(usage)
	must(t, a.Close())
	return a.Anchor()
}

func TestRecording(t *testing.T) {
	summary, tables := analyse(t, job.Request{Trace: recording(t, 2)})
	p, err := profile.New(summary, tables)
	must(t, err)
	f := function(t, p, "checkpoint")
	expect(t, "a sampled function", fmt.Sprint(f.Calls, f.Own.Mean, f.WithLibraries.Mean, f.Libraries, f.Lines), "<nil> 2 8 [{libc 4} {libz 2}] [{20 0.75 6} {23 0.25 2}]")
	for i, want := range []string{"heat.py:413 32 [{collective 8 15 2 16 8 8}]", "heat.py:414 64 [{collective 16 31 2 32 16 16}]"} {
		expect(t, "a site", fmt.Sprintf("%s %d %v", p.MPI[i].Source(), p.MPI[i].BytesSent, p.MPI[i].Sizes), want)
	}
	expect(t, "memory", *p.Memory, "{{2 1048576 2097152 3145728 1 4194304} [{0 1048576} {1 3145728}]}")
	page := strings.Join(strings.Fields(p.Render(text.Style{}, profile.Options{})+p.Render(text.Style{}, profile.Options{Views: []profile.View{profile.Lines}})), " ")
	for _, words := range []string{"4.00 s memcpy libc", "checkpoint heat.py:20 (50% in libc, 25% in libz)", "2.00 s 25% checkpoint heat.py:23", "Peak memory: 3.0 MiB on rank 1"} {
		if !strings.Contains(page, words) {
			t.Errorf("%q is not in %s", words, page)
		}
	}
	if brief := report.Brief(summary, text.Style{}); !strings.Contains(brief, "Peak memory: 3.0 MiB on rank 1; least 1.0 MiB, mean 2.0 MiB, sum over 2 ranks 4.0 MiB.") {
		t.Errorf("the report is\n%s", brief)
	}
	// Every export and page reads these.
	var stored float64
	must(t, result.ReadRows(tables, result.CellTable("visits"), func(c result.Cell) error {
		stored += c.Value
		return nil
	}))
	expect(t, "the visits of the calls alone", []float64{stored, summary.Totals["visits"]}, "[4 4]")
}

func TestMoreSizesThanTheScanHolds(t *testing.T) {
	const sites = 5000
	p := profileOf(t, job.Request{Trace: recording(t, sites), Shards: 1})
	expect(t, "sites", len(p.MPI), "5000")
	for _, s := range p.MPI {
		if size := int64(8 * (s.Line - 412)); len(s.Sizes) != 1 || s.Sizes[0].Count != 2 || s.Sizes[0].Bytes != 2*size {
			t.Fatalf("line %d has %v", s.Line, s.Sizes)
		}
	}
}

func TestCyclesAgreeWithOTF2Print(t *testing.T) {
	anchor := filepath.Join(testenv.Shared(t, "traces", "public", "otf2", "pipit-ping-pong-papi"), "traces.otf2")
	printed, err := exec.Command(testenv.Program(t, "otf2-print"), anchor).Output()
	must(t, err)
	want, last := map[string]int64{}, map[string]int64{}
	// A call of MPI has no callees, so it has what the counter rose by before its Leave.
	for _, m := range regexp.MustCompile(`(?m)^METRIC +(\d+) .*"PAPI_TOT_CYC" <0>; UINT64; (\d+)\).*$|^LEAVE +(\d+) .*"(MPI_\w+)"`).FindAllStringSubmatch(string(printed), -1) {
		if total, err := strconv.ParseInt(m[2], 10, 64); err == nil {
			last[m[1]], last[m[1]+" rise"] = total, total-last[m[1]]
		} else {
			want[m[4]] += last[m[3]+" rise"]
		}
	}
	p := profileOf(t, job.Request{Trace: anchor})
	for _, name := range []string{"MPI_Init", "MPI_Send", "MPI_Recv", "MPI_Finalize"} {
		if got := function(t, p, name).Cycles; got != want[name] || got == 0 {
			t.Errorf("%s has %d cycles, want %d", name, got, want[name])
		}
	}
}

// CoMD sums one int at a time in addIntParallel, which Score-P records as 4 bytes for each of the 8 ranks.
func TestScorePCollectivesHaveTheProgramsSizes(t *testing.T) {
	p := profileOf(t, job.Request{Trace: testenv.Shared(t, "traces", "recorded", "comd-8")})
	s := p.MPI[slices.IndexFunc(p.MPI, func(s profile.Site) bool { return s.Caller == "addIntParallel" })]
	expect(t, "sizes", s.Sizes, "[{collective 4 7 72 288 4 4}]")
}

// replaced is a job's tables with one of them changed.
type replaced struct {
	result.PageReader
	table string
	page  []byte
}

func (r *replaced) PutPage(_ string, _, page []byte) error {
	r.page = slices.Clone(page)
	return nil
}

func (r *replaced) Pages(table string, visit func(key, page []byte) error) error {
	if table == r.table {
		return visit(nil, r.page)
	}
	return r.PageReader.Pages(table, visit)
}

func with[T any](t *testing.T, tables result.PageReader, table string, row T) result.PageReader {
	r := &replaced{PageReader: tables, table: table}
	out := result.NewRowWriter[T](r, table)
	out.Add(row)
	must(t, out.Close())
	return r
}

func TestDamagedJobsAreRefused(t *testing.T) {
	summary, tables := analyse(t, job.Request{Trace: recording(t, 1)})
	for i, damaged := range []result.PageReader{
		with(t, tables, "cells/time", result.Cell{Path: 99}), with(t, tables, "cells/time", result.Cell{Rank: 2}),
		with(t, tables, "cells/time", result.Cell{Value: math.NaN()}), with(t, tables, "totals/visits", result.Total{Path: -1}),
		with(t, tables, result.SizeTable, result.Sizes{Count: 1, Transfer: 99}), with(t, tables, result.SizeTable, result.Sizes{Count: 1, Path: 99}),
	} {
		if _, err := profile.New(summary, damaged); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("case %d gives %v", i, err)
		}
	}
}

func TestInstancesOfATemplateHaveRowsOfTheirOwnName(t *testing.T) {
	table := profileOf(t, job.Request{Trace: testenv.Shared(t, "traces", "pytorch", "sim-slow-gpu")}).Tables()[0]
	seen := map[[2]string]bool{}
	for i := range table.Rows {
		name, where := table.Name(i)
		if seen[[2]string{name, where}] {
			t.Errorf("two rows are called %s", name)
		}
		seen[[2]string{name, where}] = true
	}
}
