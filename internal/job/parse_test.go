package job

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"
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
	testParser(t, parseSpeedup, map[string]Speedup{
		"solve=2":                       {Region: "solve", Factor: 2},
		"A::operator==(int, int)=0.5@3": {Region: "A::operator==(int, int)", Factor: 0.5, Ranks: []RankRange{{First: 3, Last: 3}}},
		"!$omp for @a.c:12=1.5@0-3, 8":  {Region: "!$omp for @a.c:12", Factor: 1.5, Ranks: []RankRange{{First: 0, Last: 3}, {First: 8, Last: 8}}},
		"f=2x@1":                        {Region: "f", Factor: 2, Ranks: []RankRange{{First: 1, Last: 1}}},
		"operator==4":                   {Region: "operator=", Factor: 4},
	}, "solve", "=2", "f=", "f=x", "f=0", "f=-2", "f=NaN", "f=Inf", "f=1e300", "f=2@", "f=2@-1", "f=2@3-1", "f=2@1,", "f=2@99999999999", "f=2@1@2")
}

func TestParseWindow(t *testing.T) {
	testParser(t, ParseWindow, map[string]*Window{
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
		if w, err := ParseWindow(arg); err == nil && (!positive(w.From+1) || w.From < 0 || (w.To != 0 && !positive(w.To-w.From))) {
			t.Errorf("window %q gives %+v", arg, w)
		}
		if b, err := parseBandwidth(arg); err == nil && !positive(b) {
			t.Errorf("bandwidth %q gives %v", arg, b)
		}
	})
}

func TestEveryChangeIsSpeltAsItIsParsed(t *testing.T) {
	values := map[string]string{"speedup": "solve=2@0-3", "latency": "0.5s", "bandwidth": "1000B/s"}
	var w, again WhatIf
	for _, c := range Changes {
		value, special := values[c.Flag]
		if !special {
			value = "7"
		}
		if err := c.Add(&w, value); err != nil || !slices.Contains(w.Arguments(), "--"+c.Flag) || c.Title == "" || c.Help == "" {
			t.Errorf("%+v gives %q, %v", c, w.Arguments(), err)
		}
	}
	if err := EachChange(w.Arguments(), func(c Change, value string) error { return c.Add(&again, value) }); err != nil || !reflect.DeepEqual(w, again) {
		t.Errorf("%+v is read as %+v, %v", w, again, err)
	}
	for field, value := range reflect.ValueOf(w).Fields() {
		if value.IsZero() && !slices.Contains([]string{"Of", "Trace", "Identity"}, field.Name) {
			t.Errorf("no change sets %s", field.Name)
		}
	}
}
