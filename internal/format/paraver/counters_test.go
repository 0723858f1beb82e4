package paraver_test

import (
	"strings"
	"testing"

	. "longpole/internal/format/split/splittest" //nolint:revive // The tests read better.
	"longpole/internal/job"
)

func TestCountersChangeNothingElse(t *testing.T) {
	records := []string{"11 0:10:1", "21 10:50000001:1:70000001:3", "11 10:20:4", "21 20:50000001:0", "11 20:30:1", "12 0:30:1"}
	plain := file(30, records...)
	counted := file(30, append(records, "21 0:42000059:0:42000050:0", "21 4:42000059:40", "21 10:42000059:50:42000050:7", "21 10:42000059:10",
		"21 20:42000059:1000:42000050:1", "21 30:42000059:5:42000050:2")...)
	if got, want := Listing(t, read(t, counted)), Listing(t, read(t, plain)); got != want {
		t.Errorf("with counters the events are\n%s\nwant\n%s", got, want)
	}
	s := Analyse(t, job.Request{Trace: Save(t, "run.prv", counted)})
	if c := s.UsefulCounts; c == nil || c.Cycles.Count != 105 || c.Instructions.Count != 9 || c.Cycles.Coverage != 0.4 || s.Totals["cycles"] != 1105 {
		t.Errorf("the useful counts are %+v, of %v cycles", c, s.Totals["cycles"])
	}
	for _, region := range read(t, plain).Definitions().Regions {
		if region.Sampled != strings.HasPrefix(region.Name, "main") {
			t.Errorf("%s is sampled: %v", region.Name, region.Sampled)
		}
	}
}
