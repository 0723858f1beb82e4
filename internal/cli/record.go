package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/adrg/xdg"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"longpole/internal/job"
	"longpole/internal/record"
	"longpole/internal/record/journal"
	"longpole/internal/result"
	"longpole/internal/source"
	"longpole/internal/usermetric"
)

// exitStatus ends longpole, without a message, as the recorded command ended.
type exitStatus int

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// recording holds the flags of record.
type recording struct {
	record.Options
	noAnalyze bool
	live      bool
	watching  watching
	request   job.Request
	limits    resources
	show      presentation
}

func (a *app) recordCommand() *cobra.Command {
	r := &recording{Options: record.Options{
		Cache: filepath.Join(xdg.CacheHome, "longpole"), SamplePeriod: record.DefaultSamplePeriod,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Notify: notify,
	}}
	cmd := &cobra.Command{
		Use:   "record [flags] -- COMMAND [ARGUMENT...]",
		Short: "Trace an unmodified MPI program, and analyse the trace",
		Long: `Run a command that starts a dynamically linked MPI program, write an OTF2 trace of it,
and analyse that. The exit status is the command's, or 1 if that succeeds but
its trace or the job cannot be written.

The recorder is compiled with mpicc on first use. Compile the program with -g to
see files, lines and inlined functions. A run that is killed leaves a trace too.`,
		Example: `  longpole record -- mpirun -np 64 ./app input.dat
  longpole record --live --metrics steps.metrics -- mpirun -np 64 ./app
  longpole record -o run1 --no-analyze --max-size 2GiB -- srun ./app
  longpole record --cc mpicc.mpich --exclude 'get_*' -- mpiexec.mpich -n 4 ./app`,
		Args: func(cmd *cobra.Command, args []string) error {
			return arguments("COMMAND")(cmd, args[:min(len(args), 1)])
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			r.Command, r.Name = args, a.name
			// A server named in the environment does not ask for live results, but these flags do.
			r.live = r.live || slices.ContainsFunc([]string{"every", "nats", "owner"}, cmd.Flags().Changed) || r.watching.web
			return a.record(cmd.Context(), r)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.SetInterspersed(false)
	flags.VarP(value(&r.Dir, parseName), "output", "o", "record into `DIR`, which all nodes must see (default: longpole-DATE-TIME)")
	addNameFlag(cmd, &a.name)
	flags.BoolVar(&r.noAnalyze, "no-analyze", false, "only write the trace")
	flags.Var(repeated(&r.Exclude, record.CheckPattern), "exclude", "give the time of functions that match `PATTERN` to their callers (repeatable)")
	addDebugDirFlag(cmd, &r.DebugDirs)
	flags.Var(value(&r.MaxBytes, parseCap), "max-size", "stop recording before the directory takes `SIZE`, such as 2GiB")
	flags.BoolVar(&r.NoCallPaths, "no-call-paths", false, "record MPI calls and longpole.h only: no stacks, samples or functions")
	flags.Var(value(&r.SamplePeriod, parsePeriod), "sample-period", "sample each `TIME` of CPU time, or with 0 never (default: each tick of the kernel)")
	flags.Var(value(&r.CC, parseName), "cc", "build the recorder with this MPI C `COMPILER` (default: mpicc)")
	flags.Var(value(&r.Cache, parseName), "cache", "keep the built recorder in `DIR`, which all nodes must see (default: in the user's cache)")
	completeDirectory(cmd, "cache")
	flags.BoolVar(&r.live, "live", false, "show results on standard error while the program runs")
	r.watching.addFlags(cmd)
	addScopeFlags(cmd, &r.request)
	r.watching.rememberMetricsFile(cmd, &r.request.Metrics)
	r.show.addFlags(cmd)
	r.limits.addFlags(cmd)
	return cmd
}

// record lets nothing hide the status of a command that has failed.
func (a *app) record(ctx context.Context, r *recording) error {
	if r.Dir == "" {
		r.Dir = unusedName(time.Now().Format("longpole-20060102-150405"))
	}
	// A reader that has gone, as with | head, must not end record before the trace is written.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)
	var audience *audience
	var page *livePage // It is set if it is to lead to the job.
	if r.live {
		var err error
		log := newLiveLog(os.Stderr, "longpole: ")
		if audience, err = a.invite(ctx, r.Dir, &r.watching, func(u *result.Update) error {
			_ = log.show(u) // The page and NATS go on without it.
			return nil
		}); err != nil {
			return failure{err}
		}
		defer audience.close()
		if !r.noAnalyze && audience.page != nil {
			page = audience.page
			page.Expect()
		}
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, append(stopSignals(), syscall.SIGUSR1, syscall.SIGUSR2)...)
	defer signal.Stop(signals)
	run, err := record.Start(ctx, r.Options)
	if err != nil {
		return failure{err}
	}
	stopWatching := audience.watchAlongside(ctx)
	status := await(run, signals)
	stopWatching()

	// The signal that ended a stuck run must not also cancel its analysis, but a later one may.
	ctx, stop := signal.NotifyContext(context.WithoutCancel(ctx), stopSignals()...)
	defer stop()
	summary, err := a.finishRecording(ctx, r)
	if err != nil && !errors.Is(err, syscall.EPIPE) {
		notify(err.Error())
		status = cmp.Or(status, exitFailed)
	} else if status == exitDone && journal.BreaksOff(r.Dir) {
		status = exitFailed
	}
	if page != nil && a.leadToJob(ctx, page, r.limits, summary, err) {
		page.stayWhileUsed(ctx)
	}
	return exitStatus(status)
}

func unusedName(name string) string {
	for n, candidate := 2, name; ; n++ {
		if _, err := os.Lstat(candidate); err != nil {
			return candidate
		}
		candidate = fmt.Sprint(name, "-", n)
	}
}

// await passes signals on until the command ends. A launcher that gets one twice quits without cleaning up.
func await(run *record.Run, signals <-chan os.Signal) int {
	ended := make(chan int)
	go func() { ended <- run.Wait() }()
	for passed := map[os.Signal]time.Time{}; ; {
		select {
		case status := <-ended:
			return status
		case s := <-signals:
			if time.Since(passed[s]) > time.Second && (s != os.Interrupt || !inForeground()) {
				passed[s] = time.Now()
				run.Signal(s)
			}
		}
	}
}

// inForeground reports whether the terminal sends Ctrl-C to this process's group, which the command is in too.
func inForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close() //nolint:errcheck // Nothing was written.
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}

// finishRecording returns the summary, if there is one, even if it cannot be printed.
func (a *app) finishRecording(ctx context.Context, r *recording) (summary *result.Summary, err error) {
	r.request.Trace, err = traceRef(ctx, r.Dir)
	if errors.Is(err, journal.ErrEmpty) {
		return nil, errors.Join(errors.New("nothing was recorded: no process got through MPI_Init or MPI_Session_init with the recorder loaded.\n"+
			"The program must be linked dynamically, to the MPI of --cc"), record.Discard(r.Dir))
	} else if err != nil {
		return nil, fmt.Errorf("%w\nThe recording is kept. Once that is put right, or from a copy elsewhere, run 'longpole analyze %s'", err, r.Dir)
	}
	notify("the trace is in " + r.Dir)
	if r.noAnalyze {
		return nil, nil
	}
	if r.live && r.watching.metrics != nil {
		r.takeEditedMetrics()
	}
	if summary, err = a.run(ctx, r.limits, r.request); err != nil {
		return nil, err
	}
	return summary, r.show.print(ctx, summary)
}

func (r *recording) takeEditedMetrics() {
	edited, err := r.watching.metrics()
	if err == nil {
		_, err = usermetric.Parse(edited)
	}
	if err != nil {
		notify("the analysis uses the metrics file as it was at the start: " + err.Error())
		return
	}
	r.request.Metrics = edited
}

// traceRef turns an argument into what a request names. A recording whose trace
// is missing or behind, because record was killed or is still running, gets one first.
// If it cannot be written to, the job reads its journals.
func traceRef(ctx context.Context, arg string) (string, error) {
	if journal.IsRecording(arg) {
		warnings, err := journal.Convert(ctx, arg)
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
			return source.Ref(filepath.Join(arg, journal.Subdirectory))
		} else if err != nil {
			return "", err
		}
		for _, warning := range warnings {
			notify(warning)
		}
	}
	return source.Ref(arg)
}

func addDebugDirFlag(cmd *cobra.Command, to *[]string) {
	cmd.Flags().Var(repeated(to, parseDebugDir), "debug-dir", "name a recording's functions by the debugging files in `DIR` (repeatable)")
	completeDirectory(cmd, "debug-dir")
}

func parseDebugDir(arg string) (string, error) {
	if info, err := os.Stat(arg); err != nil || !info.IsDir() || strings.Contains(arg, "\n") {
		return "", errors.New("want a directory that exists")
	}
	return filepath.Abs(arg)
}

// renameFunctions has a recording's trace written anew, if there are debugging files to look for.
func renameFunctions(recording string, debugDirs []string) error {
	if len(debugDirs) == 0 {
		return nil
	}
	if !journal.IsRecording(recording) {
		return fmt.Errorf("--debug-dir needs the directory that longpole record has made, with its %s folder, and %s is none", journal.Subdirectory, recording)
	}
	return journal.UseDebugDirs(recording, debugDirs)
}

func headerCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "header",
		Short:   "Print longpole.h, with which a program names its regions and steps",
		Example: "  longpole header > longpole.h",
		Args:    arguments(),
		RunE:    action(func(ctx context.Context, _ []string) error { return printText(ctx, record.Header) }),
	}
}
