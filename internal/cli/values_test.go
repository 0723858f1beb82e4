package cli

import (
	"fmt"
	"math"
	"reflect"
	"testing"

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
		"operator==4":                   {Region: "operator=", Factor: 4},
	}, "solve", "=2", "f=", "f=0", "f=-2", "f=NaN", "f=Inf", "f=1e300", "f=2@", "f=2@-1", "f=2@3-1", "f=2@1,", "f=2@99999999999", "f=2@1@2")
}

func TestParseWindow(t *testing.T) {
	testParser(t, job.ParseWindow, map[string]*job.Window{
		"1.5:4": {From: 1.5, To: 4}, "200ms:1m30s": {From: 0.2, To: 90}, "2:": {From: 2}, ":5 us": {To: 5e-6}, "0:1e-3": {To: 0.001},
	}, ":", "3", "2:1", "1:1", ":0", "-1:2", "NaN:2", "1:NaN", "1:Inf", "1:2:3", "1:1e30", "a:b")
}

func TestParseLatency(t *testing.T) {
	testParser(t, parseLatency, map[string]float64{"+5us": 5e-6, "5µs": 5e-6, "-200ns": -2e-7, "+0": 0, "1e-6": 1e-6}, "5 fortnights", "+2h", "-1e9")
}

func TestParseBandwidth(t *testing.T) {
	testParser(t, parseBandwidth, map[string]float64{
		"10GB/s": 1e10, "10GB": 1e10, "1.5 kB/s": 1500, "512MiB/s": 512 << 20, "200Gbit/s": 25e9, "8Gb/s": 1e9, "8Gbps": 1e9, "1e9": 1e9,
	}, "0", "0GB/s", "-1GB/s", "NaNGB/s", "GB/s", "1e30", "10GB/h", "1e-9")
}

func TestParseOthers(t *testing.T) {
	testParser(t, parsePercent, map[string]*float64{"5%": new(0.05), "0%": new(0.0), "250%": new(2.5)}, "5", "%", "-1%", "NaN%", "Inf%")
	testParser(t, parseMemory, map[string]int64{"256MiB": 256 << 20, "2GB": 2e9}, "0", "400", "255MiB", "-1GiB")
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
