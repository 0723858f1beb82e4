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
	w.Heading("Predicted run time "+text.Seconds(w.Predicted), fmt.Sprintf(", against %s measured: %s.", text.Seconds(w.Runtime), w.outcome()))
	if w.UsefulWorkers > 0 {
		w.Paragraph("  ", fmt.Sprintf("More than %s would not help.", text.Plural(w.UsefulWorkers, "worker")))
	}
	for _, c := range notes(w.Summary) {
		w.caveat("  ", c)
	}
	path := slices.Clone(w.PredictedPath)
	if w.PredictedCommunication > 0 {
		at := 0
		for at < len(path) && path[at].Seconds >= w.PredictedCommunication {
			at++
		}
		path = slices.Insert(path, at, result.Hotspot{
			Place: result.Place{CallPath: []string{"(all communication)"}}, Seconds: w.PredictedCommunication,
		})
	}
	if len(path) > 0 {
		w.Heading("The critical path", " would then run through")
		w.hotspots(path, w.Predicted)
	}
}

func (w writer) outcome() string {
	switch saved := w.Runtime - w.Predicted; {
	case math.Abs(saved) <= 1e-9*w.Runtime:
		return "no change"
	case saved > 0:
		return w.timed(saved) + " shorter"
	default:
		return w.timed(-saved) + " longer"
	}
}
