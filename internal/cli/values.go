package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"longpole/internal/cluster/machine"
	"longpole/internal/job"
	"longpole/internal/text"
)

// maxWorkers is where a count of workers is surely a mistake.
const maxWorkers = 1024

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

var countUpTo = job.CountUpTo

// sizeFrom parses a number of bytes. K, M, G and T alone are powers of 1024, as they are to Slurm.
func sizeFrom(least int64) func(string) (int64, error) {
	return func(arg string) (int64, error) {
		if err := job.NeedsUnit(arg, "MiB", "GiB"); err != nil {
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
			return 0, cmp.Or(job.NeedsUnit(arg, units...), errors.New("want "+wanted))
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

// parsePercent returns a share. It needs the sign, as 0.5 could mean either.
func parsePercent(arg string) (*float64, error) {
	digits, found := strings.CutSuffix(arg, "%")
	percent, ok := job.ParseNumber(digits, 0, 1e6)
	if !found || !ok {
		return nil, errors.New("want a percentage that is not negative, such as 5%")
	}
	return new(percent / 100), nil
}
