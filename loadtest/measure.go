package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// usage is what a run took. All but wall time is summed over its processes.
type usage struct {
	wall, cpu float64
	// memory is the peak resident size, and diskRead what was not in the page cache, in bytes.
	memory, diskRead float64
	// walls has the wall time of each run, if this one stands for several.
	walls series
}

// command is something to measure.
type command struct {
	// launcher, if any, starts the processes that each run args.
	launcher, args []string
	// output takes the standard output.
	output io.Writer
}

// measure runs a command once. GNU time wraps each process, since one that Go starts
// inherits its parent's peak resident size, and those of mpirun are not Go's to see.
func measure(c command, dir string) (usage, error) {
	log := filepath.Join(dir, "usage")
	if err := os.WriteFile(log, nil, 0o600); err != nil {
		return usage{}, err
	}
	args := append([]string{}, c.launcher...)
	args = append(append(args, "time", "--append", "--output", log, "--format", "%U %S %M %I"), c.args...)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stdout = dir, c.output
	start := time.Now()
	if err := run(cmd, filepath.Base(c.args[0])); err != nil {
		return usage{}, err
	}
	u := usage{wall: time.Since(start).Seconds()}
	lines, err := os.ReadFile(log)
	if err != nil {
		return u, err
	}
	for line := range strings.Lines(string(lines)) {
		var user, system, kib, sectors float64
		if _, err := fmt.Sscan(line, &user, &system, &kib, &sectors); err != nil {
			return u, fmt.Errorf("time printed %q: %w", line, err)
		}
		u.cpu += user + system
		u.memory += kib * 1024
		u.diskRead += sectors * 512
	}
	return u, nil
}

// repeat measures again and again while that is quick, and returns the median run.
func repeat(runs int, once func() (usage, error)) (usage, error) {
	const patience = 30 // seconds
	var all []usage
	for spent := 0.0; len(all) == 0 || len(all) < runs && spent < patience; {
		u, err := once()
		if err != nil {
			return u, err
		}
		all, spent = append(all, u), spent+u.wall
	}
	return medianRun(all), nil
}

// medianRun is the run in the middle by wall time, but with the most memory that any run took.
func medianRun(runs []usage) usage {
	median := slices.SortedFunc(slices.Values(runs), func(a, b usage) int { return cmp.Compare(a.wall, b.wall) })[len(runs)/2]
	for _, u := range runs {
		median.memory, median.walls = max(median.memory, u.memory), append(median.walls, u.wall)
	}
	return median
}

// ratios divides each run's wall time by that of the run beside it.
func ratios(of, to usage) (each series) {
	for i := range min(len(of.walls), len(to.walls)) {
		each = append(each, of.walls[i]/to.walls[i])
	}
	return each
}

// series holds a figure for each run.
type series []float64

func (s series) median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }

// String gives the median and the range.
func (s series) String() string {
	if len(s) == 1 {
		return fmt.Sprintf("%.3g", s[0])
	}
	return fmt.Sprintf("%.3g (%.3g to %.3g)", s.median(), slices.Min(s), slices.Max(s))
}

// run puts the end of what a failed command complained of into the error.
func run(cmd *exec.Cmd, name string) error {
	const most = 2000
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, bytes.TrimSpace(complaints.Bytes()[max(0, complaints.Len()-most):]))
	}
	return nil
}

func output(cmd *exec.Cmd) ([]byte, error) {
	var out bytes.Buffer
	cmd.Stdout = &out
	err := run(cmd, filepath.Base(cmd.Path))
	return out.Bytes(), err
}

// scalasca is scout.mpi at its best: the analyses that longpole does and no more,
// over shared memory, with a core to each process if there are enough and yielding if not.
func scalasca(scout, anchor string, ranks, cores int) command {
	launcher := []string{
		"mpirun", "--allow-run-as-root", "-n", strconv.Itoa(ranks), "--oversubscribe",
		"--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo",
	}
	if ranks <= cores {
		launcher = append(launcher, "--use-hwthread-cpus", "--bind-to", "hwthread")
	} else {
		launcher = append(launcher, "--bind-to", "none", "--mca", "mpi_yield_when_idle", "1")
	}
	return command{
		launcher: launcher,
		args:     []string{scout, "--critical-path", "--rootcause", "--no-statistics", "--no-time-correct", anchor},
	}
}
