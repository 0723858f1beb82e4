package paraver_test

import (
	"testing"

	. "longpole/internal/format/split/splittest" //nolint:revive // The tests read better.
	"longpole/internal/job"
)

func TestPollsThatExtraeOnlyCounts(t *testing.T) {
	for name, c := range map[string]struct {
		waits, count, inside string
		want                 float64
	}{
		"a loop that spins":      {job.AllWaits, "3000", "700000", 890e-6},
		"work between its polls": {job.AllWaits, "10", "3000", 0},
		"classic waits":          {job.ClassicWaits, "3000", "700000", 0},
	} {
		text := file(1001000, "22 1000:50000001:4", "22 2000:50000001:0", "22 100000:50000304:0",
			"21 990000:50000001:1", "21 991000:50000001:0", "31 990000:991000:1:1:2:1:1000:1001000:8:0",
			"22 1000000:50000305:"+c.inside+":50000304:"+c.count+":50000001:39", "22 1001000:50000001:0")
		s := Analyse(t, job.Request{Trace: Save(t, "run.prv", text), Waits: c.waits})
		Near(t, name, s.Totals["late_sender"], c.want, 1e-9)
	}
}
