package main

import (
	"embed"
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
	"strings"

	"github.com/spf13/cobra"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/view/profile"
)

//go:embed apps
var appFiles embed.FS

// An app is a case of apps/run.sh, with what is true of it.
type app struct {
	name, program string
	// first is matched against the first finding's kind, ranks, title and evidence. Each of has is matched against the JSON report, and lacks must not be.
	first, lacks string
	has          []string
	timers       []timer
	// fixed is set if run.sh has that variant, which whatIf models, or else the first finding's own what-if.
	fixed  bool
	whatIf []string
}

// A timer is the program's own time for a function, whose greatest is taken on both sides. threads divides the profile's sum.
type timer struct {
	printed, function string
	threads           float64
}

// Offsets are those of Debian 12's builds.
var apps = []app{
	{
		name: "slow-dump", program: "LAMMPS", first: `^serial-io \[0\] fwrite in LAMMPS_NS::Dump::write`, lacks: `"title": "[^"]*FixNVE`,
		timers: []timer{{`Output +\|.*\| (\S+) +\|.*\|`, "LAMMPS_NS::Output::write", 1}, {`Pair +\|.*\| (\S+) +\|.*\|`, "LAMMPS_NS::PairLJCut::compute", 1}},
		// The dump before the first step does not pass through Output::write.
		fixed: true, whatIf: []string{"--speedup", "Output::write=1000", "--speedup", "Output::setup=1000"},
	},
	{
		name: "k-points", program: "Quantum ESPRESSO", first: `^load-imbalance \[0\]`, lacks: `is called`, fixed: true,
		timers: []timer{{`c_bands +:.*CPU +(\S+)s WALL`, "pw.x+0x17fd40", 1}, {`h_psi +:.*CPU +(\S+)s WALL`, "pw.x+0x1fb020", 1}},
	},
	{
		name: "checkpoint", program: "mpi4py, h5py", first: `^serialization \[0\] checkpoint \(heat.py:20\), in libz,`, fixed: true,
		has: []string{`"count": 100,`}, timers: []timer{{`'checkpoint': ([\d.]+)`, "checkpoint", 1}, {`'sweep': ([\d.]+)`, "sweep", 1}},
	},
	{
		name: "parallel-hdf5", program: "mpi4py, h5py", first: `^io-on-path .* in checkpoint \(heat.py:\d+\).* moves 160 MiB`,
		timers: []timer{{`'checkpoint': ([\d.]+)`, "checkpoint", 1}},
	},
	{
		name: "suite", program: "HPCC", first: `^time-in-mpi .* Polling takes`, has: []string{`hpcc is stripped`, `(?s)"MPI_Testany"\s*\],\s*"source": "hpcc\+0x146f5"`, `"hpcc\+0x1c14d"`},
		timers: []timer{{`MPIRandomAccess_time=(\S+)`, "hpcc+0x14540", 1}, {`MPIRandomAccess_LCG_time=(\S+)`, "hpcc+0x1bf70", 1}},
	},
	{
		name: "pme-rank", program: "GROMACS", first: `^load-imbalance \[0\] nbnxm_kernel\w+ on rank 0 holds up the other job, on rank 1`, has: []string{`"kind": "groups"`}, fixed: true,
		timers: []timer{{`\n Force +\d+ +\d+ +\d+ +(\S+)`, "nonbonded_verlet_t::dispatchNonbondedKernel", 1}, {`\n PME mesh \* +\d+ +\d+ +\d+ +(\S+)`, "gmx_pme_do", 1}},
	},
	{
		name: "threads", program: "GROMACS", first: `^thread-imbalance|^hot-spot|^lock-contention`, has: []string{`"threads": 2,`},
		timers: []timer{{`\n Force +\d+ +\d+ +\d+ +(\S+)`, "nonbonded_verlet_t::dispatchNonbondedKernel", 2}},
	},
	{
		name: "spectra", program: "Meep", first: `^serialization \[0\] waveguide.py:\d+, in meep::dft_chunk::update_dft of libmeep`, fixed: true,
		timers: []timer{{`most (\S+)`, "meep::fields::update_dfts", 1}, {`curl (\S+)`, "meep::fields::step_db", 1}},
	},
	{
		name: "water", program: "GPAW", first: `^hot-spot|^load-imbalance|^serialization`, has: []string{`water.py:7, in [\w.]+ of gpaw, is a hot spot`},
		timers: []timer{{`\n Davidson: +(\S+)`, "gpaw.Eigensolver.iterate", 1}, {`\n Density: +(\S+)`, "gpaw.Density.update", 1}},
	},
	{
		name: "silicon", program: "Elk", first: `^load-imbalance \[0\]`,
		timers: []timer{{`matrix set up *: +(\S+)\s+first-variational eigenvalue equation *: +(\S+)`, "elk-lapw+0x1f1cc0", 1}},
	},
}

