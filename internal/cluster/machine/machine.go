// Package machine says how much of this computer a run may use.
package machine

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"strconv"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sys/unix"
)

// MinMemory is the smallest memory budget that a process can keep.
const MinMemory = 256 << 20

const (
	// sharedCores is a fair share of a machine that may be a login node.
	sharedCores = 8
	// memoryPerCore is as much as a core can put to use.
	memoryPerCore = 512 << 20
)

// usableCores is read before the program can change GOMAXPROCS. The runtime
// derives it from the affinity mask and the cgroup's quota.
var usableCores = min(runtime.GOMAXPROCS(0), runtime.NumCPU())

// batchSystems lists the variable that each scheduler sets on the nodes of an
// allocation, and those that count its cores. Slurm's job id would not do:
// salloc sets it in a shell on the login node.
var batchSystems = []struct {
	marker string
	counts []string
}{
	{"SLURM_CPUS_ON_NODE", []string{"SLURM_CPUS_ON_NODE", "SLURM_CPUS_PER_TASK"}},
	{"PBS_JOBID", []string{"PBS_NUM_PPN"}},
	{"LSB_JOBID", []string{"LSB_DJOB_NUMPROC"}},
	{"FLUX_JOB_ID", nil},
	{"FLUX_ENCLOSING_ID", nil},
	{"SGE_JOB_SPOOL_DIR", []string{"NSLOTS"}},
}

// Cores is the number of cores that the process may keep busy: those that its
// affinity and cgroup allow, and at most eight outside a batch allocation.
func Cores() int { return cores(usableCores) }

func cores(usable int) int {
	for _, system := range batchSystems {
		if os.Getenv(system.marker) == "" {
			continue
		}
		for _, name := range system.counts {
			if n := envCount(name); n > 0 {
				usable = min(usable, int(n))
			}
		}
		return usable
	}
	return min(usable, sharedCores)
}

// DefaultMemory is the memory budget of a process that was given none.
func DefaultMemory() int64 {
	// Either is 0 if it is unknown or unlimited.
	system, _ := memlimit.FromSystem()
	cgroup, _ := memlimit.FromCgroup()
	return defaultMemory(Cores(), system, cgroup)
}

// defaultMemory takes a quarter of a machine, which others use too, and three
// quarters of a limit, which also has to hold the page cache.
func defaultMemory(cores int, system, cgroup uint64) int64 {
	budget := uint64(cores) * memoryPerCore
	for _, share := range []uint64{system / 4, cgroup / 4 * 3, slurmMemory() / 4 * 3} {
		if share > 0 {
			budget = min(budget, share)
		}
	}
	return max(int64(budget), MinMemory)
}

// slurmMemory is what Slurm granted on this node, or 0. Not every site enforces it with a cgroup.
func slurmMemory() uint64 {
	if perNode := envCount("SLURM_MEM_PER_NODE"); perNode > 0 {
		return perNode << 20
	}
	return envCount("SLURM_MEM_PER_CPU") * envCount("SLURM_CPUS_ON_NODE") << 20
}

// envCount is 0 for a variable that is not set to a count.
func envCount(name string) uint64 {
	n, err := strconv.ParseUint(os.Getenv(name), 10, 31)
	if err != nil {
		return 0
	}
	return n
}

// FreeDisk is the number of bytes that an ordinary user can still write to the
// file system that holds path, quotas aside.
func FreeDisk(path string) (int64, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(path, &fs); err != nil {
		return 0, fmt.Errorf("finding the free space in %s: %w", path, err)
	}
	// Some FUSE file systems report no size at all.
	if fs.Blocks == 0 || fs.Bsize == 0 || fs.Bavail > math.MaxInt64/uint64(fs.Bsize) {
		return math.MaxInt64, nil
	}
	return int64(fs.Bavail * uint64(fs.Bsize)), nil
}
