// Package farm finds the tasks of a master/worker run, and schedules them anew.
//
// A task begins when a worker receives from a master, and lasts until it next does. Measure
// writes what each task cost its worker and what each send cost its master, both under the
// key of that send. Schedule joins the two and hands the tasks out again in the same order.
package farm

import (
	"cmp"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/network"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Role is a rank's part in a farm.
type Role uint8

// The roles.
const (
	Bystander Role = iota
	IsMaster
	IsWorker
)

// Setup tells Measure what to look for.
type Setup struct {
	// Roles is indexed by rank.
	Roles    []Role
	Network  *network.Model
	Speedups []Speedup
}

// Speedup scales the work in some call paths.
type Speedup struct {
	Paths []int
	// Masters is empty for all ranks.
	Masters []trace.Rank
	Keep    float64
}

// Farm sums up the masters and workers of a shard, or once merged, of the run.
type Farm struct {
	// Masters and Workers ascend by rank.
	Masters []Master
	Workers []Worker
	// MasterWork and TaskWork hold the work between the first and the last message, by call path.
	MasterWork, TaskWork map[int]trace.Ticks
	// Handed is the work in the tasks of each master.
	Handed map[trace.Rank]Load
}

// Load is a number of tasks and their work.
type Load struct {
	Tasks int64
	Work  trace.Ticks
}

// Master is what a master did from its first message to its last.
type Master struct {
	Rank       trace.Rank
	Begin, End trace.Ticks
	// Busy is its work and its communication, without waiting or polling.
	Busy trace.Ticks
	// Saved is what speed-ups take off its work before Begin and after End.
	Saved trace.Ticks
	// Sends counts its messages to workers, and Replies those to the worker that it had heard from last.
	Sends, Replies int64
	// Rounds counts the times that it had heard back from all of several workers before it sent again, or ended.
	// Collecting is its time between the first answer of each and the last.
	Rounds     int64
	Collecting trace.Ticks
	// Meanwhile is its work between a send and the next receive, and Collectives counts those after its first message.
	Meanwhile   trace.Ticks
	Collectives int64
}

// Worker sums up a worker's tasks.
type Worker struct {
	Rank trace.Rank
	// Master gave it its first task, and Shared says that another gave it one too.
	Master trace.Rank
	Shared bool
	Load
	Shortest, Longest trace.Ticks
	// End is when its last task ended.
	End trace.Ticks
	// Collectives counts those between its first and its last message.
	Collectives int64
}

// Merge adds up the shards' farms. The result does not depend on their order.
func Merge(shards []Farm) *Farm {
	f := newFarm()
	for _, s := range shards {
		f.Masters, f.Workers = append(f.Masters, s.Masters...), append(f.Workers, s.Workers...)
		for path, work := range s.MasterWork {
			f.MasterWork[path] += work
		}
		for path, work := range s.TaskWork {
			f.TaskWork[path] += work
		}
		for master, load := range s.Handed {
			f.hand(master, load)
		}
	}
	slices.SortFunc(f.Masters, func(a, b Master) int { return cmp.Compare(a.Rank, b.Rank) })
	slices.SortFunc(f.Workers, func(a, b Worker) int { return cmp.Compare(a.Rank, b.Rank) })
	return f
}

func newFarm() *Farm {
	return &Farm{MasterWork: map[int]trace.Ticks{}, TaskWork: map[int]trace.Ticks{}, Handed: map[trace.Rank]Load{}}
}

func (f *Farm) hand(master trace.Rank, more Load) {
	load := f.Handed[master]
	f.Handed[master] = Load{load.Tasks + more.Tasks, load.Work + more.Work}
}

// Total sums up all workers as if they were one.
func (f *Farm) Total() Worker {
	var all Worker
	for _, w := range f.Workers {
		if w.Tasks > 0 && (all.Tasks == 0 || w.Shortest < all.Shortest) {
			all.Shortest = w.Shortest
		}
		all.Tasks, all.Work, all.Collectives = all.Tasks+w.Tasks, all.Work+w.Work, all.Collectives+w.Collectives
		all.Longest, all.End, all.Shared = max(all.Longest, w.Longest), max(all.End, w.End), all.Shared || w.Shared
	}
	return all
}

// Span runs from the first message of a master that hands out tasks to the end of the last message or task.
func (f *Farm) Span() (begin, end trace.Ticks) {
	begin, end = trace.MaxTicks, f.Total().End
	for _, m := range f.Masters {
		if f.Handed[m.Rank].Tasks > 0 {
			begin, end = min(begin, m.Begin), max(end, m.End)
		}
	}
	return min(begin, end), end
}

// Busiest is the master with the most to do, among those that hand out tasks.
func (f *Farm) Busiest() Master {
	busiest := Master{Busy: -1}
	for _, m := range f.Masters {
		if f.Handed[m.Rank].Tasks > 0 && m.Busy > busiest.Busy {
			busiest = m
		}
	}
	return busiest
}

// EvenCounts reports whether the workers ran as many tasks each, give or take one.
func (f *Farm) EvenCounts() bool {
	byTasks := func(a, b Worker) int { return cmp.Compare(a.Tasks, b.Tasks) }
	return slices.MaxFunc(f.Workers, byTasks).Tasks-slices.MinFunc(f.Workers, byTasks).Tasks <= 1
}

// InRounds reports whether a master hands each of its workers one task, and collects all before the next.
func (f *Farm) InRounds(m Master) bool {
	most := f.mostTasks(m)
	// Greetings at the start and farewells at the end may each look like a round.
	return most > 1 && m.Rounds >= most && m.Rounds <= most+2
}

func (f *Farm) mostTasks(m Master) (most int64) {
	for _, w := range f.Workers {
		if w.Master == m.Rank {
			most = max(most, w.Tasks)
		}
	}
	return most
}

// Rounds is their number if the busiest master works in rounds, and else 0.
func (f *Farm) Rounds() int64 {
	m := f.Busiest()
	if m.Busy < 0 || !f.InRounds(m) {
		return 0
	}
	return f.mostTasks(m)
}

// Genuine tells a farm from an SPMD code whose messages all pass one rank. That meets in
// collectives as often as it gets messages, or its centre takes an equal part in each step.
func (f *Farm) Genuine() bool {
	all := f.Total()
	if all.Tasks < 2 {
		return false
	}
	meets := 2*all.Collectives >= all.Tasks
	// In rounds, a master may do much before and after the tasks, and hold a collective for each. It does not work beside them.
	if m := f.Busiest(); f.InRounds(m) && 3*m.Meanwhile*trace.Ticks(len(f.Workers)) <= all.Work {
		return !meets || m.Collectives*int64(len(f.Workers)) >= all.Collectives
	} else if meets {
		return false
	}
	var shared trace.Ticks
	for path, work := range f.TaskWork {
		shared += min(work/trace.Ticks(len(f.Workers)), f.MasterWork[path]/trace.Ticks(len(f.Masters)))
	}
	var sends, replies int64
	for _, m := range f.Masters {
		sends, replies = sends+m.Sends, replies+m.Replies
	}
	takesPart := 3*shared*trace.Ticks(len(f.Workers)) > all.Work
	answers := 2*replies > sends && len(f.Workers) > 2*len(f.Masters)
	return !takesPart || answers || !f.EvenCounts() && all.Tasks > 2*int64(len(f.Workers))
}

const (
	dispatches table.Topic[dispatch] = "dispatches" // central, by master
	tasks      table.Topic[task]     = "tasks"      // central
)

// The topics that Measure reads, and those that it writes for Schedule.
var (
	Reads  = analysis.DependencyReads.With(analysis.Timelines, analysis.LocalPaths, analysis.LaneInfos)
	Writes = table.Topics{dispatches, tasks}
)

// dispatch is what a master did since its previous send to a worker.
type dispatch struct {
	Send analysis.RecordKey
	// Before is the time until it listened for a request, and Service the time from then on.
	Before, Service trace.Ticks
	// Meets is 1 if it took part in a collective.
	Meets int64
	// Collecting is the part of Service before the last answer of a round, and Ends is 1 if it had that.
	Collecting trace.Ticks
	Ends       int64
}

// task is what a worker did with a message.
type task struct {
	Send analysis.RecordKey
	// Work lasts until the worker's last message to a master, and After from then on. Work is -1 if the message dismissed it.
	Work, After trace.Ticks
	// Out is the message's time under way, and Back that of the answer.
	Out, Back trace.Ticks
}

const dismissal trace.Ticks = -1
