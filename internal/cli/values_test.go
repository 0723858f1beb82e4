package cli

import (
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"longpole/internal/job"
)

func testParser[T any](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for arg, want := range good {
		if got, err := parse(arg); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v; want %+v", arg, got, err, want)
		}
	}
	for _, arg := range append(bad, "", "NaN", "Inf", "1e999") {
		if got, err := parse(arg); err == nil {
			t.Errorf("%q: got %+v, want an error", arg, got)
		}
	}
}

func TestParseSpeedup(t *testing.T) {
	testParser(t, parseSpeedup, map[string]job.Speedup{
		"solve=2":                       {Region: "solve", Factor: 2},
		"A::operator==(int, int)=0.5@3": {Region: "A::operator==(int, int)", Factor: 0.5, Ranks: []job.RankRange{{First: 3, Last: 3}}},
		"!$omp for @a.c:12=1.5@0-3, 8":  {Region: "!$omp for @a.c:12", Factor: 1.5, Ranks: []job.RankRange{{First: 0, Last: 3}, {First: 8, Last: 8}}},
		"f=2x@1":                        {Region: "f", Factor: 2, Ranks: []job.RankRange{{First: 1, Last: 1}}},
		"operator==4":                   {Region: "operator=", Factor: 4},
	}, "solve", "=2", "f=", "f=x", "f=0", "f=-2", "f=NaN", "f=Inf", "f=1e300", "f=2@", "f=2@-1", "f=2@3-1", "f=2@1,", "f=2@99999999999", "f=2@1@2")
}

func TestParseWindow(t *testing.T) {
	testParser(t, job.ParseWindow, map[string]*job.Window{
		"1.5:4": {From: 1.5, To: 4}, "200ms:1m30s": {From: 0.2, To: 90}, "2:": {From: 2}, ":5 us": {To: 5e-6}, "0:1e-3": {To: 0.001},
	}, ":", "3", "2:1", "1:1", ":0", "-1:2", "NaN:2", "1:NaN", "1:Inf", "1:2:3", "1:1e30", "a:b")
}

func TestParseLatency(t *testing.T) {
	testParser(t, parseLatency, map[string]float64{"+5us": 5e-6, "5µs": 5e-6, "-200ns": -2e-7, "+0": 0, "0.0": 0}, "5", "1e-6", "5 fortnights", "+2h", "-1e9")
}

func TestParseBandwidth(t *testing.T) {
	testParser(t, parseBandwidth, map[string]float64{
		"10GB/s": 1e10, "10GB": 1e10, "1.5 kB/s": 1500, "512MiB/s": 512 << 20, "200Gbit/s": 25e9, "8Gb/s": 1e9, "8Gbps": 1e9, "1e9B/s": 1e9,
		"8gbps": 1e9, "8gbit/s": 1e9, "8GBit/s": 1e9, "1gB/s": 1e9, "1GBps": 1e9, "1GByte/s": 1e9, "8kb/s": 1000,
	}, "1e9", "1e9/s", "100G", "10gb/s", "10gib/s", "1e30B/s", "0", "0GB/s", "-1GB/s", "NaNGB/s", "GB/s", "1e30", "10GB/h", "1e-9")
}

func TestParseSize(t *testing.T) {
	testParser(t, parseLimit, map[string]int64{"400MiB": 400 << 20, "1.5 gib": 3 << 29, "2g": 2 << 30, "512Mi": 512 << 20, "17B": 17},
		"17", "17.", "17 ", "1e9", "0", "0B", "lots", "-1GiB", "9EiB", "99EiB", "1 parsec", "1,5GiB", "1,000")
}

func TestParseTime(t *testing.T) {
	testParser(t, timeFrom(time.Second), map[string]time.Duration{"30d": 720 * time.Hour, "1m30s": 90 * time.Second}, "30", "0", "1ms", "-1d", "999999d")
	testParser(t, parsePeriod, map[string]time.Duration{"0": 0, "10 ms": 10 * time.Millisecond}, "10", "-1ms")
}

// The help of a flag names its value SIZE, TIME or RATE, so a new flag is covered too.
func TestEveryQuantityNeedsAUnit(t *testing.T) {
	spelling, tried := regexp.MustCompile(`\d\S*`), 0
	for _, cmd := range newRoot().Commands() {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if kind, _ := pflag.UnquoteUsage(f); kind != "SIZE" && kind != "TIME" && kind != "RATE" {
				return
			}
			tried++
			for _, bare := range []string{"10", "10000000000", "0.5"} {
				if err := f.Value.Set(bare); err == nil || !strings.Contains(err.Error(), "needs a unit") {
					t.Errorf("%s --%s %s: %v", cmd.Name(), f.Name, bare, err)
				}
			}
			shown := spelling.FindAllString(fmt.Sprint(f.Value.Set("10")), -1)
			if !slices.ContainsFunc(shown, func(arg string) bool { return f.Value.Set(arg) == nil }) {
				t.Errorf("%s --%s takes none of the spellings that it shows: %q", cmd.Name(), f.Name, shown)
			}
		})
	}
	if tried == 0 {
		t.Error("no flag takes a quantity")
	}
}

func TestParseOthers(t *testing.T) {
	testParser(t, parsePercent, map[string]*float64{"5%": new(0.05), "0%": new(0.0), "250%": new(2.5)}, "5", "%", "-1%", "NaN%", "Inf%")
	testParser(t, parseMemory, map[string]int64{"256MiB": 256 << 20, "256M": 256 << 20, "2GB": 2e9}, "0", "400", "4000000000", "255MiB", "-1GiB")
	testParser(t, countUpTo(8), map[string]int{"1": 1, "8": 8}, "0", "-1", "9", "1.5")
}

func FuzzValues(f *testing.F) {
	for _, seed := range []string{"f=2@0-3,8", "200ms:1.5", "+5us", "1.5 GiB/s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		positive := func(v float64) bool { return v > 0 && !math.IsInf(v, 0) }
		if s, err := parseSpeedup(arg); err == nil {
			again, err := parseSpeedup(fmt.Sprintf("%s=%v", s.Region, s.Factor))
			if err != nil || again.Region != s.Region || !positive(again.Factor) {
				t.Errorf("speedup %q gives %+v, then %+v, %v", arg, s, again, err)
			}
		}
		if w, err := job.ParseWindow(arg); err == nil && (!positive(w.From+1) || w.From < 0 || (w.To != 0 && !positive(w.To-w.From))) {
			t.Errorf("window %q gives %+v", arg, w)
		}
		if b, err := parseBandwidth(arg); err == nil && !positive(b) {
			t.Errorf("bandwidth %q gives %v", arg, b)
		}
	})
}
