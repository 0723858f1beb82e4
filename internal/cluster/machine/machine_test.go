package machine

import (
	"path/filepath"
	"strings"
	"testing"
)

// environment hides any real allocation, and sets NAME=value pairs.
func environment(t *testing.T, pairs string) {
	for _, system := range batchSystems {
		for _, name := range append([]string{system.marker, "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"}, system.counts...) {
			t.Setenv(name, "")
		}
	}
	for pair := range strings.FieldsSeq(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

func TestCores(t *testing.T) {
	for _, c := range []struct {
		env          string
		usable, want int
	}{
		{"", 2, 2},
		{"", 128, 8},
		{"SLURM_JOB_ID=1 SLURM_CPUS_PER_TASK=64", 128, 8}, // salloc, on the login node
		{"SLURM_CPUS_ON_NODE=64", 128, 64},
		{"SLURM_CPUS_ON_NODE=64", 16, 16},
		{"SLURM_CPUS_ON_NODE=64 SLURM_CPUS_PER_TASK=4", 128, 4},
		{"PBS_JOBID=1.server", 128, 128},
		{"LSB_JOBID=1 LSB_DJOB_NUMPROC=many", 128, 128},
		{"FLUX_JOB_ID=f1", 96, 96},
		{"SGE_JOB_SPOOL_DIR=/spool NSLOTS=12", 128, 12},
	} {
		environment(t, c.env)
		if got := cores(c.usable); got != c.want {
			t.Errorf("%d of %d cores with %q, want %d", got, c.usable, c.env, c.want)
		}
	}
}

func TestDefaultMemory(t *testing.T) {
	const mib, gib = 1 << 20, 1 << 30
	for _, c := range []struct {
		env            string
		cores          int
		system, cgroup uint64
		want           int64
	}{
		{"", 2, 512 * gib, 0, gib},
		{"", 2, 0, 0, gib},
		{"", 8, 8 * gib, 0, 2 * gib},
		{"", 8, 512 * gib, gib, 768 * mib},
		{"", 8, 512 * gib, 100 * mib, MinMemory},
		{"SLURM_MEM_PER_NODE=2000", 8, 512 * gib, 0, 1500 * mib},
		{"SLURM_MEM_PER_NODE=0", 8, 512 * gib, 0, 4 * gib}, // the whole node
		{"SLURM_MEM_PER_CPU=100 SLURM_CPUS_ON_NODE=8", 8, 512 * gib, 0, 600 * mib},
	} {
		environment(t, c.env)
		if got := defaultMemory(c.cores, c.system, c.cgroup); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestFreeDisk(t *testing.T) {
	if free, err := FreeDisk(t.TempDir()); err != nil || free <= 0 {
		t.Errorf("got %d, %v", free, err)
	}
	missing := filepath.Join(t.TempDir(), "missing")
	if _, err := FreeDisk(missing); err == nil || !strings.Contains(err.Error(), missing) {
		t.Errorf("got %v", err)
	}
}
