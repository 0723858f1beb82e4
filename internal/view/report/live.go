package report

import (
	"fmt"
	"slices"
	"strings"

	"longpole/internal/format/otf2"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// WindowSummary presents a window as a run of its own.
func WindowSummary(u *result.Update) *result.Summary {
	return &result.Summary{Ranks: u.Ranks, Runtime: u.Window.Runtime, Totals: u.Window.Totals, Waits: u.Waits, CriticalPath: u.CriticalPath}
}

// LiveScreen renders an update as a screenful.
func LiveScreen(u *result.Update, style text.Style) string {
	page := text.NewPage(style)
	state := "so far"
	if u.Last {
		state = "in all"
	}
	page.Heading(u.Run, fmt.Sprintf(": %s, %s %s, %s", text.Plural(u.Ranks, "rank"), text.Seconds(u.SoFar.Runtime), state, stretch(u.SoFar)))
	if sentences := StallSentences(u.Stall); len(sentences) > 0 {
		page.Heading("No progress", "")
		page.Strong("  ", sentences[0])
		for _, s := range sentences[1:] {
			page.Paragraph("  ", s)
		}
	}
	if u.Window.Runtime > 0 {
		w := writer{page, WindowSummary(u), detail{rows: 3, least: 0.02}}
		page.Heading("The last "+text.Seconds(u.Window.Runtime), fmt.Sprintf(": efficiency %s, load balance %s, communication %s",
			text.Percent(metric.Headline(w.Totals)), text.Percent(w.Totals[metric.LoadBalance]), text.Percent(w.Totals[metric.CommunicationEfficiency])))
		page.Strong("  ", CauseSentence(u))
		if len(u.Waits) > 0 {
			page.Heading("Waits that ended", "")
			w.hotspots(u.Waits, metric.Waiting(w.Totals))
		}
		page.Heading("Critical path", "")
		w.hotspots(u.CriticalPath, w.total(metric.CriticalPath))
	}
	UserMetrics(page, u.UserMetrics, false, "rank")
	page.Gap()
	for _, warning := range u.Warnings {
		page.Paragraph("Warning: ", sentence(warning))
	}
	return page.String()
}

// WaitingShare is a stretch's waiting as a share of all ranks' time. A window's passes 1 if long waits end in it.
func WaitingShare(s result.Stretch) float64 {
	return share(liveWaiting(s), s.Totals[metric.Time.Name()])
}

func liveWaiting(s result.Stretch) float64 { return metric.Waiting(s.Totals) + s.StillWaiting }

func stretch(s result.Stretch) string {
	return fmt.Sprintf("efficiency %s, waiting %s", text.Percent(metric.Headline(s.Totals)), text.Seconds(liveWaiting(s)))
}

// LiveLine renders a window as one line of a log, or nothing for one without run time.
func LiveLine(u *result.Update) string {
	if u.Window.Runtime <= 0 {
		return ""
	}
	line := fmt.Sprintf("at %.1f s: %s", u.To, stretch(u.Window))
	if len(u.Waits) > 0 {
		line += ", most in " + text.CallPath(u.Waits[0].CallPath, 1)
	}
	if u.Cause != nil {
		line += "; top cause " + located(u.Cause.Place) + " on " + writer{Summary: WindowSummary(u)}.who(u.Cause.Ranks)
	} else if len(u.CriticalPath) > 0 {
		line += "; critical path mostly in " + located(u.CriticalPath[0].Place)
	}
	return line
}

// LiveTotal sums up all windows in a line.
func LiveTotal(u *result.Update) string {
	return fmt.Sprintf("in all %s: %s", text.Seconds(u.SoFar.Runtime), stretch(u.SoFar))
}

// CauseSentence names a window's top cause.
func CauseSentence(u *result.Update) string {
	if u.Cause == nil {
		return "No function holds the others up."
	}
	return fmt.Sprintf("Top cause: %s on %s. It is on the critical path for %s more than the average rank spends in it, %s of this time.",
		located(u.Cause.Place), writer{Summary: WindowSummary(u)}.who(u.Cause.Ranks),
		text.Seconds(u.Cause.Imbalance), text.Percent(share(u.Cause.Imbalance, u.Window.Runtime)))
}

func located(p result.Place) string {
	if p.Source == "" {
		return text.CallPath(p.CallPath, 1)
	}
	return fmt.Sprintf("%s (%s)", text.CallPath(p.CallPath, 1), text.Safe(p.Source))
}

// listedLinks is how much of a deadlock's cycle is spelled out.
const listedLinks = 8

// StallSentences says who waits for whom, the gravest first. They stay the same for as long as the stall does.
func StallSentences(s *result.Stall) (sentences []string) {
	if s == nil {
		return nil
	}
	if len(s.Cycle) > 0 {
		var links []string
		verdict := "Deadlock: "
		if slices.ContainsFunc(s.Cycle, polls) {
			verdict = "Deadlock, unless a polling loop gives up: "
		}
		for _, link := range s.Cycle[:min(len(s.Cycle), listedLinks)] {
			links = append(links, fmt.Sprintf("rank %d waits in %s for rank %d", link.Ranks[0], text.CallPath(link.CallPath, 1), link.For[0]))
		}
		if more := len(s.Cycle) - len(links); more > 0 {
			links = append(links, fmt.Sprintf("%s close the cycle", text.Plural(more, "more rank")))
		}
		sentences = append(sentences, verdict+strings.Join(links, "; ")+".")
	} else if len(s.Deadlocked) > 0 {
		sentences = append(sentences, fmt.Sprintf("Deadlock: %s can never go on, as %s finished.", text.NamedRanks(s.Deadlocked), agree(s.Finished, "has", "have")))
	}
	if len(s.Silent) > 0 {
		sentences = append(sentences, fmt.Sprintf("Nothing new comes from %s: killed, suspended, or cut off from the file system?", text.NamedRanks(s.Silent)))
	}
	for _, b := range s.Blocked {
		words := blockedSentence(b)
		sentences = append(sentences, strings.ToUpper(words[:1])+words[1:])
	}
	if s.Unlisted > 0 {
		sentences = append(sentences, fmt.Sprintf("Other long calls: %s.", text.Plural(s.Unlisted, "rank")))
	}
	return sentences
}

func polls(b result.Blocked) bool {
	return len(b.CallPath) > 0 && otf2.DescribeCall(b.CallPath[len(b.CallPath)-1]).Traits.Has(trace.Repeats)
}

func blockedSentence(b result.Blocked) string {
	call := text.CallPath(b.CallPath, 3)
	if b.Source != "" {
		call += " (" + text.Safe(b.Source) + ")"
	}
	switch {
	case len(b.For) == 0:
		return fmt.Sprintf("%s still in %s.", agree(b.Ranks, "is", "are"), call)
	case b.Any:
		return fmt.Sprintf("%s in %s for any of %s.", agree(b.Ranks, "waits", "wait"), call, text.NamedRanks(b.For))
	}
	return fmt.Sprintf("%s in %s for %s.", agree(b.Ranks, "waits", "wait"), call, text.NamedRanks(b.For))
}

// agree gives ranks their verb.
func agree(ranks []int, one, several string) string {
	if len(ranks) == 1 {
		return text.NamedRanks(ranks) + " " + one
	}
	return text.NamedRanks(ranks) + " " + several
}
