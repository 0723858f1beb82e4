package testenv

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"testing"
)

// ReportPeakMemory makes a benchmark report the process's peak resident size
// from now until the function that it returns is called. It needs Linux.
func ReportPeakMemory(b *testing.B) (stop func()) {
	b.Helper()
	debug.FreeOSMemory()
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		b.Logf("cannot measure memory: %v", err)
		return func() {}
	}
	return func() {
		status, _ := os.ReadFile("/proc/self/status") // fails below
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		var kib float64
		if _, err := fmt.Sscan(peak, &kib); err != nil {
			b.Fatalf("reading the peak resident size: %v", err)
		}
		b.ReportMetric(kib/1024, "peak-MiB")
	}
}
