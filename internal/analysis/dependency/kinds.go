// Package dependency holds the table of the kinds of synchronisation. Each kind is a package
// under sync, which turns its events into dependencies and waits through an analysis.Recorder.
package dependency

import (
	"longpole/internal/analysis/scan"
	"longpole/internal/analysis/sync/collective"
	"longpole/internal/analysis/sync/file"
	"longpole/internal/analysis/sync/message"
	"longpole/internal/analysis/sync/queue"
	"longpole/internal/analysis/sync/start"
	"longpole/internal/analysis/sync/team"
	"longpole/internal/analysis/sync/thread"
	"longpole/internal/analysis/sync/window"
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/trace/polling"
)

// Kind is a row of the table.
type Kind struct {
	Name string
	// Classic is set for the kinds that a job with job.ClassicWaits keeps.
	Classic bool
	// Waits lists the metrics of its wait states.
	Waits []metric.ID
	scan.Kind
}

// Kinds is the table. A thread's start comes last, as it is inferred only for a lane that no other kind starts.
var Kinds = []Kind{
	{"message", true, []metric.ID{metric.LateSender, metric.LateReceiver, metric.WaitProbe}, message.Kind},
	{"collective", true, []metric.ID{
		metric.WaitBarrier, metric.WaitNxN, metric.WaitAllToAllV, metric.LateBroadcast, metric.EarlyReduce, metric.EarlyScan,
		metric.WaitNonblockingCollective, metric.WaitFinalize, metric.WaitNeighbour, metric.WaitHandle, metric.WaitTree,
	}, collective.Kind},
	{"file", false, []metric.ID{metric.WaitFile}, file.Kind},
	{"polling", false, nil, scan.Kind{Rewrite: polling.NewReader}},
	{"team", false, []metric.ID{metric.WaitImplicitBarrier, metric.WaitExplicitBarrier, metric.WaitCritical, metric.WaitLock}, team.Kind},
	{"thread", false, []metric.ID{metric.WaitMutex, metric.WaitThreadBarrier, metric.WaitTasks}, thread.Kind},
	{"window", false, []metric.ID{metric.WaitFence, metric.LatePost, metric.EarlyWait, metric.WaitWindowLock, metric.WaitProgress}, window.Kind},
	{"queue", true, nil, queue.Kind},
	{"thread start", true, nil, start.Kind},
}

// ForScan lists all kinds, or only the classic ones.
func ForScan(classic bool) (kinds []scan.Kind) {
	for _, kind := range Kinds {
		if kind.Classic || !classic {
			kinds = append(kinds, kind.Kind)
		}
	}
	return kinds
}

// ScanWrites is the topics that the scan writes with all kinds.
func ScanWrites() table.Topics {
	topics := scan.Writes
	for _, kind := range Kinds {
		topics = topics.With(kind.Writes...)
	}
	return topics
}
