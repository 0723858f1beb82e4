package gpu

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"longpole/internal/format/split/splittest"
	"longpole/internal/job"
	"longpole/internal/testing/testenv"
)

// nsightViews has each GPU's operations, and the stretches between their starts and ends with what is running in each.
const nsightViews = `
CREATE TEMP TABLE work AS
	SELECT globalPid AS gpu, start, end, iif(value LIKE 'nccl%', 'nccl', 'compute') AS kind FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds ON id = demangledName
	UNION ALL SELECT globalPid, start, end, 'compute' FROM CUPTI_ACTIVITY_KIND_MEMSET
	UNION ALL SELECT globalPid, start, end, 'copy' FROM CUPTI_ACTIVITY_KIND_MEMCPY;
CREATE TEMP TABLE stretch AS
	SELECT lead(at) OVER w - at AS length, sum(change * (kind = 'compute')) OVER w AS compute,
		sum(change * (kind = 'nccl')) OVER w AS nccl, sum(change * (kind = 'copy')) OVER w AS copy
	FROM (SELECT gpu, start AS at, 1 AS change, kind FROM work UNION ALL SELECT gpu, end, -1, kind FROM work)
	WINDOW w AS (PARTITION BY gpu ORDER BY at);
CREATE TEMP TABLE exchange AS
	SELECT start, row_number() OVER (PARTITION BY gpu ORDER BY start) AS number FROM work WHERE kind = 'nccl';`

var nsightTotals = map[string]string{
	"gpu_compute":               "SELECT total(length) FROM stretch WHERE compute",
	"gpu_exposed_communication": "SELECT total(length) FROM stretch WHERE nccl AND NOT compute",
	"gpu_exposed_copy":          "SELECT total(length) FROM stretch WHERE copy AND NOT nccl AND NOT compute",
	"gpu_idle":                  "SELECT total(length) FROM stretch WHERE NOT copy AND NOT nccl AND NOT compute",
	"wait_nxn":                  "SELECT total(waited) FROM (SELECT sum(last - start) AS waited FROM (SELECT start, max(start) OVER (PARTITION BY number) AS last FROM exchange))",
}

// openNsightExport opens a plain copy of the one export in a directory.
func openNsightExport(t *testing.T, dir string) *sqlite3.Conn {
	names, err := filepath.Glob(filepath.Join(dir, "*.sqlite.gz"))
	splittest.Must(t, err)
	file, err := os.Open(names[0])
	splittest.Must(t, err)
	defer func() { _ = file.Close() }()
	unzipped, err := gzip.NewReader(file)
	splittest.Must(t, err)
	content, err := io.ReadAll(unzipped)
	splittest.Must(t, err)
	conn, err := sqlite3.Open(splittest.Save(t, "copy.sqlite", string(content)))
	splittest.Must(t, err)
	t.Cleanup(func() { splittest.Must(t, conn.Close()) })
	return conn
}

func TestNsightTotalsAreThoseOfSQLAndRunsReplay(t *testing.T) {
	for name, ranks := range map[string]int{"fsdp-alltoall-2": 2, "cut-window-2": 2, "saxpy-mpi-rank0": 1} {
		t.Run(name, func(t *testing.T) {
			dir := testenv.Shared(t, "traces", "public", "gpu", "nsys", name)
			s, conn := splittest.Analyse(t, job.Request{Trace: dir}), openNsightExport(t, dir)
			if s.Ranks != ranks || len(s.Warnings) > 0 {
				t.Errorf("there are %d ranks, and the warnings %v", s.Ranks, s.Warnings)
			}
			splittest.Must(t, conn.Exec(nsightViews))
			for total, query := range nsightTotals {
				stmt, _, err := conn.Prepare(query)
				splittest.Must(t, err)
				stmt.Step()
				splittest.Near(t, total, s.Totals[total], stmt.ColumnFloat(0)/1e9, 1e-10)
				splittest.Must(t, stmt.Close())
			}
			unchanged := splittest.Analyse(t, job.Request{Trace: dir, WhatIf: &job.WhatIf{}})
			splittest.Near(t, "the prediction for no change", unchanged.Predicted, s.Runtime, 1e-10)
		})
	}
}
