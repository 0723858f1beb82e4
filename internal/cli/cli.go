// Package cli is longpole's command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/adrg/xdg"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"longpole/internal/cluster/local"
	"longpole/internal/text"
)

const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// patience is how long further signals are ignored after the first. Wrappers such as
// timeout and srun deliver one signal twice, which must not cut the cleaning up short.
const patience = 3 * time.Second

// Main runs the command in os.Args and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals()...)
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(patience, stop) })

	cmd, err := newRoot().ExecuteContextC(ctx)
	var status exitStatus
	switch {
	case err == nil:
		return exitDone
	case errors.As(err, &status):
		return int(status)
	case ctx.Err() != nil:
		notify("interrupted")
		return exitFailed
	case errors.As(err, new(failure)):
		notify(err.Error())
		return exitFailed
	}
	notify(fmt.Sprintf("%s\nSee '%s --help'.", strings.TrimSpace(err.Error()), cmd.CommandPath()))
	return exitUsage
}

func stopSignals() []os.Signal {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// Catching a hang-up that is ignored would undo nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}

// notify tells the user something that is not a result.
func notify(message string) {
	prefix := "longpole: "
	for line := range strings.Lines(message) {
		if line = strings.TrimSpace(line); line != "" {
			fmt.Fprintln(os.Stderr, prefix+text.Safe(line))
			prefix = "  "
		}
	}
}

// failure marks an error that arose in doing what was asked. Any other is wrong usage.
type failure struct{ error }

func action(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := run(cmd.Context(), args); err != nil && !errors.Is(err, local.ErrHelped) {
			return failure{err}
		}
		return nil
	}
}

// app holds the flags that all commands share.
type app struct {
	store   string
	verbose bool
	// name is for the job that the command makes.
	name string
	remote
}

func newRoot() *cobra.Command {
	a := &app{store: filepath.Join(xdg.DataHome, "longpole")}
	root := &cobra.Command{
		Use:   "longpole",
		Short: "Find what made an MPI run slow, where in the source, and what a fix would gain",
		Long: `Longpole reads the trace of an MPI run and says what made it slow, where in the source,
and how much a fix would gain.

Each analysis is stored as a job. JOB is a job's name, its id, the start of that, or "last".
Each flag can be set by a variable instead: --with-workers by LONGPOLE_WITH_WORKERS, and so on.`,
		Example: `  longpole analyze scorep-run/traces.otf2
  longpole whatif last --speedup 'solve=2'`,
		Version:           version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return a.readSettings(cmd) },
	}
	root.SetVersionTemplate("longpole {{.Version}}\n")
	flags := root.PersistentFlags()
	flags.Var(value(&a.store, parseName), "store", "keep jobs in `DIR` (default: in the user's data directory)")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "log what is going on to standard error")
	completeDirectory(root, "store")
	a.addFlags(root)
	root.AddCommand(a.viewCommand(), a.profileCommand(), a.stepsCommand())
	root.AddCommand(a.submitCommand(), a.statusCommand(), a.cancelCommand(), a.backupCommand(), a.restoreCommand())
	root.AddCommand(
		a.analyzeCommand(), a.whatIfCommand(), a.reportCommand(), a.diffCommand(), a.scalingCommand(),
		a.exportCommand(), a.jobsCommand(), a.removeCommand(), versionCommand(),
	)
	root.AddCommand(a.serveCommand(), a.coordinatorCommand(), a.workerCommand())
	root.AddCommand(a.recordCommand(), a.watchCommand(), headerCommand())
	addCompletionCommand(root)
	return root
}

// variable names the environment variable that stands for a flag.
func variable(flag string) string {
	return "LONGPOLE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// readEnvironment sets the flags that were not given from their variables.
// A flag that can be repeated takes one value from each line.
func readEnvironment(cmd *cobra.Command) error {
	var errs []error
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		setting := os.Getenv(variable(f.Name))
		// LONGPOLE_VERSION is what an environment module would set to name the installed release.
		if f.Changed || setting == "" || f.Name == "help" || f.Name == "version" {
			return
		}
		for line := range strings.SplitSeq(strings.TrimSuffix(setting, "\n"), "\n") {
			if err := cmd.Flags().Set(f.Name, line); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", variable(f.Name), err))
			}
		}
	})
	return errors.Join(errs...)
}

// arguments demands exactly the named arguments.
func arguments(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > len(names) {
			return fmt.Errorf("unexpected argument %q; usage: %s", args[len(names)], cmd.UseLine())
		}
		for i, name := range names {
			if i >= len(args) || args[i] == "" {
				return fmt.Errorf("%s is missing; usage: %s", name, cmd.UseLine())
			}
		}
		return nil
	}
}
