package export

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	pprof "github.com/google/pprof/profile"

	"longpole/internal/job"
)

func TestPprofHoldsEveryCell(t *testing.T) {
	forEachTrace(t, func(t *testing.T, j Job) {
		p, err := pprof.ParseData(written(t, j, "pprof"))
		check(t, err)
		got := cellValues{}
		for _, s := range p.Sample {
			var names []string
			for _, location := range slices.Backward(s.Location) {
				names = append(names, location.Line[0].Function.Name)
			}
			id := cellID{path: strings.Join(names, " > "), rank: s.NumLabel["rank"][0]}
			if thread := s.NumLabel["thread"]; thread != nil {
				id.thread = thread[0]
			}
			for i, kind := range p.SampleType {
				if id.metric = kind.Type; kind.Unit == "nanoseconds" {
					got[id] += float64(s.Value[i]) / 1e9
				} else {
					got[id] += float64(s.Value[i])
				}
			}
		}
		compareCells(t, got, wantedCells(t, j, true, pathID), 0.6e-9)
	})
}

func TestGoToolPprofFiltersByRank(t *testing.T) {
	j := analysed(t, job.Request{Trace: oddNames(t)})
	var want float64
	for id, value := range wantedCells(t, j, false, pathID) {
		if id.metric == "late_sender" && id.rank <= 1 {
			want += value
		}
	}
	out, _ := runTool(t, "go", "tool", "pprof", "-top", "-unit=ns", "-tagfocus=rank=0:1", saved(t, j, "pprof?metric=late_sender,time"))
	flat := regexp.MustCompile(`(?m)^ *(\d+)ns .* MPI_Recv$`).FindSubmatch(out)
	if flat == nil {
		t.Fatalf("no row for MPI_Recv in\n%s", out)
	}
	if got, err := strconv.ParseFloat(string(flat[1]), 64); err != nil || want == 0 || !near(got/1e9, want, 2e-9) {
		t.Errorf("MPI_Recv has %s ns, want %v s", flat[1], want)
	}
}
