package coordinator

import (
	"runtime"
	"time"

	"go.uber.org/zap"

	"longpole/internal/cluster/machine"
	"longpole/internal/job"
	"longpole/internal/result"
)

// stageShares is roughly how an analysis spends its time.
var stageShares = map[string]float64{
	"scan": 0.38, "combine": 0.03, "resolve": 0.12, "link": 0.13, "weigh": 0.05, "sweep": 0.03,
	"attribute": 0.03, "compile": 0.12, "replay": 0.07, "retrace": 0.02, "commit": 0.02,
}

// progress is the share of the job that is done.
type progress float64

// advance notes that a further share of a stage is done.
func (r *run) advance(stage string, share float64) {
	if r.Progress == nil {
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.progress = min(1, r.progress+progress(share*stageShares[stage]))
	r.Progress(job.Progress{Stage: stage, Fraction: float64(r.progress)})
}

// timed runs and accounts for a stage of the coordinator's own.
func (r *run) timed(stage string, work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	began, cpu := time.Now(), machine.ThreadCPU()
	r.advance(stage, 0)
	err := work()
	r.advance(stage, 1)
	r.account(result.StageCost{Stage: stage, Tasks: 1, Wall: time.Since(began).Seconds(), CPU: (machine.ThreadCPU() - cpu).Seconds()})
	return err
}

// account adds to the cost of a stage, which may run more than once.
func (r *run) account(cost result.StageCost) {
	r.Log.Debug("stage done", zap.String("stage", cost.Stage), zap.Int("tasks", cost.Tasks), zap.Float64("seconds", cost.Wall))
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for i := range r.summary.Stages {
		if sum := &r.summary.Stages[i]; sum.Stage == cost.Stage {
			sum.Wall, sum.CPU = sum.Wall+cost.Wall, sum.CPU+cost.CPU
			sum.NATSBytes, sum.ScratchBytes = sum.NATSBytes+cost.NATSBytes, sum.ScratchBytes+cost.ScratchBytes
			return
		}
	}
	r.summary.Stages = append(r.summary.Stages, cost)
}
