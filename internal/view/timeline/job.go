// Package timeline answers questions about a stretch of a run: from a stored job where
// that is enough, and from the trace where single calls and messages are wanted.
package timeline

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"

	"longpole/internal/analysis"
	"longpole/internal/result"
	"longpole/internal/trace"
	"longpole/internal/view/lanes"
)

// Job is a stored analysis, opened for looking at. It is safe for concurrent use.
type Job struct {
	Summary *result.Summary
	Tree    result.CallTree
	Layout  *result.Layout
	Queues  lanes.Queues

	pages                   result.PageReader
	threads                 []int32
	waitZones, segmentZones []result.Zone
	children                map[child]int
	shifts                  []trace.Shift
	cache                   pageCache
	picture                 picture
}

type child struct {
	parent int
	region trace.RegionKey
}

// Open loads what every question needs. It keeps pages, and reads the rest from there when asked.
func Open(summary *result.Summary, pages result.PageReader) (*Job, error) {
	j := &Job{Summary: summary, pages: pages, children: map[child]int{}}
	var err error
	if j.Layout, err = result.ReadLayout(pages); err != nil {
		return nil, err
	}
	if j.Tree, err = result.ReadCallTree(pages); err != nil {
		return nil, err
	}
	if j.shifts, err = result.ReadShifts(pages); err != nil {
		return nil, err
	}
	if j.Queues, err = lanes.Read(pages, summary.Ranks); err != nil {
		return nil, err
	}
	// A GPU may work on after its host's last record.
	j.Layout.Last = max(j.Layout.Last, j.Layout.Ended)
	if j.shifts != nil && len(j.shifts) != summary.Ranks {
		return nil, j.damaged("correction of the clocks")
	}
	if len(j.Tree) == 0 || len(j.Layout.ShardOf) != summary.Ranks || summary.Ranks == 0 || summary.TicksPerSecond <= 0 {
		return nil, j.damaged("summary")
	}
	for path := 1; path < len(j.Tree); path++ {
		if parent := j.Tree[path].Parent; parent < 0 || parent >= path {
			return nil, j.damaged("call tree")
		}
		node := &j.Tree[path]
		j.children[child{node.Parent, node.Key()}] = path
		// A summary has only a name and a source, and has been through JSON, which replaces each byte that is not UTF-8.
		for _, alias := range []trace.RegionKey{{Name: string([]rune(node.Name))}, {Name: node.Name, File: node.Source()}} {
			if key := (child{node.Parent, alias}); j.children[key] == 0 && (node.CallSite || alias.File == "") {
				j.children[key] = path
			}
		}
	}
	if err := cmp.Or(j.readThreads(), j.checkStuck()); err != nil {
		return nil, err
	}
	if j.waitZones, err = readAll[result.Zone](pages, result.WaitZoneTable); err != nil {
		return nil, err
	}
	j.segmentZones, err = readAll[result.Zone](pages, result.SegmentZoneTable)
	return j, err
}

func (j *Job) readThreads() error {
	j.threads = slices.Repeat([]int32{1}, j.Summary.Ranks)
	return result.ReadRows(j.pages, result.ProcessTable, func(p result.Process) error {
		if !j.hasRank(p.Rank) || p.Threads > analysis.MaxThreads {
			return j.damaged("table of processes")
		}
		j.threads[p.Rank] = max(1, int32(p.Threads))
		return nil
	})
}

// Threads counts each rank's lanes, with its first thread and its queues. The caller must not change it.
func (j *Job) Threads() []int32 { return j.threads }

// End is where the timeline ends: at the last record, or a little later if ranks are stuck.
func (j *Job) End() trace.Ticks {
	if len(j.Layout.Stuck) > 0 {
		return max(j.Layout.Last+1, j.Layout.Start(j.Layout.Bins))
	}
	return max(j.Layout.Last, j.Layout.From+1)
}

