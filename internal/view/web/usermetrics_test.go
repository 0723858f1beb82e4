package web_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOwnMetricsHaveATabWithChartsAndAlerts(t *testing.T) {
	file, store, run := filepath.Join(t.TempDir(), "metrics"), newStore(t), relay(t, 100)
	check(t, os.WriteFile(file, []byte(`
total = sum(bytes_sent.partner(3), ranks)
per end of MPI_Allreduce
# <b>Refining</b>
refining = time.inside("refine").on(2)
alert slow = refining > 0.05`), 0o600))
	plain, measured := store.analyze(run), store.analyze(run, "--metrics", file)
	s := store.start("view")
	if strings.Contains(s.get(plain), "Your metrics") {
		t.Error("a job without a metrics file has the tab")
	}
	contains(t, "the overview", s.get(measured), measured+"/metrics")
	contains(t, "the tab", s.get(measured+"/metrics"),
		"Alert slow fired in 4 of 4 steps", "2.0 KiB", "<title>refining at 4: 100 ms</title>", "&lt;b&gt;Refining")
}
