package cli

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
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
