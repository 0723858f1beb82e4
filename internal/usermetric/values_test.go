package usermetric

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"longpole/internal/analysis"
	"longpole/internal/testing/testenv"
)

func wantValues(t *testing.T, s *script, scope analysis.Scope, text, want string) {
	t.Helper()
	f := mustParse(t, text)
	if err := f.Check(&s.defs, s.defs.Regions); err != nil {
		t.Fatal(err)
	}
	for _, batch := range []int{1, 5, 1000} {
		if got := outline(s.evaluate(f, scope, batch)); got != want {
			t.Errorf("in batches of %d,\n%s\ngives %q, want %q", batch, text, got, want)
			return
		}
	}
}

func TestExamplesHoweverTheyAreSaved(t *testing.T) {
	for name, want := range map[string]string{
		"waiting-per-step":    "1:30 2:20 3:10 s",
		"bytes-per-iteration": "101:606 102:1206 103:1806 B",
		"slowest-over-mean":   "1:2.667 2:1.714 3:1.263",
		"probe-to-probe":      "1:2 2:2 3:2 s",
		"waiting-alert":       "1!0.5 2!0.3333 of 3",
	} {
		data, err := os.ReadFile(filepath.Join(testenv.Root(t), "examples", "metrics", name+".metrics"))
		if err != nil {
			t.Fatal(err)
		}
		text := string(data)
		for _, saved := range []string{
			text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"),
			strings.ReplaceAll(text, " ", "\u00a0"), strings.ReplaceAll(text, "\n", " \n\t"), strings.ReplaceAll(text, ", ranks", ", # why\n\n  ranks"),
		} {
			wantValues(t, solver(3), analysis.WholeRun, saved, want)
		}
	}
}

// solverValues are worked out from the description of solver(3).
var solverValues = map[string]string{
	`x = sum(time, ranks)`:                                                "270 s",
	`x = compute_time.on([0..1, 2])`:                                      "r0:12 r1:12 r2:24 s",
	`x = mpi_time.inside("time_step").on(rank % 3 == 2)`:                  "r2:6 r5:18 s",
	`x = wait_nxn.on(0) + late_sender.on(0)`:                              "12 s",
	`x = waiting.partner(2).on(1) - waiting.partner(3).on(1)`:             "12 s",
	`x = bytes_sent.partner(rank + 1).on(4..9)`:                           "r4:600 r5:0 B",
	`x = messages_sent.partner([0, 3]).on(1..2)`:                          "r1:6 r2:9",
	`x = waiting.during(13, "26s").on(0)`:                                 "7 s",
	`x = time.during(40, nil).during(nil, 42) | max(ranks)`:               "2 s",
	`x = (calls("solve") + visits.inside("solve") / 100).on(0)`:           "6.12",
	`x = sum(bytes_sent, ranks) / runtime`:                                "124.8 B/s",
	`x = count(waiting > 0, ranks) * 10 + count(waiting.on(0..1), ranks)`: "52",
	`x = stddev(compute_time, ranks)`:                                     "4.472 s",
	`x = counter("cycles").inside("solve").on(0)`:                         "3000",
	`x = ((1 / waiting) ?? -1).on(2) + (rank in 0..2 ? 1 : 0).on(4)`:      "-1",
	`x = max(2, 3) ** 2 + abs(-size) + (1 not in [2])`:                    "16",
	`x = 1 / 0`:                        "",
	`x = load_balance.inside("solve")`: "0.5833",

	`x = probe("residual").on(0)`:                                "0:1 1:0.5 2:0.3333",
	`x = probe("solve").on(0)`:                                   "1:2 2:4 3:6",
	`x = at("iteration").on(1)`:                                  "101:10 102:20 103:30 s",
	`x = (end_of("solve") - end_of("solve").on(rank - 1)).on(3)`: "1:-6 2:-4 3:-2 s",
	`x = mean(probe("residual"), ranks, steps)`:                  "0.6111",

	"y = probe(\"iteration\")\nx = count(probe(\"residual\"), ranks)":                       "0:6 1:6 2:6",
	"per time_step\nx = probe(\"residual\").on(0)":                                          "1:1 2:0.5 3:0.3333",
	"per time_step\nx = at(\"time_step\").on(0)":                                            "1:10 2:20 3:30 s",
	"per time_step\nx = end_of(\"time_step\").on(0)":                                        "1:20 2:30 3:40 s",
	"per time_step\nx = waiting.on(0).where(step > 1)":                                      "2:4 3:2 s",
	"per time_step\nx = waiting.on(0).during(23, 30)":                                       "2:4 s",
	"per time_step\nx = max(waiting, steps).on(1..2)":                                       "r1:6 r2:0 s",
	"per time_step\nx = (waiting / mean(waiting, steps)).on(0)":                             "1:1.5 2:1 3:0.5",
	"per time_step\nx = max(waiting - mean(waiting, ranks), ranks)":                         "1:1 2:0.6667 3:0.3333 s",
	"per time_step\nx = parallel_efficiency":                                                "1:0.3 2:0.4667 3:0.6333",
	"per solve\nx = time.on(0)":                                                             "1:2 2:4 3:6 s",
	"per refine_mesh\nx = count(time, ranks)":                                               "1:1 2:1 3:1",
	"per iteration\nx = time.on(0)":                                                         "101:10 102:10 103:10 s",
	"per end of residual\nx = time.on(0)":                                                   "0:10 1:10 2:10 s",
	"per end of \"solve\"\nx = waiting.on(0)":                                               "1:0 2:6 3:4 s",
	"per 15s\nx = waiting.on(0)":                                                            "0:3 1:7 2:2 3:0 s",
	"per 20s\nx = time.on(0)":                                                               "0:20 1:20 2:5 s",
	"let idle = waiting / time\nper time_step\nx = idle.on(0)":                              "1:0.6 2:0.4 3:0.2",
	"let w = waiting\nx = w.during(0, 20).on(0) + w.on(0)":                                  "18 s",
	"per time_step\nlet usual = mean(waiting, steps)\nper 20s\nx = (waiting / usual).on(0)": "0:1.5 1:1.5 2:0",

	`alert a = 20 < compute_time`:                                   "2!24 of 6",
	`alert a = 1 / 0 > 1 or size == 6`:                              "0!1 of 1",
	"per time_step\nalert a = max(waiting > 3, ranks) and step > 1": "2!1 of 3",
}

