package main

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"longpole/internal/testing/sim"
	"longpole/internal/text"
)

// truthFile is written last, so it also marks a trace as whole.
const truthFile = "truth.json"

// A source writes a trace and knows what happened in it.
type source interface {
	// name tells it from all others, and is fit for a directory.
	name() string
	// label is how tables call it.
	label() string
	size() sim.Size
	write(dir string) (sim.Truth, error)
}

// pattern is one of the simulator's programs.
type pattern struct {
	pattern string
	sim.Size
}

func (p pattern) label() string  { return p.pattern }
func (p pattern) size() sim.Size { return p.Size }
func (p pattern) name() string {
	return fmt.Sprintf("%s-%d-%d-%d", p.pattern, p.Ranks, p.Events, p.Seed)
}

func (p pattern) write(dir string) (sim.Truth, error) { return contained{p, 0}.write(dir) }

// contained is a pattern in SION containers of up to so many ranks each.
type contained struct {
	pattern
	ranksEach int
}

func (c contained) name() string { return fmt.Sprintf("%s-sion-%d", c.pattern.name(), c.ranksEach) }

func (c contained) write(dir string) (sim.Truth, error) {
	program, err := sim.Build(c.label(), c.Size)
	if err != nil {
		return sim.Truth{}, err
	}
	program.RanksPerContainer = c.ranksEach
	// The heap is mostly file buffers that last the whole run, and need no headroom.
	defer debug.SetGCPercent(debug.SetGCPercent(15))
	defer debug.FreeOSMemory()
	return sim.Run(program, dir)
}

//go:embed testdata/halo.c
var haloSource string

// officialHalo is a 2-D halo exchange that the official OTF2 library writes. It has no planted delay.
type officialHalo struct{ columns, rows, steps int }

func (h officialHalo) label() string { return "halo.c" }
func (h officialHalo) name() string {
	return fmt.Sprintf("halo.c-%dx%d-%d", h.columns, h.rows, h.steps)
}

func (h officialHalo) size() sim.Size {
	const eventsPerStep = 52
	ranks := h.columns * h.rows
	return sim.Size{Ranks: ranks, Events: int64(ranks) * int64(h.steps) * eventsPerStep}
}

func (h officialHalo) write(dir string) (truth sim.Truth, err error) {
	flags, err := output(exec.Command("otf2-config", "--cflags", "--ldflags", "--libs"))
	if err != nil {
		return truth, err
	}
	program := filepath.Join(dir, "halo")
	compile := exec.Command("cc", append([]string{"-O2", "-o", program, "-x", "c", "-"}, strings.Fields(string(flags))...)...)
	compile.Stdin = strings.NewReader(haloSource)
	if _, err := output(compile); err != nil {
		return truth, err
	}
	// The library wants to make the directory itself.
	traces := filepath.Join(dir, "otf2")
	totals, err := output(exec.Command(program, traces, strconv.Itoa(h.columns), strconv.Itoa(h.rows), strconv.Itoa(h.steps), "1"))
	if err != nil {
		return truth, err
	}
	truth.Trace = filepath.Join(traces, "traces.otf2")
	err = json.Unmarshal(totals, &truth)
	return truth, err
}

// generate writes a trace and its truth into dir.
func generate(s source, dir string) (sim.Truth, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return sim.Truth{}, err
	}
	if err := checkSpace(s, dir); err != nil {
		return sim.Truth{}, err
	}
	truth, err := s.write(dir)
	if err != nil {
		return truth, err
	}
	// The saved path is relative, so that the directory can be moved.
	saved := truth
	if saved.Trace, err = filepath.Rel(dir, truth.Trace); err != nil {
		return truth, err
	}
	encoded, err := json.MarshalIndent(saved, "", "  ")
	if err != nil {
		return truth, err
	}
	return truth, os.WriteFile(filepath.Join(dir, truthFile), append(encoded, '\n'), 0o600)
}

// prepared returns the truth of a trace under a directory, where it generates the trace unless it is there.
func prepared(s source, parent string, log *log.Logger) (sim.Truth, error) {
	dir, err := filepath.Abs(filepath.Join(parent, s.name()))
	if err != nil {
		return sim.Truth{}, err
	}
	truth, err := loadTruth(dir)
	if errors.Is(err, fs.ErrNotExist) {
		log.Print("generating ", s.name())
		if err = os.RemoveAll(dir); err == nil {
			truth, err = generate(s, dir)
		}
	}
	return truth, err
}

func checkSpace(s source, dir string) error {
	const bytesPerEvent = 16
	// A rank has two files, which each take a block at least, or two small chunks in containers.
	size, bytesPerRank := s.size(), float64(8<<10)
	if _, ok := s.(contained); ok {
		bytesPerRank = 2 << 10
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return fmt.Errorf("finding the free space in %s: %w", dir, err)
	}
	free := float64(disk.Bavail) * float64(disk.Bsize)
	if need := float64(size.Events)*bytesPerEvent + float64(size.Ranks)*bytesPerRank; need > free {
		return fmt.Errorf("the trace needs up to %s, but %s has %s free", text.Bytes(need), dir, text.Bytes(free))
	}
	return nil
}

// loadTruth reads what generate saved.
func loadTruth(dir string) (truth sim.Truth, err error) {
	encoded, err := os.ReadFile(filepath.Join(dir, truthFile))
	if err != nil {
		return truth, err
	}
	if err := json.Unmarshal(encoded, &truth); err != nil {
		return truth, fmt.Errorf("%s: %w", filepath.Join(dir, truthFile), err)
	}
	truth.Trace = filepath.Join(dir, truth.Trace)
	return truth, nil
}

// warm reads a trace into the page cache, and returns its size and that of its largest file.
func warm(truth sim.Truth) (total, largest int64, err error) {
	// Files that are still being written back would compete with the run.
	unix.Sync()
	err = filepath.WalkDir(filepath.Dir(truth.Trace), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		n, err := io.Copy(io.Discard, file)
		total, largest = total+n, max(largest, n)
		return errors.Join(err, file.Close())
	})
	return total, largest, err
}
