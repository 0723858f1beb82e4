package job

import "testing"

func TestParseSteps(t *testing.T) {
	for arg, want := range map[string]StepRange{"10:20": {10, 20}, "10:": {10, 0}, ":20": {1, 20}, "7": {7, 7}} {
		got, err := ParseSteps(arg)
		if err != nil || *got != want {
			t.Fatalf("%q gives %v, %v", arg, got, err)
		}
		if again, err := ParseSteps(got.String()); err != nil || *again != want {
			t.Errorf("%q does not come back from %q", arg, got)
		}
	}
	for _, arg := range []string{"", ":", "0:5", "5:0", "9:3", "-1", "1.5:3", "1:2:3", "2s:5s", "99999999999999999999:"} {
		if _, err := ParseSteps(arg); err == nil {
			t.Errorf("%q is accepted", arg)
		}
	}
}
