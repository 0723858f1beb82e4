package export

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/text"
)

// maxCubeBytes bounds the values of one metric. The format has one for each thread at each call path that has any.
const maxCubeBytes = 4 << 30

// A cubex file is a tar archive. anchor.xml defines the metrics, the call tree and the system. For each metric
// that has values, N.index lists the call paths that have a row, and N.data holds the rows.
type cubeWriter struct {
	*profile
	archive *tar.Writer
	classes []activity
	// children lists the callees of each call path, and root is the first call path that is written.
	children [][]int64
	root     int64
	// exclusive and inclusive give each call path's place in the two orders that rows can have.
	exclusive, inclusive []int64

	nodes []string
	// processes is ordered by node and then by rank, which is the order of a row's values.
	processes []result.Process
	// threads is indexed by rank.
	threads   []threadSpan
	locations int64
	// metrics is the tree of metrics in the order of their ids.
	metrics []*cubeMetric
}

type threadSpan struct{ first, count int64 }

func writeCube(ctx context.Context, out *bufio.Writer, job Job, o Options) error {
	p, err := newProfile(job, o)
	if err != nil {
		return err
	}
	w := &cubeWriter{profile: p, archive: tar.NewWriter(out)}
	if w.classes, err = p.activities(); err != nil {
		return err
	}
	if err := w.loadSystem(); err != nil {
		return err
	}
	if size := w.locations * int64(len(p.tree)) * 8; size > maxCubeBytes {
		return refuse("Cube stores a value for each of this job's %s at each of its %s: %s a metric, and the limit is %s; parquet and pprof leave the zeros out",
			text.Plural(w.locations, "thread"), text.Plural(len(p.tree), "call path"), text.Bytes(size), text.Bytes(maxCubeBytes))
	}
	if err := w.orderCallPaths(); err != nil {
		return err
	}
	if err := w.writeAnchor(); err != nil {
		return err
	}
	for id, m := range w.metrics {
		if err := withWorkspace(ctx, func(ws *table.Workspace) error { return w.writeMetric(ws, id, m) }); err != nil {
			return err
		}
	}
	return w.archive.Close()
}

func (w *cubeWriter) loadSystem() (err error) {
	if w.nodes, err = result.ReadNodes(w.Tables); err != nil {
		return err
	}
	err = result.ReadRows(w.Tables, result.ProcessTable, func(p result.Process) error {
		if int(p.Rank) != len(w.processes) || !w.hasRank(int64(p.Rank)) || p.Threads < 1 || p.Threads > math.MaxInt32 {
			return damaged("it has the impossible process %+v", p)
		}
		w.processes = append(w.processes, p)
		return nil
	})
	if err != nil {
		return err
	}
	if len(w.processes) != w.Summary.Ranks {
		return damaged("it lists %d of its %d processes", len(w.processes), w.Summary.Ranks)
	}
	slices.SortStableFunc(w.processes, func(a, b result.Process) int { return cmp.Compare(a.Node, b.Node) })
	w.threads = make([]threadSpan, len(w.processes))
	for _, p := range w.processes {
		w.threads[p.Rank] = threadSpan{w.locations, p.Threads}
		w.locations += p.Threads
	}
	return nil
}

// orderCallPaths finds the root, of which readers want exactly one, and the orders of rows. That of an exclusive
// metric is depth first. That of an inclusive one numbers all of a call path's callees when it reaches their caller.
func (w *cubeWriter) orderCallPaths() error {
	w.children = make([][]int64, len(w.tree))
	for path := 1; path < len(w.tree); path++ {
		parent := w.tree[path].Parent
		w.children[parent] = append(w.children[parent], int64(path))
	}
	first, err := firstPath(w.Tables)
	if err != nil {
		return err
	}
	if first > 0 && len(w.children[0]) == 1 {
		w.root = w.children[0][0]
	}
	w.exclusive, w.inclusive = make([]int64, len(w.tree)), make([]int64, len(w.tree))
	var reached, numbered int64
	w.walk(func(path int64) {
		w.exclusive[path], reached = reached, reached+1
		for _, child := range w.children[path] {
			numbered++
			w.inclusive[child] = numbered
		}
	}, func() {})
	return nil
}

