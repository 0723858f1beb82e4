package cli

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
	"github.com/spf13/pflag"

	"longpole/internal/cluster/machine"
	"longpole/internal/job"
	"longpole/internal/text"
)

// Limits past which a value is surely a mistake.
const (
	maxWorkers     = 1024
	maxFarmWorkers = 1 << 24
	maxFactor      = 1e9
	minFactor      = 1e-6
	maxLatency     = time.Hour
	minBandwidth   = 1
	maxBandwidth   = 1e18
)

// setter is a flag whose default is stated in its help text.
type setter func(string) error

func (s setter) Set(arg string) error { return s(arg) }
func (setter) String() string         { return "" }
func (setter) Type() string           { return "value" }

func value[T any](to *T, parse func(string) (T, error)) pflag.Value {
	return setter(func(arg string) (err error) {
		*to, err = parse(arg)
		return err
	})
}

func repeated[T any](to *[]T, parse func(string) (T, error)) pflag.Value {
	return setter(func(arg string) error {
		v, err := parse(arg)
		*to = append(*to, v)
		return err
	})
}

// parseName refuses the empty text that an unset shell variable leaves.
func parseName(arg string) (string, error) {
	if arg == "" {
		return "", errors.New("it is empty")
	}
	return arg, nil
}

func countUpTo(most int) func(string) (int, error) {
	return func(arg string) (int, error) {
		n, err := strconv.Atoi(arg)
		if err != nil || n < 1 || n > most {
			return 0, fmt.Errorf("want a whole number from 1 to %s", text.Count(most))
		}
		return n, nil
	}
}

// needsUnit refuses a bare number other than zero, and shows it with each of the likely units.
func needsUnit(arg string, units ...string) error {
	if v, ok := number(arg, -math.MaxFloat64, math.MaxFloat64); !ok || v == 0 {
		return nil
	}
	arg = strings.TrimSpace(arg)
	return fmt.Errorf("it needs a unit, as in %s%s", arg, strings.Join(units, " or "+arg))
}

// sizeFrom parses a number of bytes. K, M, G and T alone are powers of 1024, as they are to Slurm.
func sizeFrom(least int64) func(string) (int64, error) {
	return func(arg string) (int64, error) {
		if err := needsUnit(arg, "MiB", "GiB"); err != nil {
			return 0, err
		}
		if arg = strings.TrimSpace(arg); strings.TrimRight(arg, "kKmMgGtTpP") != arg {
			arg += "iB"
		}
		size, err := humanize.ParseBytes(arg)
		// The library drops commas, and would read "1,5GiB" as 15 GiB.
		if err != nil || size > math.MaxInt64 || strings.Contains(arg, ",") {
			return 0, errors.New("want a size such as 512MiB or 1.5GiB")
		}
		if int64(size) < least {
			return 0, fmt.Errorf("want at least %s", strings.ReplaceAll(text.Bytes(least), " ", ""))
		}
		return int64(size), nil
	}
}

var (
	parseLimit  = sizeFrom(1)
	parseCap    = sizeFrom(64 << 10)
	parseMemory = sizeFrom(machine.MinMemory)
)

// timeWithin parses a duration, or a number of days such as 30d. Its refusals say what is wanted.
func timeWithin(least, most time.Duration, wanted string, units ...string) func(string) (time.Duration, error) {
	return func(arg string) (time.Duration, error) {
		d, err := time.ParseDuration(strings.ReplaceAll(arg, " ", ""))
		if digits, inDays := strings.CutSuffix(arg, "d"); inDays {
			var days uint64
			days, err = strconv.ParseUint(digits, 10, 16)
			d = time.Duration(days) * 24 * time.Hour
		}
		if err != nil || d < least || d > most {
			return 0, cmp.Or(needsUnit(arg, units...), errors.New("want "+wanted))
		}
		return d, nil
	}
}

func timeFrom(least time.Duration) func(string) (time.Duration, error) {
	return timeWithin(least, math.MaxInt64, fmt.Sprintf("a time of at least %s, such as 20s, 12h or 30d", least), "s", "h", "d")
}

var (
	parsePeriod = timeWithin(0, math.MaxInt64, "a time such as 10ms, or 0", "us", "ms")
	parseEvery  = timeWithin(100*time.Millisecond, time.Minute, "a time from 100ms to 1m", "ms", "s")
)

// number reads a number from least to most, which rules out NaN.
func number(arg string, least, most float64) (float64, bool) {
	v, err := strconv.ParseFloat(strings.TrimSpace(arg), 64)
	return v, err == nil && v >= least && v <= most
}

func parseLatency(arg string) (float64, error) {
	if err := needsUnit(arg, "ns", "us"); err != nil {
		return 0, err
	}
	latency, ok := job.ParseSeconds(arg, maxLatency)
	if !ok {
		return 0, errors.New("want a change of at most an hour, such as +5us or -200ns")
	}
	return latency, nil
}

var rate = regexp.MustCompile(`(?i)^([-+.\de]+) ?((?:[kmgtp]i?)??)(b|bits?|bytes?)?(/s|ps)?$`)

// parseBandwidth returns bytes a second. Networks are sold in bits, so b and B differ.
func parseBandwidth(arg string) (float64, error) {
	wrong := cmp.Or(needsUnit(arg, "GB/s", "Gbit/s", "B/s"), errors.New("want a positive rate, such as 10GB/s, 512MiB/s or 200Gbit/s"))
	m := rate.FindStringSubmatch(arg)
	if m == nil {
		return 0, wrong
	}
	digits, prefix, unit, per := m[1], m[2], m[3], m[4]
	amount, ok := number(digits, 0, math.MaxFloat64)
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
	if amount < minBandwidth || amount > maxBandwidth {
		return 0, wrong
	}
	return amount, nil
}

// parsePercent returns a share. It needs the sign, as 0.5 could mean either.
func parsePercent(arg string) (*float64, error) {
	digits, found := strings.CutSuffix(arg, "%")
	percent, ok := number(digits, 0, 1e6)
	if !found || !ok {
		return nil, errors.New("want a percentage that is not negative, such as 5%")
	}
	return new(percent / 100), nil
}

// parseSpeedup reads REGION=F[@RANKS]. It cuts at the last '=', as a name may hold anything.
func parseSpeedup(arg string) (job.Speedup, error) {
	at := strings.LastIndexByte(arg, '=')
	if at <= 0 {
		return job.Speedup{}, errors.New("want REGION=F or REGION=F@RANKS, such as solve=2@0-3")
	}
	factorText, ranksText, someRanks := strings.Cut(arg[at+1:], "@")
	factor, ok := number(strings.TrimRight(factorText, "xX×"), minFactor, maxFactor)
	if !ok {
		return job.Speedup{}, fmt.Errorf("the factor %q is not a number from %g to %g; 2 means twice as fast", factorText, minFactor, maxFactor)
	}
	speedup := job.Speedup{Region: arg[:at], Factor: factor}
	var err error
	if someRanks {
		speedup.Ranks, err = job.ParseRanks(ranksText)
	}
	return speedup, err
}
