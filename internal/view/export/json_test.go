package export

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"testing"

	"go.uber.org/zap"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/storage"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stored commits a job whose call tree is main and its callees, and returns its tables.
func stored(t testing.TB, callees []string, cells map[metric.ID][]result.Cell) (*result.Summary, result.PageReader) {
	t.Helper()
	store, err := storage.Open(t.Context(), t.TempDir(), zap.NewNop())
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	tree := result.CallTree{{Region: &trace.Region{}}, {Region: &trace.Region{Name: "main"}}}
	for _, name := range callees {
		tree = append(tree, result.CallPath{Parent: 1, Region: &trace.Region{Name: name}})
	}
	summary := &result.Summary{Job: "job1", Ranks: 4, Events: 99, Totals: map[string]float64{metric.LoadBalance: 0.5}}
	check(t, store.Commit(t.Context(), summary, func(w result.PageWriter) error {
		for id, list := range cells {
			rows, totals := result.NewRowWriter[result.Cell](w, result.CellTable(id.Name())), result.NewRowWriter[result.Total](w, result.TotalTable(id.Name()))
			sums := make([]float64, len(tree))
			for _, c := range list {
				rows.Add(c)
				sums[c.Path] += c.Value
				summary.Totals[id.Name()] += c.Value
			}
			for path, sum := range sums {
				totals.Add(result.Total{Path: int64(path), Sum: sum})
			}
			check(t, errors.Join(rows.Close(), totals.Close()))
		}
		return result.WriteCallTree(w, tree)
	}))
	return summary, store.Tables(summary.Job)
}

type exportedMetric struct {
	Total float64
	Cells [][4]float64
}

type document struct {
	Ranks, Events int
	CallPaths     [][]string
	Metrics       map[string]exportedMetric
}

func exported(t *testing.T, callees []string, cells map[metric.ID][]result.Cell) document {
	t.Helper()
	summary, tables := stored(t, callees, cells)
	snapshot, err := NewSnapshot(t.Context(), tables, Formats[0])
	check(t, err)
	var out bytes.Buffer
	check(t, errors.Join(Formats[0].Write(t.Context(), &out, Job{Summary: summary, Tables: snapshot}, Options{}), snapshot.Close()))
	if oneLine := string(bytes.ReplaceAll(out.Bytes(), []byte("\n"), nil)); text.Safe(oneLine) != oneLine {
		t.Errorf("the export is not safe on a terminal: %q", oneLine)
	}
	var doc document
	decoder := json.NewDecoder(&out)
	decoder.DisallowUnknownFields()
	check(t, decoder.Decode(&doc))
	return doc
}

func TestJSON(t *testing.T) {
	got := exported(t, []string{"a\"\n\u202e\xff"}, map[metric.ID][]result.Cell{
		metric.LateSender: {{Rank: 0, Path: 1}, {Rank: 1, Path: 2, Value: 1.0 / 3}, {Rank: 3, Thread: 1, Path: 1, Value: 2e-9}},
		metric.BytesSent:  {{Rank: 2, Path: 2, Value: 1<<50 + 1}},
	})
	want := document{4, 99, [][]string{{"main"}, {"main", "a\"\n\u202e\ufffd"}}, map[string]exportedMetric{
		"late_sender":  {0.333333335333, [][4]float64{{1, 1, 0, 0.333333333333}, {0, 3, 1, 2e-9}}},
		"bytes_sent":   {1<<50 + 1, [][4]float64{{1, 2, 0, 1<<50 + 1}}},
		"load_balance": {0.5, [][4]float64{}},
	}}
	for id := range metric.Common {
		if _, ok := want.Metrics[id.Name()]; !ok {
			want.Metrics[id.Name()] = exportedMetric{Cells: [][4]float64{}}
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestTimeOutsideEveryRegion(t *testing.T) {
	got := exported(t, nil, map[metric.ID][]result.Cell{metric.Time: {{Path: 0, Value: 1}, {Path: 1, Value: 2}}})
	if !reflect.DeepEqual(got.CallPaths, [][]string{{}, {"main"}}) || !reflect.DeepEqual(got.Metrics["time"].Cells, [][4]float64{{0, 0, 0, 1}, {1, 0, 0, 2}}) {
		t.Errorf("got call paths %q and time %v", got.CallPaths, got.Metrics["time"])
	}
}

func manyCells(n int) map[metric.ID][]result.Cell {
	cells := make([]result.Cell, n)
	for i := range cells {
		cells[i] = result.Cell{Rank: int64(i), Path: 1, Value: float64(i+1) / 7}
	}
	return map[metric.ID][]result.Cell{metric.Time: cells}
}

func TestManyPages(t *testing.T) {
	const n = 10_000
	cells := exported(t, nil, manyCells(n)).Metrics["time"].Cells
	if len(cells) != n {
		t.Fatalf("%d cells, want %d", len(cells), n)
	}
	for rank, cell := range cells {
		if cell[1] != float64(rank) {
			t.Fatalf("cell %d is %v", rank, cell)
		}
	}
}

func TestCancelledSnapshotLeavesNothing(t *testing.T) {
	_, tables := stored(t, nil, manyCells(1))
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := NewSnapshot(ctx, tables, Formats[0]); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the cancellation", err)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
