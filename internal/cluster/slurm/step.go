// Package slurm lets the tasks that one srun has started find each other. Task 0
// leads: it runs NATS, and leaves the address and a secret in a private file.
package slurm

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"longpole/internal/cluster/machine"
)

// DefaultPatience outlasts the minute for which NFS may go on showing a directory as it was.
const DefaultPatience = 90 * time.Second

// Step is this process's place in a job step of several tasks.
type Step struct {
	Task, Tasks, Nodes int
	// Node names the machine.
	Node string
	// Patience is how long the tasks wait for each other.
	Patience time.Duration

	// tasksHere is how many of the tasks share this node.
	tasksHere int
	// key is the same for all tasks of a step, and for no other.
	key string
}

// FromEnvironment returns nil unless srun has started this process as one of several tasks.
func FromEnvironment() *Step {
	// A batch script has SLURM_NTASKS, but no step. The shell of salloc has one, with a number that does not fit an int32.
	_, isStep := number("SLURM_STEP_ID")
	task, isTask := number("SLURM_PROCID")
	tasks := cmp.Or(count("SLURM_STEP_NUM_TASKS"), count("SLURM_NTASKS"))
	if !isStep || !isTask || tasks < 2 || task >= tasks || os.Getenv("SLURM_JOB_ID") == "" || task == 0 && typedInShell() {
		return nil
	}
	host, _ := os.Hostname() // Slurm's own name for the node is the usual one.
	s := &Step{
		Task: task, Tasks: tasks, Nodes: cmp.Or(count("SLURM_STEP_NUM_NODES"), count("SLURM_NNODES"), 1),
		Node: cmp.Or(os.Getenv("SLURMD_NODENAME"), host), Patience: DefaultPatience,
	}
	layout := cmp.Or(os.Getenv("SLURM_STEP_TASKS_PER_NODE"), os.Getenv("SLURM_TASKS_PER_NODE"))
	s.tasksHere = min(tasks, cmp.Or(tasksOnNode(layout, count("SLURM_NODEID")), (tasks+s.Nodes-1)/s.Nodes))
	identity := []string{os.Getenv("SLURM_CLUSTER_NAME"), os.Getenv("SLURM_JOB_ID"), os.Getenv("SLURM_RESTART_COUNT"), os.Getenv("SLURM_STEP_ID")}
	s.key = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", identity)))
	return s
}

// typedInShell reports whether this command comes from the shell of srun --pty, which only task 0 runs.
// SLURM_PTY_PORT alone does not say so, as every step that is started from such a shell inherits it.
// But slurmstepd has no controlling terminal, and gives one to no task but task 0 of a step with --pty.
func typedInShell() bool {
	if os.Getenv("SLURM_PTY_PORT") == "" || count("SLURM_TASK_PID") == os.Getpid() {
		return false
	}
	terminal, err := os.Open("/dev/tty")
	if err == nil {
		_ = terminal.Close() // Nothing was written.
	}
	return err == nil
}

func number(variable string) (int, bool) {
	n, err := strconv.ParseUint(os.Getenv(variable), 10, 31)
	return int(n), err == nil
}

func count(variable string) int {
	if n, ok := number(variable); ok {
		return n
	}
	return 0
}

// tasksOnNode reads a list such as "2(x3),1". It returns 0 if that does not say.
func tasksOnNode(layout string, node int) int {
	for item := range strings.SplitSeq(layout, ",") {
		tasks, repeats := 0, 1
		if n, _ := fmt.Sscanf(item, "%d(x%d)", &tasks, &repeats); n == 0 || tasks < 0 {
			break
		}
		if node -= repeats; node < 0 {
			return tasks
		}
	}
	return 0
}

// Leads reports whether this is the task that coordinates, prints and stores.
func (s *Step) Leads() bool { return s.Task == 0 }

// Key is the same for the tasks of this step that have the same work, and for no others.
func (s *Step) Key(work []byte) string {
	return fmt.Sprintf("srun-%s-%.8x", s.key, sha256.Sum256(work))
}

// Cores is this task's share of the node's.
func (s *Step) Cores() int { return s.cores(machine.Cores()) }

func (s *Step) cores(usable int) int {
	share := cmp.Or(count("SLURM_CPUS_PER_TASK"), cmp.Or(count("SLURM_CPUS_ON_NODE"), usable)/s.tasksHere)
	return max(1, min(share, usable))
}

// Memory is this task's budget in bytes.
func (s *Step) Memory() int64 {
	// Either is 0 if it is unknown or unlimited.
	system, _ := memlimit.FromSystem()
	cgroup, _ := memlimit.FromCgroup()
	return s.memory(s.Cores(), system, cgroup)
}

// memory leaves a quarter of the task's share to the page cache.
func (s *Step) memory(cores int, system, cgroup uint64) int64 {
	const perCore = 512 << 20 // as much as a core can put to use
	budget, here := uint64(cores)*perCore, uint64(s.tasksHere)
	granted := cmp.Or(uint64(count("SLURM_MEM_PER_CPU"))*uint64(cores)<<20, uint64(count("SLURM_MEM_PER_NODE"))<<20/here)
	for _, share := range []uint64{granted, cgroup / here, system / here} {
		if share > 0 {
			budget = min(budget, share/4*3)
		}
	}
	return max(int64(budget), machine.MinMemory)
}

// DefaultScratch is a directory that all the tasks probably see, or empty for the node's temporary directory.
func (s *Step) DefaultScratch() string {
	if s.Nodes == 1 {
		return ""
	}
	return cmp.Or(os.Getenv("SCRATCH"), ".")
}

// ListenAddress is loopback unless tasks on other nodes must connect.
func (s *Step) ListenAddress() string {
	if s.Nodes == 1 {
		return loopback
	}
	return "0.0.0.0"
}

const loopback = "127.0.0.1"

// hosts are the names under which the other tasks may reach this one.
func (s *Step) hosts() []string {
	if s.Nodes == 1 {
		return []string{loopback}
	}
	if host, err := os.Hostname(); err == nil && host != s.Node {
		return []string{s.Node, host}
	}
	return []string{s.Node}
}
