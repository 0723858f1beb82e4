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
		words = append(words, fmt.Sprintf("%s runs %g times as fast%s", text.ShortName(s.Region), s.Factor, onRanks(s.Ranks, rank)))
	}
	for _, region := range what.Balance {
		words = append(words, text.ShortName(region)+" is spread evenly over the "+rank+"s")
	}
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
	if len(words) == 0 {
		return []string{"nothing changes"}
	}
	return words
}

func onRanks(ranges []job.RankRange, rank string) string {
	var parts []string
	for _, r := range ranges {
		part := strconv.Itoa(r.First)
		if r.Last > r.First {
			part += "-" + strconv.Itoa(r.Last)
		}
		parts = append(parts, part)
	}
	switch {
	case len(ranges) == 0:
		return ""
	case len(ranges) == 1 && ranges[0].First == ranges[0].Last:
		return " on " + rank + " " + parts[0]
	}
	return " on " + rank + "s " + strings.Join(parts, ", ")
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
	for _, caveat := range w.Caveats {
		w.Paragraph("  Note: ", sentence(caveat))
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
