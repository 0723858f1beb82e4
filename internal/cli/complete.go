package cli

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"longpole/internal/text"
	"longpole/internal/view/report"
)

const (
	anyNumber = math.MaxInt
	// completionWait is how long the Tab key may wait for the store's lock.
	completionWait = 2 * time.Second
)

// addCompletionCommand adds cobra's own, except that a missing or unknown shell is wrong usage.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	cmd, _, err := root.Find([]string{"completion"})
	must(err)
	cmd.Example = "  source <(longpole completion bash)"
	cmd.RunE = func(*cobra.Command, []string) error { return errors.New("name a shell: bash, zsh, fish or powershell") }
}

// completeJobs offers job ids for a command's first few arguments.
func (a *app) completeJobs(most int) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		const directive = cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
		if len(args) >= most || a.readSettings(cmd) != nil {
			return nil, directive
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionWait)
		defer cancel()
		jobs, err := a.list(ctx)
		if err != nil || len(jobs) == 0 {
			return nil, directive
		}
		var offers []cobra.Completion
		offer := func(ref, description string) {
			if strings.HasPrefix(ref, typed) && !slices.Contains(args, ref) {
				offers = append(offers, cobra.CompletionWithDesc(ref, text.Safe(description)))
			}
		}
		offer("last", "the newest job")
		for _, s := range jobs {
			offer(s.Job, report.About(s))
		}
		offered := map[string]bool{"": true}
		for _, s := range jobs {
			if name := s.GivenName(); !offered[name] && name == text.Safe(name) {
				offered[name] = true
				offer(name, report.About(s))
			}
		}
		return offers, directive
	}
}

// completeRegions offers, for a flag of a command that takes a job, the regions that the job's report lists.
func (a *app) completeRegions(cmd *cobra.Command, flag, suffix string) {
	directive := cobra.ShellCompDirectiveNoFileComp
	if suffix != "" {
		directive |= cobra.ShellCompDirectiveNoSpace
	}
	must(cmd.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) == 0 || a.readSettings(cmd) != nil {
			return nil, directive
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionWait)
		defer cancel()
		summary, err := a.load(ctx, args[0], findAnalysis)
		if err != nil {
			return nil, directive
		}
		var offers []cobra.Completion
		for _, h := range slices.Concat(summary.CriticalPath, summary.Causes) {
			for _, region := range h.CallPath {
				if name := text.ShortName(region); strings.HasPrefix(name, typed) && name == text.Safe(name) && !summary.IsLibraryCall(name) {
					offers = append(offers, name+suffix)
				}
			}
		}
		slices.Sort(offers)
		return slices.Compact(offers), directive
	}))
}

func completeDirectory(cmd *cobra.Command, flag string) {
	must(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)))
}

// must is for errors that only a mistake in this package can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
