package cli

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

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

func parseMemory(arg string) (int64, error) {
	size, err := machine.ParseSize(arg)
	if err == nil && size < machine.MinMemory {
		err = fmt.Errorf("want at least %s", text.Bytes(machine.MinMemory))
	}
	return size, err
}

// number reads a number from least to most, which rules out NaN.
func number(arg string, least, most float64) (float64, bool) {
	v, err := strconv.ParseFloat(strings.TrimSpace(arg), 64)
	return v, err == nil && v >= least && v <= most
}

func parseLatency(arg string) (float64, error) {
	latency, ok := job.ParseSeconds(arg, maxLatency)
	if !ok {
		return 0, errors.New("want a change of at most an hour, such as +5us or -200ns")
	}
	return latency, nil
}

var rate = regexp.MustCompile(`^([-+.\deE]+) ?(?:([kKMGTP]i?)?(B|b|bit)?(?:/s|ps)?)$`)

// parseBandwidth returns bytes a second. Networks are sold in bits, so b and B differ.
func parseBandwidth(arg string) (float64, error) {
	if m := rate.FindStringSubmatch(arg); m != nil {
		amount, ok := number(m[1], 0, math.MaxFloat64)
		if prefix := strings.ToUpper(m[2]); prefix != "" {
			base := 1000.0
			if len(prefix) > 1 {
				base = 1024
			}
			amount *= math.Pow(base, float64(1+strings.IndexByte("KMGTP", prefix[0])))
		}
		if strings.HasPrefix(m[3], "b") {
			amount /= 8
		}
		if ok && amount >= minBandwidth && amount <= maxBandwidth {
			return amount, nil
		}
	}
	return 0, errors.New("want a positive rate, such as 10GB/s, 512MiB/s or 200Gbit/s")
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
	factor, ok := number(factorText, minFactor, maxFactor)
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
