package main

import (
	"bufio"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"longpole/internal/result"
	"longpole/internal/text"
)

//go:embed testdata/pingpong.c
var pingPongSource []byte

//go:embed testdata/threads.c
var threadsSource []byte

// recorderBench measures longpole record on two ranks, which need a core each.
type recorderBench struct {
	*bench
	solver string
}

var recorderRows = []struct {
	name string
	run  func(*recorderBench) error
}{
	{"pingpong", (*recorderBench).pingPong}, {"compute", (*recorderBench).compute}, {"threads", (*recorderBench).threads},
	{"python", (*recorderBench).python}, {"loop", (*recorderBench).closeLoop}, {"live", (*recorderBench).liveDelay},
}

func recordCommand() *cobra.Command {
	o := options{dir: os.TempDir(), scale: 1}
	var solver string
	cmd := &cobra.Command{
		Use:   "record",
		Short: "Measure what longpole record costs, and whether its advice holds",
		Long: `Measure longpole record beside an untraced run and EZTrace, and print Markdown tables. The exit
status is 1 if a target is missed. It needs two idle cores, Open MPI and EZTrace.

Rows:
  pingpong  time added to each call of a ping-pong
  compute   slowdown of a compute-bound solver
  threads   the same for two threads, of OpenMP and of POSIX
  python    the same for a Python program, which needs mpi4py and h5py
  loop      the predicted and the measured gain of the tutorial's fix
  live      how far record --live is behind the program`,
		Example: "  go run ./loadtest record",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return (&recorderBench{newBench(o, cmd.ErrOrStderr()), solver}).runAll(cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.longpole, "longpole", "", "binary to measure (default: build ./cmd/longpole)")
	flags.StringVar(&solver, "solver", "examples/reactor/reactor.c", "the tutorial's solver")
	flags.StringSliceVar(&o.rows, "rows", []string{"pingpong", "compute", "threads", "python", "loop", "live"}, "rows to run")
	flags.IntVar(&o.runs, "runs", 41, "runs of each command, taken in turns")
	return cmd
}

func (b *recorderBench) runAll(out io.Writer) (err error) {
	defer func() { err = errors.Join(err, os.RemoveAll(b.work)) }()
	if b.runs < 1 {
		return errors.New("--runs must be at least 1")
	}
	if err := b.prepare(); err != nil {
		return err
	}
	pingPong, threads := filepath.Join(b.work, "pingpong.c"), filepath.Join(b.work, "threads.c")
	if err := errors.Join(os.WriteFile(pingPong, pingPongSource, 0o600), os.WriteFile(threads, threadsSource, 0o600)); err != nil {
		return err
	}
	for program, source := range map[string]string{"pingpong": pingPong, "threads": threads, "reactor": b.solver} {
		if err := run(exec.Command("mpicc", "-O2", "-g", "-fopenmp", "-o", filepath.Join(b.work, program), source, "-lm"), "mpicc"); err != nil {
			return err
		}
	}
	b.targets.header[0] = "program"
	b.measurements = table{
		title: "Measurements", header: []string{"program", "run", "median", "fastest", "slowest"},
		note: fmt.Sprintf("Each program times its own main loop, in %s. Slowdown and gain are medians of the rounds' ratios.", text.Plural(b.runs, "run")),
	}
	for _, row := range recorderRows {
		if slices.Contains(b.rows, row.name) {
			if err := row.run(b); err != nil {
				return err
			}
		}
	}
	if _, err := io.WriteString(out, b.report()); err != nil || b.faults == 0 {
		return err
	}
	return fmt.Errorf("missed targets: %d", b.faults)
}

type variant struct {
	name string
	args []string
}

func onTwoCores(program ...string) []string {
	return append([]string{"mpirun", "--allow-run-as-root", "-n", "2", "--use-hwthread-cpus", "--bind-to", "hwthread",
		"--mca", "pml", "ob1", "--mca", "btl", "self,vader"}, program...)
}

func (b *recorderBench) recorded(command []string, flags ...string) []string {
	return slices.Concat([]string{b.longpole, "record", "--no-analyze", "--cache", b.work, "-o", "recording"}, flags, []string{"--"}, command)
}

var ownTime = regexp.MustCompile(`(?:after|total) ([\d.]+)`)

// timeOnce runs a command in an empty directory, and returns the time that it prints.
func (b *recorderBench) timeOnce(args []string) (float64, error) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = filepath.Join(b.work, "run")
	if err := errors.Join(os.RemoveAll(cmd.Dir), os.Mkdir(cmd.Dir, 0o750)); err != nil {
		return 0, err
	}
	printed, err := output(cmd)
	if err != nil {
		return 0, err
	}
	// A tracer that recorded nothing would look cheap.
	if anchors, _ := filepath.Glob(cmd.Dir + "/*/*.otf2"); len(anchors) == 0 && (args[0] == b.longpole || slices.Contains(args, "eztrace")) {
		return 0, fmt.Errorf("%v left no trace", args)
	}
	match := ownTime.FindSubmatch(printed)
	if match == nil {
		return 0, fmt.Errorf("%v printed no time: %s", args, printed)
	}
	return strconv.ParseFloat(string(match[1]), 64)
}

