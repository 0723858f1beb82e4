// Package export writes a stored job for other programs to read.
package export

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

// digits is the precision of times and shares. It hides the last bits of
// fractional costs, which depend on the order in which shards were summed.
const digits = 12

var efficiencies = []string{
	metric.LoadBalance, metric.CommunicationEfficiency, metric.ParallelEfficiency,
	metric.SerialisationEfficiency, metric.TransferEfficiency,
	metric.HybridEfficiency, metric.ThreadEfficiency, metric.ThreadSerialEfficiency, metric.ThreadLoadBalance, metric.ThreadOverheadEfficiency,
	metric.Efficiency, metric.ThreadsFactor, metric.IOEfficiency, metric.BlockingEfficiency, metric.GPUBusyEfficiency, metric.GPUCopyEfficiency,
}

// writeJSON streams every metric's total and cells. It holds the call tree and one page in memory.
func writeJSON(_ context.Context, to *bufio.Writer, job Job, _ Options) error {
	s, tables := job.Summary, job.Tables
	tree, err := result.ReadCallTree(tables)
	if err != nil {
		return err
	}
	first, err := firstPath(tables)
	if err != nil {
		return err
	}
	w := jsonWriter{to, tree, first}
	w.Write(fmt.Appendf(nil, `{"ranks":%d,"events":%d,"callpaths":[`, s.Ranks, s.Events))
	if err := w.callPaths(); err != nil {
		return err
	}
	w.WriteByte(']')
	if err := w.sites(); err != nil {
		return err
	}
	w.WriteString(",\n\"metrics\":{")
	follows := false
	for id := range metric.In(s.Totals) {
		w.openMetric(id.Name(), s.Totals[id.Name()], id.Info().Unit, follows)
		follows = true
		if err := w.cells(id, tables); err != nil {
			return err
		}
		w.WriteString("]}")
	}
	for _, name := range efficiencies {
		if total, ok := s.Totals[name]; ok {
			w.openMetric(name, total, metric.Seconds, true)
			w.WriteString("]}")
		}
	}
	w.WriteString("}}\n")
	return nil
}

// firstPath is 0 if some metric has a value outside every region, and otherwise 1, which leaves the empty path out.
func firstPath(tables result.PageReader) (int, error) {
	first := 1
	for id := range metric.All {
		err := result.ReadRows(tables, result.TotalTable(id.Name()), func(t result.Total) error {
			if t.Path == 0 && t.Sum != 0 {
				first = 0
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	return first, nil
}

type jsonWriter struct {
	*bufio.Writer
	tree result.CallTree
	// first is the node of the tree that has index 0 in the export.
	first int
}

func (w jsonWriter) callPaths() error {
	names := make([][]byte, len(w.tree))
	var line [][]byte
	for path := w.first; path < len(w.tree); path++ {
		name, err := json.Marshal(w.tree[path].Name)
		if err != nil {
			return err
		}
		names[path] = text.SafeJSON(name)
		line = line[:0]
		for node := path; node > 0; node = w.tree[node].Parent {
			line = append(line, names[node])
		}
		slices.Reverse(line)
		if path > w.first {
			w.WriteByte(',')
		}
		w.WriteString("\n[")
		w.Write(bytes.Join(line, []byte{','}))
		if err := w.WriteByte(']'); err != nil {
			return err
		}
	}
	return nil
}

// sites lists where each call path's last call is made, if the trace says. Two sites of a call have the same names.
func (w jsonWriter) sites() error {
	if !slices.ContainsFunc(w.tree, func(node result.CallPath) bool { return node.CallSite }) {
		return nil
	}
	sites := make([]string, len(w.tree)-w.first)
	for i, node := range w.tree[w.first:] {
		if node.CallSite {
			sites[i] = node.Source()
		}
	}
	encoded, err := json.Marshal(sites)
	w.WriteString(",\n\"call_sites\":")
	w.Write(text.SafeJSON(encoded))
	return err
}

func (w jsonWriter) openMetric(name string, total float64, unit metric.Unit, follows bool) {
	if follows {
		w.WriteByte(',')
	}
	w.Write(fmt.Appendf(nil, "\n%q:{\"total\":%s,\"cells\":[", name, appendValue(nil, total, unit)))
}

func (w jsonWriter) cells(id metric.ID, tables result.PageReader) error {
	unit, opening := id.Info().Unit, "["
	var buf []byte
	return result.ReadRows(tables, result.CellTable(id.Name()), func(c result.Cell) error {
		if c.Value == 0 {
			return nil
		}
		if c.Path < int64(w.first) || c.Path >= int64(len(w.tree)) {
			return fmt.Errorf("the stored job is damaged: %s has a cell at call path %d, which is not listed", id.Name(), c.Path)
		}
		buf = append(buf[:0], opening...)
		for _, n := range [...]int64{c.Path - int64(w.first), c.Rank, c.Thread} {
			buf = append(strconv.AppendInt(buf, n, 10), ',')
		}
		buf = append(appendValue(buf, c.Value, unit), ']')
		opening = ",["
		_, err := w.Write(buf)
		return err
	})
}

func appendValue(buf []byte, value float64, unit metric.Unit) []byte {
	if unit == metric.Seconds {
		return strconv.AppendFloat(buf, value, 'g', digits, 64)
	}
	return strconv.AppendFloat(buf, value, 'f', -1, 64)
}