// walk goes depth first. It does not recurse, since the traced program may have.
func (w *cubeWriter) walk(enter func(path int64), leave func()) {
	for stack := [][]int64{{w.root}}; len(stack) > 0; {
		top := &stack[len(stack)-1]
		if len(*top) > 0 {
			path := (*top)[0]
			*top = (*top)[1:]
			enter(path)
			stack = append(stack, w.children[path])
		} else if stack = stack[:len(stack)-1]; len(stack) > 0 {
			leave()
		}
	}
}

// cubeValue is a value, or a part of one, at a row and a location.
type cubeValue struct {
	place int64
	value float64
}

// collect sorts a metric's values by call path, whereas cells are stored by rank, and lists the rows that have any.
func (w *cubeWriter) collect(m *cubeMetric, values *table.Sorter[cubeValue]) (rows []int64, err error) {
	order := w.exclusive
	if m.inclusive() {
		order = w.inclusive
	}
	used, sums := make([]bool, len(w.tree)), newPathSums(len(w.tree))
	var location int64
	flush := func() error {
		if m.inclusive() {
			sums.includeCallees(w.tree)
		}
		return sums.drain(func(path int64, sum float64) error {
			if row := order[path]; path >= w.root {
				if *values.Add() = (cubeValue{row*w.locations + location, sum}); !used[row] {
					used[row], rows = true, append(rows, row)
				}
			}
			return nil
		})
	}
	for _, id := range m.sum {
		err := w.cells(id, func(c result.Cell) (err error) {
			threads := w.threads[c.Rank]
			if c.Thread >= threads.count {
				return damaged("%s has a cell on thread %d, which rank %d lacks", id.Name(), c.Thread, c.Rank)
			}
			if threads.first+c.Thread != location {
				err = flush()
				location = threads.first + c.Thread
			}
			if w.classes[c.Path]&m.where != 0 {
				sums.add(c.Path, c.Value)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	err = flush()
	slices.Sort(rows)
	return rows, err
}

func (w *cubeWriter) writeMetric(ws *table.Workspace, id int, m *cubeMetric) error {
	values := table.NewSorter[cubeValue](ws)
	rows, err := w.collect(m, values)
	if err != nil {
		return err
	}
	// Cube takes a metric with no files for zero, but scripts would fail on it. It gets one row of zeros.
	if len(rows) == 0 {
		rows = []int64{0}
	}
	// After the marker come a 1 that shows the byte order, the version 0, and the 1 of a sparse index.
	index := binary.LittleEndian.AppendUint32([]byte("CUBEX.INDEX\x01\x00\x00\x00\x00\x00\x01"), uint32(len(rows)))
	for _, row := range rows {
		index = binary.LittleEndian.AppendUint32(index, uint32(row))
	}
	const dataMarker = "CUBEX.DATA"
	name := strconv.Itoa(id)
	if err := w.startFile(name+".index", int64(len(index)), index); err != nil {
		return err
	}
	if err := w.startFile(name+".data", int64(len(dataMarker))+int64(len(rows))*w.locations*8, []byte(dataMarker)); err != nil {
		return err
	}
	values.Sort()
	data, isTime := bufio.NewWriterSize(w.archive, 1<<16), m.unit() == metric.Seconds
	for _, row := range rows {
		ws.Poll()
		for place := row * w.locations; place < (row+1)*w.locations; place++ {
			var sum float64
			for v := values.Peek(); v != nil && v.place == place; v = values.Peek() {
				sum += v.value
				values.Next()
			}
			bits := math.Float64bits(sum)
			if !isTime {
				bits = uint64(sum)
			}
			if _, err := data.Write(binary.LittleEndian.AppendUint64(data.AvailableBuffer(), bits)); err != nil {
				return err
			}
		}
	}
	return data.Flush()
}

// startFile begins a member of the archive. Cube's reader knows only the plain ustar header.
func (w *cubeWriter) startFile(name string, size int64, start []byte) error {
	header := &tar.Header{Name: name, Size: size, Mode: 0o644, Format: tar.FormatUSTAR}
	if err := w.archive.WriteHeader(header); err != nil {
		return err
	}
	_, err := w.archive.Write(start)
	return err
}