func TestValues(t *testing.T) {
	for text, want := range solverValues {
		wantValues(t, solver(3), analysis.WholeRun, text, want)
	}
}

func TestTheJobsScopeRestrictsEveryMetric(t *testing.T) {
	wantValues(t, solver(3), analysis.Scope{From: 25, To: 100}, "per time_step\nx = waiting.on(0)", "2:3 3:2 s")
	phase := analysis.WholeRun
	phase.Phase = "solve"
	wantValues(t, solver(3), phase, "per 10s\nx = time.on(0)", "1:2 2:4 3:6 s")
}

func TestOtherThreadsCountMessagesButNotTime(t *testing.T) {
	s := newScript(2)
	main, other := &pen{script: s}, &pen{script: s, rank: 1, now: 2}
	main.in("solve", 4)
	other.send(0, 64)
	other.now = 9
	other.send(0, 1)
	got := map[quantity]float64{}
	f := mustParse(t, `x = bytes_sent.inside("solve") / time`)
	m := f.Bind(s, analysis.WholeRun, func(c Cell) { got[f.sources[c.Source].source.quantity] += c.Value }).Meter(0)
	m.Events(0, s.events[0][:1])
	m.Events(1, s.events[1][:3])
	m.Events(0, s.events[0][1:])
	m.EndMain()
	m.Events(1, s.events[1][3:])
	m.Finish()
	if got[bytesSent] != 64 || got[allTime] != 4 {
		t.Errorf("got %v", got)
	}
}

func TestManyStepsArePooledAndKeepTheirExtremes(t *testing.T) {
	const steps, peak = 5000, 3333
	s := newScript(1)
	p := &pen{script: s}
	for n := range int64(steps) {
		p.probe("p", 1+6*truth(n == peak), n)
	}
	m := s.evaluate(mustParse(t, `x = probe("p")`), analysis.WholeRun, 64).Metrics[0]
	if m.Count != steps || len(m.Steps) != steps/8 || *m.Highest.Step != peak || *m.Highest.Rank != 0 {
		t.Fatalf("%d values in %d points, the highest at %d", m.Count, len(m.Steps), *m.Highest.Step)
	}
	if got := m.Steps[peak/8]; got.First != 3328 || got.Last != 3335 || got.Max != 7 || got.Value != 1.75 {
		t.Errorf("the peak's point is %+v", got)
	}
}
