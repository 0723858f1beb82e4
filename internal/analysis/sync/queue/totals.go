package queue

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// endRun lets the run of a rank without a Finalize call last until the work that it has launched is done.
func (u *unit) endRun() {
	f, hostEnd := u.Info, u.Info.End
	for thread := range u.queues {
		q := &u.queues[thread]
		last := q.end - 1
		for last >= q.first && !u.inRun(last, hostEnd) {
			last--
		}
		if f.Finalizes || last < q.first {
			continue
		}
		w := *u.works.At(last)
		u.sites.Edit(w.End).Kept = 1
		if u.EndsAt(w.Thread, w.Stop); w.Stop > f.End {
			if u.Shard.Scope.Phase == "" {
				longer := u.Shard.Scope.Overlap(f.End, w.Stop)
				f.Active, f.Useful = f.Active+longer, f.Useful+longer
			}
			f.End, f.LastThread = w.Stop, w.Thread
		}
	}
}

func (u *unit) inRun(number int64, hostEnd trace.Ticks) bool {
	w := *u.works.At(number)
	if w.Launch < 0 {
		return w.Start <= hostEnd || u.Shard.Defs.StepRegion == ""
	}
	return u.launchedAt(number) <= hostEnd
}

// change is the start or the end of an activity.
type change struct {
	Time     trace.Ticks
	Starts   int64
	Thread   int64
	Activity activity
	Path     analysis.LocalPath
}

func (u *unit) addActivity(from, to trace.Ticks, w *work) {
	*u.changes.Add() = change{from, 1, w.Thread, w.Activity, w.Path}
	*u.changes.Add() = change{to, 0, w.Thread, w.Activity, w.Path}
}

// gpu follows one device, which counts once however many of its streams are busy.
type gpu struct {
	device int
	// now is how far it has been accounted for, and changed when one of its streams last did, if any has begun.
	now, changed trace.Ticks
	began        bool
	// busy has what is under way, by activity and in the order of starting.
	busy [activities][]change
}

var activityMetrics = [...]metric.ID{computing: metric.GPUCompute, communicating: metric.GPUExposedCommunication, copying: metric.GPUExposedCopy}

// account charges each GPU's time from its first work to its last, and finds what the rank's efficiency needs.
func (u *unit) account() {
	var gpus []gpu
	gpuOf := make([]int, len(u.queues))
	for thread := range u.queues {
		q := &u.queues[thread]
		if !q.isStream() || q.first == q.end {
			continue
		}
		if gpuOf[thread] = slices.IndexFunc(gpus, func(g gpu) bool { return g.device == q.Device }); gpuOf[thread] < 0 {
			gpuOf[thread], gpus = len(gpus), append(gpus, gpu{device: q.Device})
		}
		for number := q.first; number < q.end; number++ {
			w := u.works.At(number)
			u.addActivity(w.Start, w.Stop, w)
		}
	}
	use := &u.Info.GPUs
	use.Count = len(gpus)
	u.changes.Drain(func(c *change) {
		for i := range gpus {
			if c.Activity == hostCommunicating || gpuOf[c.Thread] == i {
				u.advance(&gpus[i], c)
			}
		}
	})
	if count := trace.Ticks(use.Count); count > 0 {
		// A host may launch a phase's kernels far sooner than they run.
		u.Info.Active = max(u.Info.Active, (use.Compute+use.Copy+use.Communication)/count)
		u.Info.Useful = u.Info.Active - use.Communication/count
	}
}

// advance accounts for a GPU's time up to a change. An idle time goes to the work that ends it.
func (u *unit) advance(g *gpu, c *change) {
	from, doing := g.now, slices.IndexFunc(g.busy[:], func(busy []change) bool { return len(busy) > 0 })
	if doing >= 0 {
		u.spend(g, activity(doing), from, c.Time)
	}
	if g.now = c.Time; c.Activity != hostCommunicating {
		if idle := doing < 0 || activity(doing) == hostCommunicating; idle && g.began {
			u.charge(c.Thread, c.Path, metric.GPUIdle, g.changed, c.Time)
		}
		g.began, g.changed = true, c.Time
	}
	if busy := &g.busy[c.Activity]; c.Starts != 0 {
		*busy = append(*busy, *c)
	} else if i := slices.IndexFunc(*busy, func(start change) bool { return start.Thread == c.Thread }); i >= 0 {
		*busy = slices.Delete(*busy, i, i+1)
	}
}

func (u *unit) spend(g *gpu, doing activity, from, to trace.Ticks) {
	first, f := &g.busy[doing][0], u.Info
	if doing != hostCommunicating {
		if u.charge(first.Thread, first.Path, activityMetrics[doing], from, to); !u.Paths.InPhase(first.Path) {
			return
		}
	} else if u.Shard.Scope.Phase != "" {
		return
	}
	switch inRun := u.Shard.Scope.Overlap(max(from, f.Start), min(to, f.End)); {
	case doing == computing:
		f.GPUs.Compute += inRun
	case doing == copying && len(g.busy[hostCommunicating]) == 0:
		f.GPUs.Copy += inRun
	default:
		f.GPUs.Communication += inRun
	}
}
