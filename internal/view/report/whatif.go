package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/text"
)

// Changes words each of a what-if's assumptions. rank is the run's word for one.
func Changes(what *job.WhatIf, rank string) []string {
	var words []string
	for _, s := range what.Speedups {
		words = append(words, fmt.Sprintf("%s runs %s times as fast%s", selector(s.Region), strconv.FormatFloat(s.Factor, 'f', -1, 64), onRanks(s.Ranks, rank)))
	}
	each := func(regions []string, change string) {
		for _, region := range regions {
			words = append(words, selector(region)+change)
		}
	}
	each(what.Balance, " is spread evenly over the "+rank+"s")
	each(what.Remove, " is left out")
	each(what.Instant, " takes no time but its waiting")
	each(what.Eager, " does not wait for its receivers")
	each(what.AnyOrder, " takes messages as they arrive")
	each(what.NoSync, " does not wait for the GPU")
	if what.IdealNetwork {
		words = append(words, "the network takes no time")
	}
	if what.Latency != 0 {
		direction := "higher"
		if what.Latency < 0 {
			direction = "lower"
		}
		words = append(words, fmt.Sprintf("latency is %s %s", text.Seconds(math.Abs(what.Latency)), direction))
	}
	if what.Bandwidth > 0 {
		words = append(words, "bandwidth is "+humanize.SIWithDigits(what.Bandwidth, 3, "B/s"))
	}
	if what.Workers > 0 {
		words = append(words, "the work goes to "+text.Plural(what.Workers, "worker"))
	}
	if what.FirstFree {
		words = append(words, "work goes to the first free worker")
	}
	if what.EvenTasks {
		words = append(words, "all pieces of work have the same size")
	}
	if what.FasterMaster > 0 {
		words = append(words, fmt.Sprintf("the master is %d times as fast", what.FasterMaster))
	}
	if len(words) == 0 {
		return []string{"nothing changes"}
	}
	return words
}

// selector words a region as the user named it.
func selector(region string) string {
	switch {
	case region == "*":
		return "all work"
	case strings.HasPrefix(region, "#"):
		return "the code of the call paths " + text.Clip(text.Safe(region), 40)
	case strings.Contains(region, " + ") || strings.Contains(region, text.PathSeparator) || strings.Contains(region, " at "):
		return text.Safe(region)
	}
	return text.ShortName(region)
}

func onRanks(ranges []job.RankRange, rank string) string {
	list := strings.ReplaceAll(job.FormatRanks(ranges), ",", ", ")
	switch {
	case len(ranges) == 0:
		return ""
	case len(ranges) == 1 && ranges[0].First == ranges[0].Last:
		return " on " + rank + " " + list
	}
	return " on " + rank + "s " + list
}

func (w writer) prediction() {
	if what := w.Request.WhatIf; what != nil {
		w.Heading("What if", ", in job "+what.Of+",")
		for _, change := range Changes(what, w.Say("rank")) {
			w.Paragraph("  - ", change)
		}
	}
	w.Heading("Predicted run time "+text.Seconds(w.Predicted), fmt.Sprintf(", against %s measured: %s.", text.Seconds(w.Runtime), Outcome(w.Summary)))
	w.caveat("  ", Caveat{Text: UsefulWorkers(w.Summary)})
	for _, c := range notes(w.Summary) {
		w.caveat("  ", c)
	}
	if path := PredictedPath(w.Summary); len(path) > 0 {
		w.Heading("The critical path", " would then run through")
		w.hotspots(path, w.Predicted)
	}
}

// UsefulWorkers says how many workers a prediction has work for, or is empty.
func UsefulWorkers(s *result.Summary) string {
	if s.UsefulWorkers == 0 {
		return ""
	}
	return fmt.Sprintf("More than %s would not help.", text.Plural(s.UsefulWorkers, "worker"))
}

// PredictedPath lists the parts of a prediction's critical path, with its communication among them, largest first.
func PredictedPath(s *result.Summary) []result.Hotspot {
	if s.PredictedCommunication <= 0 {
		return s.PredictedPath
	}
	at := 0
	for at < len(s.PredictedPath) && s.PredictedPath[at].Seconds >= s.PredictedCommunication {
		at++
	}
	return slices.Insert(slices.Clone(s.PredictedPath), at, result.Hotspot{Place: s.RestOfPath(), Seconds: s.PredictedCommunication})
}

// Outcome compares a prediction with the measured run time, as in "23% (1.20 s) shorter".
func Outcome(s *result.Summary) string {
	switch w, saved := (writer{Summary: s}), s.Runtime-s.Predicted; {
	case math.Abs(saved) <= 1e-9*s.Runtime:
		return "no change"
	case saved > 0:
		return w.timed(saved) + " shorter"
	default:
		return w.timed(-saved) + " longer"
	}
}
