package live_test

import (
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	"longpole/internal/format"
	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/record/live"
	"longpole/internal/result"
	"longpole/internal/trace"
	"longpole/internal/view/timeline"
)

func TestAStrayLeaveGivesTheSameCallPathsEverywhere(t *testing.T) {
	names := []string{"main", "outer", "inner", "never_entered", "MPI_Comm_rank", "last", "MPI_Initialized"}
	// Live results begin after the first call.
	events := []trace.Event{{Kind: trace.Enter, Region: 6}, {Kind: trace.Leave, Region: 6}}
	// One event a second. A Leave closes what is open inside its region, and nothing if that is not open.
	for second, word := range strings.Fields("+main +outer +inner -never_entered -outer -outer +outer +MPI_Comm_rank -outer +last -last -main") {
		e := trace.Event{Time: trace.Ticks(second) * 1000, Kind: map[byte]trace.Kind{'+': trace.Enter, '-': trace.Leave}[word[0]]}
		for names[e.Region] != word[1:] {
			e.Region++
		}
		events = append(events, e)
	}
	want := map[string]float64{"main": 5, "main/outer": 2, "main/outer/inner": 2, "main/outer/MPI_Comm_rank": 1, "main/last": 1}
	const file = "in_main = time.inside(\"main\")\nin_outer = time.inside(\"outer\")\nin_inner = time.inside(\"inner\")\nin_mpi = mpi_time"
	wantInside := map[string]float64{"in_main": 11, "in_outer": 5, "in_inner": 2, "in_mpi": 1}

	dir, err := otf2write.Whole{
		Definitions: &trace.Definitions{TicksPerSecond: 1000, Processes: []trace.Process{{Threads: 1}}, Nodes: []string{"node"}},
		Region:      func(id trace.RegionID) trace.Region { return regionCalled(names[id]) },
		Events:      [][][]trace.Event{{events}},
	}.Write(t.TempDir())
	check(t, err)
	compare := func(who string, got, want map[string]float64) {
		if !maps.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 0.002 }) {
			t.Errorf("%s has %v, want %v", who, got, want)
		}
	}
	compareResults := func(who string, onPath []result.Hotspot, user result.UserMetrics) {
		paths, inside := map[string]float64{}, map[string]float64{}
		for _, h := range onPath {
			if h.Seconds > 0.002 {
				paths[strings.Join(h.CallPath, "/")] = h.Seconds
			}
		}
		for _, m := range user.Metrics {
			inside[m.Name] = *m.Value
		}
		compare(who, paths, want)
		compare(who+"'s metrics file", inside, wantInside)
	}

	summary := analyse(t, job.Request{Trace: dir, Metrics: file})
	compareResults("the analysis", summary.CriticalPath, summary.UserMetrics)

	updates := replayOf(t, dir).Watch(t, live.Options{Window: time.Minute, Metrics: func() (string, error) { return file, nil }})
	last := updates[len(updates)-1]
	compareResults("the live analysis", last.CriticalPath, last.UserMetrics)

	tr, err := format.Open(dir)
	check(t, err)
	tracks := timeline.NewTracks(tr, t.TempDir())
	defer tracks.Close()
	detail, err := tracks.Read(t.Context(), timeline.Query{Window: timeline.Window{To: 12000, Ranks: []trace.Rank{0}}, Profile: true})
	check(t, err)
	paths := map[string]float64{}
	for path := 1; path < len(detail.Tree); path++ {
		if ticks := detail.Profile[path]; ticks > 0 {
			paths[strings.Join(detail.Tree.Names(path), "/")] = float64(ticks) / 1000
		}
	}
	compare("the timeline", paths, want)
}

func regionCalled(name string) trace.Region {
	if strings.HasPrefix(name, "MPI_") {
		return trace.Region{Name: name, Traits: trace.Communication}
	}
	return trace.Region{Name: name}
}