// Extent is the time that the job is about: its window, or else the run without its start-up and shut-down.
func (j *Job) Extent() (from, to trace.Ticks) {
	from, to = j.Layout.Began, j.Layout.Ended
	if w := j.Summary.Window(); w != nil {
		if from = max(from, j.Ticks(w.From)); w.To > 0 {
			to = min(to, j.Ticks(w.To))
		}
	}
	if from >= to {
		return j.Layout.From, max(j.Layout.Last, j.Layout.From+1)
	}
	return from, to
}

// Path finds a call path by its names, and among call sites by its source.
func (j *Job) Path(place result.Place) (path int, found bool) {
	for _, name := range place.CallPath {
		path = cmp.Or(j.children[child{path, trace.RegionKey{Name: name, File: place.Source}}], j.children[child{path, trace.RegionKey{Name: name}}])
		if found = path > 0; !found {
			break
		}
	}
	return path, found
}

func (j *Job) damaged(part string) error {
	return fmt.Errorf("job %s is damaged: its %s does not fit the rest", j.Summary.Job, part)
}

func readAll[T any](pages result.PageReader, name string) (rows []T, err error) {
	err = result.ReadRows(pages, name, func(row T) error {
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

// Seconds converts a time for display.
func (j *Job) Seconds(t trace.Ticks) float64 { return float64(t) / float64(j.Summary.TicksPerSecond) }

// Ticks finds the tick nearest to a time in seconds.
func (j *Job) Ticks(seconds float64) trace.Ticks {
	return trace.Ticks(min(max(math.Round(seconds*float64(j.Summary.TicksPerSecond)), -float64(trace.MaxTicks)), float64(trace.MaxTicks)))
}

// Window is some ranks during some time.
type Window struct {
	From, To trace.Ticks
	// Ranks ascends.
	Ranks []trace.Rank
}

// overlaps admits a span of no length if it lies in the window.
func (w *Window) overlaps(from, to trace.Ticks) bool {
	return from < w.To && (to > w.From || from >= w.From)
}

// These stand for several threads of a rank. The row of a rank that is not open shows the waits of MainAndQueues.
const (
	anyThread     = -1
	MainAndQueues = -2
)

// isAmong reports whether a rank's thread is the wanted one, or one of those that it stands for.
func (j *Job) isAmong(rank trace.Rank, thread, wanted int64) bool {
	return thread == wanted || wanted == anyThread || wanted == MainAndQueues && (thread == 0 || j.Queues.At(rank, thread) != nil)
}

// side is the threads that act as one towards other ranks.
func (j *Job) side(rank trace.Rank, thread int64) int64 {
	if j.isAmong(rank, thread, MainAndQueues) {
		return MainAndQueues
	}
	return thread
}

// zonesOf lists the pages of waits that may have some of a thread in the window.
func (j *Job) zonesOf(w Window, thread int64) []result.Zone {
	if thread == MainAndQueues && j.Queues == nil {
		thread = 0
	}
	var zones []result.Zone
	for _, z := range j.waitZones {
		if !w.overlaps(z.From, z.To) {
			continue
		}
		at, _ := slices.BinarySearch(w.Ranks, z.FirstRank)
		for ; at < len(w.Ranks) && w.Ranks[at] <= z.LastRank; at++ {
			rank := w.Ranks[at]
			beside := rank == z.FirstRank && thread < z.FirstThread || rank == z.LastRank && thread > z.LastThread
			if int64(j.Layout.ShardOf[rank]) == z.Shard && (thread < 0 || !beside) {
				zones = append(zones, z)
				break
			}
		}
	}
	return zones
}

// eachWait visits the waits of some threads that overlap a window. row is the waiter's index in its ranks.
func (j *Job) eachWait(w Window, thread int64, visit func(row int, wait *result.Wait)) error {
	return j.eachWaitPage(j.zonesOf(w, thread), func(waits []result.Wait) {
		rank, row, wanted := trace.NoRank, 0, false
		for i := range waits {
			wait := &waits[i]
			if wait.Rank != rank {
				rank = wait.Rank
				row, wanted = slices.BinarySearch(w.Ranks, rank)
			}
			if wanted && j.isAmong(rank, wait.Thread, thread) && w.overlaps(wait.Start, wait.Stop()) {
				visit(row, wait)
			}
		}
	})
}

func (j *Job) eachWaitPage(zones []result.Zone, visit func([]result.Wait)) error {
	return eachPage(j, zones, result.WaitTable, func(waits []result.Wait) error {
		for i := range waits {
			if w := &waits[i]; !j.hasRank(w.Cause) || !w.Metric.IsWait() || min(w.Thread, w.CauseThread) < 0 || uint64(w.Path) >= uint64(len(j.Tree)) {
				return j.damaged("table of waits")
			}
		}
		visit(waits)
		return nil
	})
}

func (j *Job) hasRank(rank trace.Rank) bool { return uint64(rank) < uint64(len(j.Layout.ShardOf)) }

// eachSegment visits the critical path between two times, on any rank and in no order.
func (j *Job) eachSegment(from, to trace.Ticks, visit func(result.Segment)) error {
	w := Window{From: from, To: to}
	zones := slices.DeleteFunc(slices.Clone(j.segmentZones), func(z result.Zone) bool { return !w.overlaps(z.From, z.To) })
	return eachPage(j, zones, result.SegmentTable, func(segments []result.Segment) error {
		for _, s := range segments {
			if w.overlaps(s.From, s.To) {
				visit(s)
			}
		}
		return nil
	})
}

func inTime(a, b result.Segment) int {
	return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To), cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Thread, b.Thread))
}

