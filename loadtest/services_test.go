package main

import (
	"strings"
	"testing"

	"longpole/internal/testing/testenv"
)

func wantRun(t *testing.T, args []string, wants ...string) {
	t.Helper()
	out, err := execute(append(args, "--longpole", testenv.Longpole(t), "--dir", t.TempDir())...)
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, want := range wants {
		if !strings.Contains(string(out), want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
}

func TestShortFaultRun(t *testing.T) {
	t.Parallel()
	wantRun(t, []string{"faults", "--faults", "11", "--events", "10000"}, "11 faults", "ended once",
		"1  worker killed", "1  worker paused", "1  coordinator killed during commit", "1  NATS restarted", "1  one NATS server of three killed", "1  jobs removed",
		"\nscan ", "\nsplit ", "\nbound ", "\nevaluate ", "resumed from a finished stage")
}

func TestShortFaultRunOfServe(t *testing.T) {
	t.Parallel()
	testenv.UserNamespaces(t)
	wantRun(t, []string{"faults", "--serve", "--faults", "10", "--events", "10000"}, "10 faults", "ended once", "1  disk filled\n", "1  jobs removed")
}

func TestShortLoadRun(t *testing.T) {
	t.Parallel()
	wantRun(t, []string{"load", "--jobs", "60", "--clients", "50"}, "60 jobs from 50 clients", "| Goroutines |")
}
