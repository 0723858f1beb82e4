package export

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"longpole/internal/job"
)

// loadRows reads a file with DuckDB, which also has to guess the columns' types.
func loadRows(t *testing.T, reader, path string) cellValues {
	t.Helper()
	out, _ := runTool(t, "duckdb", "-json", "-c", "select metric, callpath, rank, value from "+reader+"('"+path+"')")
	return decodeRows(t, out)
}

func decodeRows(t *testing.T, out []byte) cellValues {
	t.Helper()
	var rows []struct {
		Metric, CallPath string
		Rank             int64
		Value            float64
	}
	check(t, json.Unmarshal(out, &rows))
	cells := cellValues{}
	for _, r := range rows {
		id := cellID{metric: r.Metric, path: r.CallPath, rank: r.Rank}
		if _, twice := cells[id]; twice {
			t.Errorf("two rows for %v", id)
		}
		cells[id] = r.Value
	}
	return cells
}

func TestRowsInDuckDB(t *testing.T) {
	forEachTrace(t, func(t *testing.T, j Job) {
		compareCells(t, loadRows(t, "read_csv", saved(t, j, "csv")), wantedCells(t, j, false, pathID), 0)
		exact := func(names ...string) string {
			if len(names) == 0 {
				return outside
			}
			return validText(strings.Join(names, " > "))
		}
		compareCells(t, loadRows(t, "read_parquet", saved(t, j, "parquet")), wantedCells(t, j, false, exact), 0)
	})
}

func TestRowsInPandas(t *testing.T) {
	j := analysed(t, job.Request{Trace: oddNames(t)})
	out := runPython(t, "pandas", `
import sys, pandas
rows = pandas.read_csv(sys.argv[1])
assert (rows.dtypes[["callpath", "region"]] != "float64").all() and rows.value.dtype == "float64", rows.dtypes
rows.to_json(sys.stdout, orient="records", double_precision=15)`, saved(t, j, "csv"))
	compareCells(t, decodeRows(t, out), wantedCells(t, j, false, pathID), 1e-15)
}

func TestChosenRows(t *testing.T) {
	j := analysed(t, job.Request{Trace: example(t)})
	want := wantedCells(t, j, false, pathID)
	maps.DeleteFunc(want, func(id cellID, _ float64) bool {
		return id.metric != "time" && id.metric != "late_sender" || id.rank < 1 || id.rank == 4 || id.rank > 5
	})
	compareCells(t, loadRows(t, "read_csv", saved(t, j, "csv?metric=late_sender,time,time&ranks=5,1-3,2")), want, 0)
	wantRefusal(t, j, "parquet?ranks=7-8", "there is no rank 8")
}

func TestDeepCallPathsLoseTheirMiddle(t *testing.T) {
	names := strings.Split("main"+strings.Repeat(" f", 198)+" leaf", " ")
	half := strings.Repeat(" > f", 63)
	if got, want := joinPath(names), "main"+half+" > (72 more)"+half+" > leaf"; got != want {
		t.Errorf("got %s", got)
	}
}