func middle(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// pairedRatio is the median of the rounds' ratios, which the machine's speed drops out of unless it changes within a round.
func pairedRatio(times, baseline []float64) float64 {
	ratios := make([]float64, len(times))
	for i := range ratios {
		ratios[i] = times[i] / baseline[i]
	}
	return middle(ratios)
}

// reactorSteps keeps a round short.
const reactorSteps = "200"

// compare runs the variants in turns, so that a slow spell of the machine hits all, and returns each one's times.
// If after is not nil, it is called once each variant's run has ended.
func (b *recorderBench) compare(program string, after func(variant int) error, variants ...variant) ([][]float64, error) {
	b.log.Print("measuring ", program)
	times := make([][]float64, len(variants))
	for range b.runs {
		for i, v := range variants {
			seconds, err := b.timeOnce(v.args)
			if err == nil && after != nil {
				err = after(i)
			}
			if err != nil {
				return nil, err
			}
			times[i] = append(times[i], seconds)
		}
	}
	for i, v := range variants {
		b.measurements.add(program, v.name, fmt.Sprintf("%.4f s", middle(times[i])), fmt.Sprintf("%.4f s", slices.Min(times[i])), fmt.Sprintf("%.4f s", slices.Max(times[i])))
	}
	return times, nil
}

func (b *recorderBench) pingPong() error {
	const trips, callsPerTrip = 300_000, 4
	program := []string{"../pingpong", strconv.Itoa(trips)}
	times, err := b.compare("ping-pong", nil,
		variant{"untraced", onTwoCores(program...)},
		variant{"EZTrace", onTwoCores(append([]string{"eztrace", "-t", "openmpi"}, program...)...)},
		variant{"record --no-call-paths", b.recorded(onTwoCores(program...), "--no-call-paths")},
		variant{"record", b.recorded(onTwoCores(program...))})
	if err != nil {
		return err
	}
	added := func(variant int) float64 {
		return (middle(times[variant]) - middle(times[0])) / (trips * callsPerTrip) * 1e9
	}
	measured := func(variant int) string {
		return fmt.Sprintf("%.0f ns a call against %.0f ns: %.2f times", added(variant), added(1), added(variant)/added(1))
	}
	b.verdict("ping-pong", "without call paths, no dearer than EZTrace", measured(2), added(2) <= added(1))
	b.verdict("ping-pong", "with call paths, at most 3 times as dear", measured(3), added(3) <= 3*added(1))
	return nil
}

func (b *recorderBench) compute() error {
	times, err := b.compare("balanced reactor", nil,
		variant{"untraced", onTwoCores("../reactor", "weighted", reactorSteps)},
		variant{"EZTrace", onTwoCores("eztrace", "-t", "openmpi", "../reactor", "weighted", reactorSteps)},
		variant{"record", b.recorded(onTwoCores("../reactor", "weighted", reactorSteps))})
	if err != nil {
		return err
	}
	slowdown := pairedRatio(times[2], times[0]) - 1
	b.verdict("balanced reactor", "under 2% slower", fmt.Sprintf("%+.1f%%; EZTrace %+.1f%%", 100*slowdown, 100*(pairedRatio(times[1], times[0])-1)), slowdown < 0.02)
	return nil
}

func (b *recorderBench) threads() error {
	for _, kind := range []variant{{"OpenMP threads", nil}, {"POSIX threads", []string{"posix"}}} {
		command := append([]string{"mpirun", "--allow-run-as-root", "-n", "1", "--bind-to", "none", "--mca", "pml", "ob1", "--mca", "btl", "self", "../threads"}, kind.args...)
		times, err := b.compare(kind.name, nil, variant{"untraced", command}, variant{"record", b.recorded(command)})
		if err != nil {
			return err
		}
		slowdown := pairedRatio(times[1], times[0]) - 1
		b.verdict(kind.name, "under 2% slower", fmt.Sprintf("%+.1f%%", 100*slowdown), slowdown < 0.02)
	}
	return nil
}

func (b *recorderBench) python() error {
	if err := os.CopyFS(b.work, appFiles); err != nil {
		return err
	}
	command := onTwoCores("-x", "OPENBLAS_NUM_THREADS=1", "/usr/bin/python3", "../apps/heat.py", "before")
	times, err := b.compare("heat.py", nil, variant{"untraced", command}, variant{"record", b.recorded(command)})
	if err != nil {
		return err
	}
	slowdown := pairedRatio(times[1], times[0]) - 1
	b.verdict("heat.py", "under 3% slower", fmt.Sprintf("%+.1f%%", 100*slowdown), slowdown < 0.03)
	return nil
}

func (b *recorderBench) closeLoop() error {
	var predictions []float64
	predict := func(variant int) error {
		if variant > 0 {
			return nil
		}
		var summary result.Summary
		printed, err := output(exec.Command(b.longpole, "analyze", "--json", "--store", filepath.Join(b.work, "store"), filepath.Join(b.work, "run", "recording")))
		if err := errors.Join(err, json.Unmarshal(printed, &summary)); err != nil {
			return err
		}
		if f := summary.Findings; len(f) == 0 || f[0].Kind != "load-imbalance" || !slices.Contains(f[0].CallPath, "react") {
			return fmt.Errorf("the first finding is not the imbalance of react: %+v", f)
		}
		predictions = append(predictions, summary.Findings[0].Gain/summary.Runtime)
		return nil
	}
	times, err := b.compare("reactor", predict,
		variant{"even rows, recorded", b.recorded(onTwoCores("../reactor", "even", reactorSteps))},
		variant{"even rows", onTwoCores("../reactor", "even", reactorSteps)},
		variant{"weighted rows", onTwoCores("../reactor", "weighted", reactorSteps)})
	if err != nil {
		return err
	}
	predicted, gain := middle(predictions), 1-pairedRatio(times[2], times[1])
	b.verdict("reactor", "the measured gain is within 10% of the predicted one",
		fmt.Sprintf("%.1f%% of the run against %.1f%%: %+.1f%%", 100*gain, 100*predicted, 100*(gain/predicted-1)), math.Abs(gain/predicted-1) <= 0.1)
	return nil
}

var liveLine = regexp.MustCompile(`^longpole: at ([\d.]+) s:`)

// liveDelay errs on the late side: it counts from before the launcher starts, and to the start of a window.
func (b *recorderBench) liveDelay() error {
	args := b.recorded(onTwoCores("../reactor", "even", "6000"), "--live")
	// A first, short run builds the recorder.
	if _, err := b.timeOnce(b.recorded(onTwoCores("../reactor", "even", "1"))); err != nil {
		return err
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = filepath.Join(b.work, "run")
	log, err := cmd.StderrPipe()
	if err := errors.Join(err, os.RemoveAll(filepath.Join(cmd.Dir, "recording"))); err != nil {
		return err
	}
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return err
	}
	var delays []float64
	for lines, shown := bufio.NewScanner(log), 0.0; lines.Scan(); {
		if match := liveLine.FindStringSubmatch(lines.Text()); match != nil {
			delays = append(delays, time.Since(start).Seconds()-shown)
			shown, _ = strconv.ParseFloat(match[1], 64)
		}
	}
	if err := cmd.Wait(); err != nil || len(delays) == 0 {
		return errors.Join(err, fmt.Errorf("%v showed %d windows", args, len(delays)))
	}
	b.verdict("reactor", "live results are at most 2 s behind",
		fmt.Sprintf("%.2f s at most, in %d windows", slices.Max(delays), len(delays)), slices.Max(delays) <= 2)
	return nil
}