// seekFrom is the gap, in pages, from which seeking again costs less than reading on.
const seekFrom = 8

// eachPage decodes the pages of some zones, which are in their stored order.
func eachPage[T any](j *Job, zones []result.Zone, name func(shard int) string, visit func([]T) error) error {
	var rows []T
	deliver := func(page []byte) (err error) {
		if rows, err = result.DecodePage(rows, page); err != nil {
			return fmt.Errorf("reading table %s: %w", name(int(zones[0].Shard)), err)
		}
		zones = zones[1:]
		return visit(rows)
	}
	for len(zones) > 0 {
		shard, left := zones[0].Shard, len(zones)
		id := func() pageID { return pageID{name(int(shard)), zones[0].Page} }
		if page := j.cache.get(id()); page != nil {
			if err := deliver(page); err != nil {
				return err
			}
			continue
		}
		err := result.PagesFrom(j.pages, name(int(shard)), zones[0].Key(), func(key, page []byte) error {
			if !bytes.Equal(key, zones[0].Key()) {
				return nil
			}
			read := id()
			j.cache.put(read, page)
			if err := deliver(page); err != nil {
				return err
			}
			if len(zones) == 0 || zones[0].Shard != shard || zones[0].Page > read.number+seekFrom {
				return result.ErrStop
			}
			return nil
		})
		if err != nil {
			return err
		}
		if len(zones) == left {
			return j.damaged("table " + name(int(shard)))
		}
	}
	return nil
}

// pageCache keeps encoded pages. When full it drops arbitrary ones, which unlike dropping
// the oldest still leaves hits for a scan that is repeated and does not quite fit.
type pageCache struct {
	mutex sync.Mutex
	pages map[pageID][]byte
	bytes int
}

type pageID struct {
	table  string
	number int64
}

const cachedBytes = 48 << 20

func (c *pageCache) get(id pageID) []byte {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.pages[id]
}

func (c *pageCache) put(id pageID, page []byte) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.pages == nil {
		c.pages = map[pageID][]byte{}
	}
	c.bytes += len(page) - len(c.pages[id])
	c.pages[id] = bytes.Clone(page)
	for old, page := range c.pages {
		if c.bytes <= cachedBytes {
			break
		}
		c.bytes -= len(page)
		delete(c.pages, old)
	}
}
