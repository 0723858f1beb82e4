package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"longpole/internal/record/journal"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/view/report"
)

// watching holds the flags that watch and record share.
type watching struct {
	every       time.Duration
	web         bool
	port        int
	nats        natsFlags
	owner       string
	metricsFile string
	// metrics returns its present text.
	metrics func() (string, error)
}

func (w *watching) addFlags(cmd *cobra.Command) {
	w.every = time.Second
	flags := cmd.Flags()
	flags.Var(value(&w.every, parseEvery), "every", "analyse the running program in windows of `TIME` (default: 1s)")
	flags.BoolVar(&w.web, "web", false, "show the running program on a page too, and print its address")
	flags.Var(value(&w.port, countUpTo(maxPort)), "port", "with --web, listen on port `N` (default: any that is free)")
	w.nats.addFlags(cmd)
	flags.Var(value(&w.owner, parseName), "owner", "with --nats, publish as `USER` (default: the NATS user, or your login name)")
}

// rememberMetricsFile makes the command's --metrics name the file to follow, too. That flag reads it into first.
func (w *watching) rememberMetricsFile(cmd *cobra.Command, first *string) {
	flag := cmd.Flags().Lookup("metrics")
	read := flag.Value
	flag.Value = setter(func(path string) error {
		w.metricsFile, w.metrics = path, func() (string, error) { return readMetricsText(path) }
		// A pipe can be read only once.
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			w.metrics = func() (string, error) { return *first, nil }
		}
		return read.Set(path)
	})
}

func (a *app) watchCommand() *cobra.Command {
	var (
		w       watching
		asJSON  bool
		metrics string
	)
	cmd := &cobra.Command{
		Use:   "watch DIR",
		Short: "Follow a recording while its program runs",
		Long: `Show the efficiency, waits, critical path and top cause of a program that longpole record
is running, each second until it ends. If it hangs, say which ranks wait for which.

The metrics file is read again each second, so you can edit it meanwhile.`,
		Example: `  longpole watch run1
  longpole watch run1 --web --metrics steps.metrics
  longpole watch run1 --json | jq .window.totals.parallel_efficiency`,
		Args: arguments("DIR"),
		RunE: action(func(ctx context.Context, args []string) error {
			out := interruptible{ctx, os.Stdout}
			show := newLiveLog(out, "").show
			if asJSON {
				show = func(u *result.Update) error { return printLine(out, u) }
			} else if terminalWidth(os.Stdout) > 0 && os.Getenv("TERM") != "dumb" {
				show = (&liveScreen{to: out}).show
			}
			return a.watchRecording(ctx, args[0], &w, show)
		}),
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().Var(value(&metrics, readMetrics), "metrics", "also compute the metrics and alerts that `FILE` defines")
	w.rememberMetricsFile(cmd, &metrics)
	addJSONFlag(cmd, &asJSON)
	w.addFlags(cmd)
	return cmd
}

func (a *app) watchRecording(ctx context.Context, dir string, w *watching, show func(*result.Update) error) error {
	if !journal.IsRecording(dir) {
		return fmt.Errorf("%s is not a directory that 'longpole record' has made; for any other trace, use 'longpole analyze'", dir)
	}
	audience, err := a.invite(ctx, dir, w, show)
	if err != nil {
		return err
	}
	defer audience.close()
	if !journal.HasStarted(dir) {
		notify("waiting for the program to get through MPI_Init")
	}
	var asked <-chan struct{}
	if w.web {
		asked = audience.page.Offer()
	}
	if err = audience.watch(ctx); err == nil && w.web {
		notify("the recording has ended; Ctrl-C ends the page")
		select {
		case <-asked:
			summary, err := a.jobOfRecording(ctx, dir)
			a.leadToJob(ctx, audience.page, resources{}, summary, err)
		case <-ctx.Done():
		}
		<-ctx.Done()
	}
	if ctx.Err() != nil {
		return nil // That is how a user stops watching.
	}
	return err
}

func printLine(to io.Writer, u *result.Update) error {
	encoded, err := json.Marshal(u)
	if err == nil {
		_, err = to.Write(append(text.SafeJSON(encoded), '\n'))
	}
	return err
}

// liveScreen draws each update over the one before.
type liveScreen struct {
	to io.Writer
	// drawn is the number of lines that the cursor is below the start.
	drawn int
	// window is the latest update with any run time.
	window *result.Update
}

func (s *liveScreen) show(u *result.Update) error {
	shown := *u
	if u.Window.Runtime > 0 {
		s.window = u
	} else if w := s.window; w != nil {
		shown.Window, shown.Waits, shown.CriticalPath, shown.Cause = w.Window, w.Waits, w.CriticalPath, w.Cause
	}
	lines := slices.Collect(strings.Lines(report.LiveScreen(&shown, pageStyle())))
	if _, height, err := term.GetSize(int(os.Stdout.Fd())); err == nil && height > 1 && !u.Last {
		lines = lines[:min(len(lines), height-1)]
	}
	const up, eraseLine, eraseBelow, noWrap, wrap = "\x1b[%dF", "\x1b[2K", "\x1b[J", "\x1b[?7l", "\x1b[?7h"
	// To erase all from the top line on would make some terminals save each screenful.
	screen := eraseLine + lines[0] + eraseBelow + strings.Join(lines[1:], "")
	if s.drawn > 0 {
		screen = fmt.Sprintf(up, s.drawn) + screen
	}
	if !u.Last {
		screen = noWrap + screen + wrap // A line that wrapped would spoil the count.
	}
	s.drawn = len(lines)
	_, err := io.WriteString(s.to, screen)
	return err
}

// liveLog prints a line for each window, and anything else once, when it is new.
type liveLog struct {
	to     io.Writer
	prefix string
	said   []string
	// fired counts each alert's cases so far.
	fired map[string]int64
}

func newLiveLog(to io.Writer, prefix string) *liveLog {
	return &liveLog{to: to, prefix: prefix, fired: map[string]int64{}}
}

func (l *liveLog) show(u *result.Update) error {
	var lines []string
	// A deadlock would fill the log with windows in which nothing happens.
	if line := report.LiveLine(u); line != "" && (u.Stall == nil || len(u.Stall.Deadlocked) < u.Ranks) {
		lines = append(lines, line+report.LatestValues(u.UserMetrics))
	}
	for i := range u.Alerts {
		if alert := &u.Alerts[i]; alert.Fired > l.fired[alert.Name] {
			lines = append(lines, report.AlertNews(alert))
		}
		l.fired[u.Alerts[i].Name] = u.Alerts[i].Fired
	}
	standing := report.StallSentences(u.Stall)
	for _, warning := range u.Warnings {
		standing = append(standing, "warning: "+strings.Join(strings.Fields(warning), " "))
	}
	for _, line := range standing {
		if !slices.Contains(l.said, line) {
			lines = append(lines, line)
		}
	}
	if l.said = standing; u.Last {
		lines = append(lines, report.LiveTotal(u))
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(l.to, l.prefix+text.Safe(line)); err != nil {
			return err
		}
	}
	return nil
}