// appBench records real applications, and holds what longpole says against their own timers.
type appBench struct{ *bench }

func appsCommand() *cobra.Command {
	o := options{dir: os.TempDir(), scale: 1}
	var names []string
	for _, a := range apps {
		names = append(names, a.name)
	}
	cmd := &cobra.Command{
		Use:   "apps",
		Short: "Check findings, profiles and predictions on real applications",
		Long: `Record real applications on two ranks, and compare what longpole says with their own timers and with
runs in which the fault is fixed. The exit status is 1 if a target is missed. It needs two idle cores, and
Debian 12's lammps, quantum-espresso, quantum-espresso-data, gromacs, hpcc, python3-mpi4py,
python3-h5py-mpi, python3-meep-openmpi, gpaw, elk-lapw and linux-perf.`,
		Example: "  go run ./loadtest apps --rows k-points",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return appBench{newBench(o, cmd.ErrOrStderr())}.runAll(cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.longpole, "longpole", "", "binary to measure (default: build ./cmd/longpole)")
	flags.StringSliceVar(&o.rows, "rows", names, "cases to run")
	flags.IntVar(&o.runs, "runs", 5, "runs of each case, in turns with its fixed variant")
	return cmd
}

func (b appBench) runAll(out io.Writer) (err error) {
	defer func() { err = errors.Join(err, os.RemoveAll(b.work)) }()
	if b.runs < 1 {
		return errors.New("--runs must be at least 1")
	}
	if err := b.prepare(); err != nil {
		return err
	}
	if err := os.CopyFS(b.work, appFiles); err != nil {
		return err
	}
	b.targets.header[0], b.measurements = "case", table{}
	for _, name := range b.rows {
		at := slices.IndexFunc(apps, func(a app) bool { return a.name == name })
		if at < 0 {
			return fmt.Errorf("there is no case %q: see --help", name)
		}
		if err := b.measure(&apps[at]); err != nil {
			b.verdict(name, "it runs", err.Error(), false)
		}
	}
	if _, err := io.WriteString(out, b.report()); err != nil || b.faults == 0 {
		return err
	}
	return fmt.Errorf("missed targets: %d", b.faults)
}

// appRun is one recording, with what the program printed and longpole's report in JSON.
type appRun struct {
	result.Summary
	printed, report string
}

func (b appBench) ask(answer any, args ...string) (string, error) {
	printed, err := output(exec.Command(b.longpole, append(args, "--json", "--store", filepath.Join(b.work, "store"))...))
	if err != nil {
		return "", err
	}
	return string(printed), json.Unmarshal(printed, answer)
}

func (b appBench) record(name ...string) (r appRun, err error) {
	cmd := exec.Command("bash", append([]string{filepath.Join(b.work, "apps", "run.sh")}, name...)...)
	cmd.Dir, cmd.Env = filepath.Join(b.work, "run"), append(os.Environ(), "LONGPOLE="+b.longpole, "LONGPOLE_CACHE="+b.work)
	if err := errors.Join(os.RemoveAll(cmd.Dir), os.Mkdir(cmd.Dir, 0o750)); err != nil {
		return r, err
	}
	printed, err := output(cmd)
	if r.printed = string(printed); err == nil {
		r.report, err = b.ask(&r.Summary, "analyze", filepath.Join(cmd.Dir, strings.Join(name, "-")))
	}
	return r, err
}

// wrong says how a report differs from the truth, or is empty.
func (a *app) wrong(r *appRun) string {
	if len(r.Findings) == 0 {
		return "there is no finding"
	}
	if f := r.Findings[0]; !regexp.MustCompile(a.first).MatchString(fmt.Sprintln(f.Kind, f.Ranks, f.Title, f.Evidence)) {
		return "the first finding is: " + f.Title
	}
	for _, pattern := range a.has {
		if !regexp.MustCompile(pattern).MatchString(r.report) {
			return "nothing matches " + pattern
		}
	}
	if a.lacks != "" {
		return regexp.MustCompile(a.lacks).FindString(r.report)
	}
	return ""
}

// greatestPrinted adds up the numbers of each match. It is NaN if the program has printed no such number.
func greatestPrinted(printed, pattern string) float64 {
	greatest := math.NaN()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(printed, -1) {
		var sum float64
		for _, number := range match[1:] {
			value, _ := strconv.ParseFloat(number, 64) // Without it, the figure is missed.
			sum += value
		}
		if !(sum < greatest) {
			greatest = sum
		}
	}
	return greatest
}

// appFigures has each run's.
type appFigures struct {
	wrong []string
	// ratios is by timer.
	ratios                               []series
	predicted, gained, waiting, spinning series
}

func (b appBench) measure(a *app) error {
	b.log.Print("measuring ", a.name)
	f := appFigures{ratios: make([]series, len(a.timers))}
	for range b.runs {
		if err := b.measureOnce(a, &f); err != nil {
			return err
		}
	}
	name := a.name + " (" + a.program + ")"
	b.verdict(name, "the report is right", strings.Join(append([]string{fmt.Sprintf("in %d of %d runs", b.runs-len(f.wrong), b.runs)}, slices.Compact(f.wrong)...), "; "), len(f.wrong) == 0)
	for i, t := range a.timers {
		b.verdict(name, "`"+t.function+"` within 10% of its timer", f.ratios[i].String()+" times", math.Abs(f.ratios[i].median()-1) <= 0.1)
	}
	if a.fixed {
		b.verdict(name, "the what-if within 10 points of the fix", fmt.Sprintf("%s%% against %s%%", f.predicted, f.gained), math.Abs(f.predicted.median()-f.gained.median()) <= 10)
	}
	if len(f.spinning) > 0 {
		b.verdict(name, "threads' losses within 5 points of libgomp's share in perf", fmt.Sprintf("%s%% against %s%%", f.waiting, f.spinning), math.Abs(f.waiting.median()-f.spinning.median()) <= 5)
	}
	return nil
}

func (b appBench) measureOnce(a *app, f *appFigures) error {
	r, err := b.record(a.name)
	if err != nil {
		return err
	}
	if wrong := a.wrong(&r); wrong != "" {
		f.wrong = append(f.wrong, wrong)
	}
	var functions profile.Profile
	if _, err := b.ask(&functions, "profile", r.Job); err != nil {
		return err
	}
	for i, t := range a.timers {
		at := slices.IndexFunc(functions.Functions, func(f profile.Function) bool { return f.Name == t.function })
		if at < 0 {
			return fmt.Errorf("the profile has no %s", t.function)
		}
		f.ratios[i] = append(f.ratios[i], functions.Functions[at].Inclusive.Most/t.threads/greatestPrinted(r.printed, t.printed))
	}
	if spinning := greatestPrinted(r.printed, `([\d.]+)% +libgomp`); spinning > 0 {
		f.spinning, f.waiting = append(f.spinning, spinning), append(f.waiting, 100*(1-r.Totals[metric.ThreadsFactor]))
	}
	if !a.fixed {
		return nil
	}
	whatIf, prediction := a.whatIf, result.Summary{}
	if whatIf == nil {
		whatIf = []string{"--finding", "1"}
	}
	if _, err := b.ask(&prediction, append([]string{"whatif", r.Job}, whatIf...)...); err != nil {
		return err
	}
	fixed, err := b.record(a.name, "fixed")
	f.predicted, f.gained = append(f.predicted, 100*(1-prediction.Predicted/r.Runtime)), append(f.gained, 100*(1-fixed.Runtime/r.Runtime))
	return err
}
