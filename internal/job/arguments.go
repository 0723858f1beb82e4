package job

import (
	"strconv"
	"strings"
)

// FormatRanks is the reverse of ParseRanks.
func FormatRanks(ranges []RankRange) string {
	parts := make([]string, len(ranges))
	for i, r := range ranges {
		if parts[i] = strconv.Itoa(r.First); r.Last > r.First {
			parts[i] += "-" + strconv.Itoa(r.Last)
		}
	}
	return strings.Join(parts, ",")
}

// Arguments spells the changes as `longpole whatif` takes them.
func (w *WhatIf) Arguments() []string {
	arguments := []string{}
	add := func(flag string, values ...string) {
		for _, value := range values {
			arguments = append(arguments, flag, value)
		}
	}
	number := func(flag string, value float64, unit string) {
		if value != 0 {
			add(flag, strconv.FormatFloat(value, 'f', -1, 64)+unit)
		}
	}
	set := func(flag string, on bool) {
		if on {
			arguments = append(arguments, flag)
		}
	}
	for _, s := range w.Speedups {
		add("--speedup", strings.TrimSuffix(s.Region+"="+strconv.FormatFloat(s.Factor, 'f', -1, 64)+"@"+FormatRanks(s.Ranks), "@"))
	}
	add("--balance", w.Balance...)
	add("--remove", w.Remove...)
	add("--instant", w.Instant...)
	add("--eager", w.Eager...)
	add("--any-order", w.AnyOrder...)
	add("--no-sync", w.NoSync...)
	set("--ideal-network", w.IdealNetwork)
	number("--latency", w.Latency, "s")
	number("--bandwidth", w.Bandwidth, "B/s")
	number("--with-workers", float64(w.Workers), "")
	set("--first-free", w.FirstFree)
	set("--even-tasks", w.EvenTasks)
	number("--faster-master", float64(w.FasterMaster), "")
	return arguments
}

// ChangesCalls reports whether any communication call is to behave otherwise.
func (w *WhatIf) ChangesCalls() bool {
	return len(w.Remove)+len(w.Instant)+len(w.Eager)+len(w.AnyOrder)+len(w.NoSync) > 0
}

// Reschedules reports whether the tasks of a master/worker run are to be handed out anew.
func (w *WhatIf) Reschedules() bool {
	return w.Workers > 0 || w.FirstFree || w.EvenTasks || w.FasterMaster > 0
}
