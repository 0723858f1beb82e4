package job

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"longpole/internal/text"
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

// CountUpTo returns a parser of whole numbers from 1 to most.
func CountUpTo(most int) func(string) (int, error) {
	return func(arg string) (int, error) {
		n, err := strconv.Atoi(arg)
		if err != nil || n < 1 || n > most {
			return 0, fmt.Errorf("want a whole number from 1 to %s", text.Count(most))
		}
		return n, nil
	}
}

// NeedsUnit refuses a bare number other than zero, and shows it with each of the likely units.
func NeedsUnit(arg string, units ...string) error {
	if v, ok := ParseNumber(arg, -math.MaxFloat64, math.MaxFloat64); !ok || v == 0 {
		return nil
	}
	arg = strings.TrimSpace(arg)
	return fmt.Errorf("it needs a unit, as in %s%s", arg, strings.Join(units, " or "+arg))
}

// ParseNumber reads a number from least to most, which rules out NaN.
func ParseNumber(arg string, least, most float64) (float64, bool) {
	v, err := strconv.ParseFloat(strings.TrimSpace(arg), 64)
	return v, err == nil && v >= least && v <= most
}

func parseLatency(arg string) (float64, error) {
	if err := NeedsUnit(arg, "ns", "us"); err != nil {
		return 0, err
	}
	latency, ok := ParseSeconds(arg, maxLatency*time.Second)
	if !ok {
		return 0, errors.New("want a change of at most an hour, such as +5us or -200ns")
	}
	return latency, nil
}

var rate = regexp.MustCompile(`(?i)^([-+.\de]+) ?((?:[kmgtp]i?)??)(b|bits?|bytes?)?(/s|ps)?$`)

// parseBandwidth returns bytes a second. Networks are sold in bits, so b and B differ.
func parseBandwidth(arg string) (float64, error) {
	wrong := cmp.Or(NeedsUnit(arg, "GB/s", "Gbit/s", "B/s"), errors.New("want a positive rate, such as 10GB/s, 512MiB/s or 200Gbit/s"))
	m := rate.FindStringSubmatch(arg)
	if m == nil {
		return 0, wrong
	}
	digits, prefix, unit, per := m[1], m[2], m[3], m[4]
	amount, ok := ParseNumber(digits, 0, math.MaxFloat64)
	scale, err := humanize.ParseBytes("1" + prefix + "B")
	if !ok || err != nil || prefix+unit == "" {
		return 0, wrong
	}
	// Whoever writes gb/s has not chosen between b and B. Only bits are written gbps.
	if unit == "" || unit == "b" && per != "ps" && prefix != "" && prefix[0] > 'Z' && prefix[0] != 'k' {
		spelt := digits + strings.ToUpper(prefix[:1]) + strings.ToLower(prefix[1:])
		return 0, fmt.Errorf("write %sB/s for bytes or %[1]sbit/s for bits", spelt)
	}
	if amount *= float64(scale); unit == "b" || strings.HasPrefix(strings.ToLower(unit), "bit") {
		amount /= 8
	}
	if amount < 1 || amount > maxBandwidth {
		return 0, wrong
	}
	return amount, nil
}

// parseSpeedup reads REGION=F[@RANKS]. It cuts at the last '=', as a name may hold anything.
func parseSpeedup(arg string) (Speedup, error) {
	at := strings.LastIndexByte(arg, '=')
	if at <= 0 {
		return Speedup{}, errors.New("want REGION=F or REGION=F@RANKS, such as solve=2@0-3")
	}
	factorText, ranksText, someRanks := strings.Cut(arg[at+1:], "@")
	factor, ok := ParseNumber(strings.TrimRight(factorText, "xX×"), minFactor, maxFactor)
	if !ok {
		return Speedup{}, fmt.Errorf("the factor %q is not a number from %g to %g; 2 means twice as fast", factorText, minFactor, maxFactor)
	}
	speedup := Speedup{Region: arg[:at], Factor: factor}
	var err error
	if someRanks {
		speedup.Ranks, err = ParseRanks(ranksText)
	}
	return speedup, err
}
