package export

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pprof "github.com/google/pprof/profile"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/trace"
)

// twoSites analyses a run whose main calls MPI_Waitall for 1 s at line 413, and for 2 s at line 476.
func twoSites(t *testing.T) Job {
	const second = 1e9
	dir := filepath.Join(t.TempDir(), "run")
	archive, err := otf2write.Create(dir, otf2write.Options{Processes: []trace.Process{{Threads: 1}}, Nodes: []string{"node"}})
	check(t, err)
	main, stream := archive.AddRegion(otf2write.Function("main", "halo.c", 400)), archive.Stream(0, 0)
	stream.Write(&trace.Event{Kind: trace.Enter, Region: main})
	for i, line := range []int{413, 476} {
		site := archive.AddRegion(otf2write.Call("MPI_Waitall").Describe(&trace.Region{File: "halo.c", Line: line, Code: trace.Code{CallSite: true}}))
		stream.Write(&trace.Event{Kind: trace.Enter, Region: site, Time: trace.Ticks(1+2*i) * second})
		stream.Write(&trace.Event{Kind: trace.Leave, Region: site, Time: trace.Ticks(2+3*i) * second})
	}
	stream.Write(&trace.Event{Kind: trace.Leave, Region: main, Time: 6 * second})
	check(t, archive.Close())
	return analysed(t, job.Request{Trace: dir})
}

func TestCallSitesStayApart(t *testing.T) {
	j := twoSites(t)
	for format, wanted := range map[string][]string{
		"csv?metric=time": {`"halo.c:413",0,1,`, `"halo.c:476",0,2,`},
		"cube":            {`line="413" mod="halo.c" calleeId="1"`, `line="476" mod="halo.c" calleeId="1"`},
		"perfetto":        {`"dur":1000000.000,"name":"MPI_Waitall","args":{"source":"halo.c:413"}`, `"dur":2000000.000,"name":"MPI_Waitall","args":{"source":"halo.c:476"}`},
	} {
		got := string(written(t, j, format))
		for _, want := range wanted {
			if !strings.Contains(got, want) {
				t.Errorf("%s lacks %s", format, want)
			}
		}
	}
	var document struct {
		Sites []string `json:"call_sites"`
	}
	if check(t, json.Unmarshal(written(t, j, "json"), &document)); !slices.Equal(document.Sites, []string{"", "halo.c:413", "halo.c:476"}) {
		t.Errorf("JSON has the sites %q", document.Sites)
	}
	p, err := pprof.ParseData(written(t, j, "pprof?metric=time"))
	check(t, err)
	byLine := map[int64]int64{}
	for _, s := range p.Sample {
		byLine[s.Location[0].Line[0].Line] += s.Value[0]
	}
	if byLine[413] != 1e9 || byLine[476] != 2e9 {
		t.Errorf("pprof has these times by line: %v", byLine)
	}
}
