// Loadtest generates traces of simulated MPI programs, and measures longpole on them beside its peers.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"longpole/internal/testing/sim"
)

func main() {
	if rootCommand().Execute() != nil {
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               "loadtest",
		Short:             "Generate traces and run longpole's benchmarks",
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(generateCommand(), benchCommand(), recordCommand(), appsCommand(), faultsCommand(), loadCommand(), workersCommand(), throttledCommand())
	return root
}

func defaultTraces() string { return filepath.Join(os.TempDir(), "longpole-bench") }

func generateCommand() *cobra.Command {
	var (
		size      sim.Size
		ranksEach int
	)
	long := "Simulate a program with noise and a planted delay, and write its trace into DIR.\n" +
		"Its true waits and culprit are printed, and saved as DIR/" + truthFile + ".\n\nPatterns:"
	for _, p := range sim.Patterns {
		long += fmt.Sprintf("\n  %-14s %s", p.Name, p.Description)
	}
	long += fmt.Sprintf("\n  %-14s %s", trainingName, trainingDescription)
	cmd := &cobra.Command{
		Use:     "generate PATTERN DIR",
		Short:   "Write the trace of a simulated program",
		Long:    long,
		Example: "  go run ./loadtest generate halo halo-4096 --ranks 4096 --events 10000000",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			var s source = pattern{args[0], size}
			switch {
			case ranksEach < 0:
				return fmt.Errorf("--sion is a number of ranks, not %d", ranksEach)
			case args[0] == trainingName && ranksEach > 0:
				return fmt.Errorf("--sion is for OTF2, which %s does not write", trainingName)
			case args[0] == trainingName:
				s = training{size}
			case ranksEach > 0:
				s = contained{pattern{args[0], size}, ranksEach}
			}
			truth, err := generate(s, args[1])
			if err != nil {
				return err
			}
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(truth)
		},
	}
	cmd.Flags().IntVar(&size.Ranks, "ranks", 64, "number of ranks")
	cmd.Flags().Int64Var(&size.Events, "events", 1_000_000, "approximate number of events")
	cmd.Flags().IntVar(&ranksEach, "sion", 0, "write SION containers of up to so many `ranks` each, instead of two files a rank")
	cmd.Flags().Uint64Var(&size.Seed, "seed", 1, "seed of the noise and of the choice of culprit")
	return cmd
}

func benchCommand() *cobra.Command {
	var o options
	long := "Measure longpole beside its peers, check its answers against the simulations, and print\n" +
		"Markdown tables. The exit status is 1 if an answer is wrong or a target is missed.\n" +
		"It needs Linux, GNU time, prlimit, cc, and OTF2's library and tools; with --scout, Open MPI; with --profile, jq.\n\nRows:"
	for _, r := range rows {
		long += fmt.Sprintf("\n  %-12s %s", r.name, r.description)
	}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Run the benchmarks",
		Long:  long,
		Example: "  go run ./loadtest bench --scout /opt/scalasca/bin/scout.mpi\n" +
			"  go run ./loadtest bench --rows halo,patterns --scale 0.1",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runBench(o, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.dir, "dir", defaultTraces(), "where traces are generated, kept and reused")
	flags.StringVar(&o.longpole, "longpole", "", "binary to measure (default: build ./cmd/longpole)")
	flags.StringVar(&o.scout, "scout", "", "Scalasca's scout.mpi; without it, Scalasca is not measured")
	flags.StringVar(&o.profile, "profile", "", "the gzipped PyTorch profile many-nccl-1-of-2; without it, its row is not measured")
	flags.StringSliceVar(&o.rows, "rows", nil, "rows to run (default: all)")
	flags.StringSliceVar(&o.largePatterns, "large-patterns", []string{"halo"}, "patterns of the rows with 65,536 ranks")
	flags.Float64Var(&o.scale, "scale", 1, "factor on all event counts and the large rank counts, for a quick trial")
	flags.IntVar(&o.runs, "runs", 5, "most runs of a command; slow ones get fewer")
	return cmd
}
