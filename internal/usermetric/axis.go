package usermetric

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// An axis is a way to cut a rank's time into steps.
type axis struct {
	cut cut
	// name is the region or probe of a cut by marks, and slice the seconds of a cut by time.
	name  string
	slice float64
}

type cut uint8

const (
	// wholeRun has one step, and its sources are only ever seen summed over it.
	wholeRun cut = iota
	// probeNumbers is not a cut of time: each probe goes by the number that it carries.
	probeNumbers
	// fromMark makes a step of each visit to a region, or of the time from a probe to the next.
	fromMark
	// untilMark ends a step at each probe, or each exit from a region.
	untilMark
	byTime
	// byLoop follows the steps of the main loop. Only a Binding has it: see Binding.UseLoop.
	byLoop
)

// String says what a step is.
func (a axis) String() string {
	switch a.cut {
	case wholeRun:
		return ""
	case probeNumbers:
		return "step"
	case byTime:
		return time.Duration(a.slice*float64(time.Second) + 0.5).String()
	case untilMark:
		return "end of " + a.name
	}
	return a.name
}

func (a axis) isStepped() bool { return a.cut != wholeRun }

var (
	endOf    = regexp.MustCompile(`^end\s+of\s+`)
	bareName = regexp.MustCompile(`^[\pL_][\pL\d_.:]*$`)
)

func parseAxis(s *statement) (axis, error) {
	const forms = `write per step, per REGION, per PROBE, per end of PROBE, per 100ms or per run; put a name with spaces in "quotes"`
	words := strings.TrimSuffix(s.body, ":")
	if words == "run" {
		return axis{}, nil
	}
	if d, err := time.ParseDuration(strings.ReplaceAll(words, " ", "")); err == nil && d > 0 {
		return axis{cut: byTime, slice: d.Seconds()}, nil
	}
	a := axis{cut: fromMark, name: endOf.ReplaceAllString(words, "")}
	if a.name != words {
		a.cut = untilMark
	}
	if bareName.MatchString(a.name) {
		return a, nil
	}
	name, err := strconv.Unquote(a.name)
	if err != nil || name == "" {
		return a, &Error{s.line, fmt.Sprintf("%.60q does not say what a step is", "per "+s.body), forms}
	}
	a.name = name
	return a, nil
}
