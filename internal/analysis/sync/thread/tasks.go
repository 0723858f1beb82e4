package thread

import (
	"longpole/internal/analysis"
	"longpole/internal/trace"
)

func runsTasks(c trace.Construct) bool { return c.IsBarrier() || c == trace.TaskWait }

// trackTasks follows a change of the call path. A lane in a barrier or a wait for tasks stands still until
// another makes a task or ends one. The unit of teams has the stretch that ends the barrier.
func (u *unit) trackTasks(e *trace.Event) {
	from, to := u.Paths.Region(u.outer), u.Paths.Region(u.Path)
	stood, now := u.moved, analysis.Call{Enter: e.Time, Row: u.Row()}
	u.moved, stood.Length = now, e.Time-stood.Enter
	entered := e.Kind == trace.Enter
	if entered && runsTasks(from.Construct) && to.Paradigm == trace.Ordinary || !entered && from.Construct == trace.TaskWait {
		u.add(await, tasks, 0, e.Time, stood, u.outer)
	}
	if entered && to.Construct == trace.TaskCreate || !entered && runsTasks(to.Construct) && from.Paradigm == trace.Ordinary {
		u.add(give, tasks, 0, e.Time, now, u.Path)
	}
}
