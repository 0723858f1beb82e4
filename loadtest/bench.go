package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"math/bits"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/pbnjay/memory"

	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/text"
)

type options struct {
	dir, longpole, scout, profile string
	rows, largePatterns           []string
	scale                         float64
	runs                          int
}

// bench is one run of the benchmarks.
type bench struct {
	options
	// work holds stores and scratch files, and is removed at the end.
	work string
	log  *log.Logger
	// analyses keeps what several rows need.
	analyses              map[settings]*analysis
	targets, measurements table
	more                  []*table
	// faults counts missed targets, wrong answers and failed rows.
	faults int
}

func runBench(o options, out, progress io.Writer) (err error) {
	for _, name := range o.rows {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.name == name }) {
			return fmt.Errorf("there is no row %q: see --help", name)
		}
	}
	if !(o.scale > 0) {
		return errors.New("--scale must be positive")
	}
	b := newBench(o, progress)
	defer func() { err = errors.Join(err, os.RemoveAll(b.work)) }()
	if err := b.prepare(); err != nil {
		return err
	}
	for _, r := range rows {
		if len(o.rows) > 0 && !slices.Contains(o.rows, r.name) {
			continue
		}
		// A row that fails should not cost the minutes that the others took.
		if err := r.run(b); err != nil {
			b.log.Print(err)
			b.verdict(r.name, r.description, text.Clip(err.Error(), 200), false)
		}
	}
	if _, err := io.WriteString(out, b.report()); err != nil {
		return err
	}
	if b.faults > 0 {
		return fmt.Errorf("missed targets and wrong answers: %d", b.faults)
	}
	return nil
}

func newBench(o options, progress io.Writer) *bench {
	return &bench{
		options: o, log: log.New(progress, "", log.Ltime), analyses: map[settings]*analysis{},
		targets: table{title: "Targets", header: []string{"trace", "target", "measured", "met"}},
		measurements: table{
			title: "Measurements",
			note: fmt.Sprintf("Each line is the median of up to %s with the trace in the page cache, and the most memory of any.\n", text.Plural(o.runs, "run")) +
				"Scalasca's CPU time and memory are summed over its processes. An answer is right if its counts and\n" +
				"totals equal the simulation's and its first finding is the planted one; halo.c has none planted.",
			header: []string{"trace", "command", "seconds (range)", "CPU", "peak memory", "read from disk", "million events/s", "scratch / trace", "answer"},
		},
	}
}

// prepare makes the directories and the binary. Commands run elsewhere, so paths become absolute.
func (b *bench) prepare() (err error) {
	for _, path := range []*string{&b.dir, &b.longpole, &b.scout, &b.profile} {
		if *path != "" {
			if *path, err = filepath.Abs(*path); err != nil {
				return err
			}
		}
	}
	if err := os.MkdirAll(b.dir, 0o750); err != nil {
		return err
	}
	if b.work, err = os.MkdirTemp(b.dir, "work-"); err != nil || b.longpole != "" {
		return err
	}
	b.log.Print("building longpole")
	b.longpole = filepath.Join(b.work, "longpole")
	return run(exec.Command("go", "build", "-o", b.longpole, "longpole/cmd/longpole"), "go build")
}

func (b *bench) report() string {
	out := fmt.Sprintf("Measured on %s of %s with %s of memory (%s/%s, %s).\n", text.Plural(runtime.NumCPU(), "core"),
		processor(), text.Bytes(memory.TotalMemory()), runtime.GOOS, runtime.GOARCH, runtime.Version())
	if b.scale != 1 {
		out += fmt.Sprintf("Sizes are scaled by %g, so this is a trial: the targets are set for the full sizes.\n", b.scale)
	}
	for _, t := range append([]*table{&b.targets, &b.measurements}, b.more...) {
		out += t.String()
	}
	return out
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // the name is optional
	for line := range strings.Lines(string(info)) {
		if key, name, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(name)
		}
	}
	return "an unnamed processor"
}

func (b *bench) scaled(n int) int { return max(1, int(math.Round(float64(n)*b.scale))) }

// pattern scales the events, and a large number of ranks to a power of two.
func (b *bench) pattern(name string, ranks, events int) pattern {
	if ranks > 64 {
		ranks = max(64, 1<<(bits.Len(uint(b.scaled(ranks)))-1))
	}
	return pattern{name, sim.Size{Ranks: ranks, Events: int64(b.scaled(events)), Seed: 1}}
}

// input is a trace that is ready to be measured.
type input struct {
	sim.Truth
	label              string
	bytes, largestFile int64
}

