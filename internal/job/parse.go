package job

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// maxInstant is where a time is surely a mistake.
const maxInstant = 365 * 24 * time.Hour

// ParseSeconds reads a number of seconds, or a time with units, of either sign and up to most.
func ParseSeconds(arg string, most time.Duration) (float64, bool) {
	if d, err := time.ParseDuration(strings.ReplaceAll(arg, " ", "")); err == nil {
		return d.Seconds(), d.Abs() <= most
	}
	v, err := strconv.ParseFloat(strings.TrimSpace(arg), 64)
	return v, err == nil && math.Abs(v) <= most.Seconds()
}

// ParseWindow reads FROM:TO, of which one may be left out.
func ParseWindow(arg string) (*Window, error) {
	from, to, found := strings.Cut(arg, ":")
	var window Window
	fromOK, toOK := true, true
	if from != "" {
		window.From, fromOK = ParseSeconds(from, maxInstant)
	}
	if to != "" {
		window.To, toOK = ParseSeconds(to, maxInstant)
	}
	switch {
	case !found || arg == ":" || !fromOK || !toOK || window.From < 0:
		return nil, errors.New("want FROM:TO, counted from the start of the trace, such as 1.5:4, 200ms:1s, 2: or :90s")
	case to != "" && window.To <= window.From:
		return nil, errors.New("the window must end after it starts")
	}
	return &window, nil
}

// ParseRanks reads a list such as "0-3,8".
func ParseRanks(arg string) ([]RankRange, error) {
	var ranges []RankRange
	for part := range strings.SplitSeq(arg, ",") {
		firstText, lastText, isRange := strings.Cut(part, "-")
		if !isRange {
			lastText = firstText
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(firstText), 10, 31)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(lastText), 10, 31)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, fmt.Errorf("%q is not a list of ranks such as 5 or 0-3,8", arg)
		}
		ranges = append(ranges, RankRange{First: int(first), Last: int(last)})
	}
	return ranges, nil
}
