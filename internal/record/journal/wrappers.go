package journal

import (
	"slices"

	"longpole/internal/trace"
)

// longestTick is the most CPU time that a sample stands for by default.
const longestTick trace.Ticks = 10e6

// sleepWrappers finds the functions that only sleep on behalf of others, as a program's own
// sleep_ms does. Like the C library's sleep, such a function says nothing of why the time
// passed. It calls nothing, hardly computes, and is all that some other function does.
func (n *names) sleepWrappers() (wrappers []string) {
	type use struct {
		blocked, computed trace.Ticks
		callees           []trace.RegionID
		// starts is set for what a thread or a team begins with, which often only calls the function with its work.
		starts bool
	}
	uses := make([]use, len(n.defs.Regions))
	for queue := []*callPath{n.root}; len(queue) > 0; queue = queue[1:] {
		for region, p := range queue[0].children {
			u := &uses[region]
			u.blocked, u.computed = u.blocked+p.blocked, u.computed+trace.Ticks(p.samples)*longestTick
			u.starts = u.starts || p.startsThread || n.defs.Regions[region].Paradigm == trace.OpenMP || n.defs.Regions[region].Name == taskName
			for callee := range p.children {
				if len(u.callees) < 2 && !slices.Contains(u.callees, callee) {
					u.callees = append(u.callees, callee)
				}
			}
			queue = append(queue, p)
		}
	}
	for _, caller := range uses {
		if len(caller.callees) != 1 || caller.starts || caller.blocked > 0 || slices.Contains(wrappers, n.defs.Regions[caller.callees[0]].Name) {
			continue
		}
		if callee := uses[caller.callees[0]]; len(callee.callees) == 0 && callee.blocked > 5*(callee.computed+caller.computed) {
			wrappers = append(wrappers, n.defs.Regions[caller.callees[0]].Name)
		}
	}
	slices.Sort(wrappers)
	return wrappers
}