// input generates a trace unless it is there already, and warms it.
func (b *bench) input(s source) (input, error) {
	truth, err := prepared(s, b.dir, b.log)
	if err != nil {
		return input{}, err
	}
	in := input{Truth: truth}
	in.label = fmt.Sprintf("%s, %s ranks, %.4g million events", s.label(), text.Count(truth.Ranks), float64(truth.Events)/1e6)
	in.bytes, in.largestFile, err = warm(truth)
	return in, err
}

// settings says what to analyse and how. Zeros leave the choice to longpole.
type settings struct {
	source    source
	memoryMiB int
	shards    int
}

func (s settings) flags() (flags []string) {
	if s.memoryMiB > 0 {
		flags = append(flags, "--memory", strconv.Itoa(s.memoryMiB)+"MiB")
	}
	if s.shards > 0 {
		flags = append(flags, "--shards", strconv.Itoa(s.shards))
	}
	return flags
}

// analysis is a measured run of longpole analyze.
type analysis struct {
	input
	usage
	summary result.Summary
	store   string
}

func (a *analysis) perEvent() float64 { return a.wall / float64(a.Events) }

// fewFiles starts a command under the usual limit of open files, which it cannot raise.
var fewFiles = []string{"prlimit", "--nofile=1024:1024"}

// analyze measures longpole, and checks every run's answer.
func (b *bench) analyze(s settings) (*analysis, error) {
	if a := b.analyses[s]; a != nil {
		return a, nil
	}
	return b.analyzeInTurns(s, func(input) error { return nil })
}

// analyzeInTurns gives another its turn after each run.
func (b *bench) analyzeInTurns(s settings, other func(input) error) (*analysis, error) {
	in, err := b.input(s.source)
	if err != nil {
		return nil, err
	}
	a := &analysis{input: in, store: filepath.Join(b.work, "store-"+strconv.Itoa(len(b.analyses)))}
	name := strings.Join(append([]string{"longpole analyze"}, s.flags()...), " ")
	args := append([]string{b.longpole, "analyze", in.Trace, "--json", "--store", a.store, "--scratch", b.work}, s.flags()...)
	var wrong []string
	byWall := map[float64]result.Summary{}
	a.usage, err = repeat(b.runs, func() (usage, error) {
		if err := os.RemoveAll(a.store); err != nil {
			return usage{}, err
		}
		var out bytes.Buffer
		u, err := measure(command{fewFiles, args, &out}, b.work)
		if err != nil {
			return u, err
		}
		var summary result.Summary
		if err := json.Unmarshal(out.Bytes(), &summary); err != nil {
			return u, fmt.Errorf("reading what longpole printed: %w", err)
		}
		if byWall[u.wall] = summary; wrong == nil {
			wrong = disagreements(&summary, in.Truth)
		}
		return u, other(in)
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.label, err)
	}
	a.summary = byWall[a.wall]
	answer := "right"
	if wrong != nil {
		answer = "**wrong**: " + strings.Join(wrong, "; ")
		b.faults++
	}
	var scratch int64
	for _, stage := range a.summary.Stages {
		scratch += stage.ScratchBytes
	}
	b.note(in, name, a.usage, fmt.Sprintf("%.2g", float64(scratch)/float64(in.bytes)), answer)
	b.analyses[s] = a
	return a, nil
}

// other measures a command whose answer is not checked.
func (b *bench) other(in input, name string, c command) (usage, error) {
	u, err := repeat(b.runs, func() (usage, error) { return measure(c, b.work) })
	if err != nil {
		return u, fmt.Errorf("%s: %w", in.label, err)
	}
	b.note(in, name, u, "", "")
	return u, nil
}

func (b *bench) note(in input, name string, u usage, scratch, answer string) {
	rate := ""
	if in.Events > 0 {
		rate = fmt.Sprintf("%.3g", float64(in.Events)/1e6/u.wall)
	}
	b.measurements.add(in.label, "`"+name+"`", u.walls.String(), text.Seconds(u.cpu), text.Bytes(u.memory), text.Bytes(u.diskRead), rate, scratch, answer)
	b.log.Print(strings.Join(b.measurements.rows[len(b.measurements.rows)-1], " | "))
}

func (b *bench) verdict(trace, target, measured string, met bool) {
	word := "yes"
	if !met {
		word = "**no**"
		b.faults++
	}
	b.targets.add(trace, target, measured, word)
}

// atMost judges a ratio.
func (b *bench) atMost(trace, what string, ratio, limit float64) {
	b.verdict(trace, fmt.Sprintf("%s at most %g", what, limit), fmt.Sprintf("%.3g", ratio), ratio <= limit)
}
