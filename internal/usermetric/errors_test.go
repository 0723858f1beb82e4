package usermetric

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"longpole/internal/analysis"
)

// lines repeats a format, which gets each number and the one before.
func lines(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format+"\n", i+1, i)
	}
	return text.String()
}

var mistakes = []struct {
	text                string
	line                int
	problem, suggestion string
}{
	{"# nothing\n", 1, "no metric", "add a line"},
	{"\n\nx = sum(wating, ranks)", 3, "wating is not defined", "did you mean waiting"},
	{"x = 1 +\n\n  # é\n  2 * tme", 4, "tme is not defined", "did you mean time"},
	{"x = avg(time, ranks)", 1, "no function avg", "did you mean"},
	{"x = time.insde('solve')", 1, "no function insde", "inside"},
	{"x = sum(time)", 1, "what it runs over", "sum(x, ranks)"},
	{"x = max(time, rank)", 1, "what it runs over", "max(x, ranks)"},
	{"x = sum(time, steps)", 1, "not measured by step", "per time_step"},
	{"x = sum(sum(time, ranks), ranks)", 1, "not by rank", "only once"},
	{"x = sum(time, ranks).on(1)", 1, "not by rank", "restrict first"},
	{"x = time.on(0-3)", 1, "subtraction", "0..3"},
	{"x = time / ranks", 1, "ranks only says", "size"},
	{"x = time.inside(solve)", 1, "in quotes", `inside("solve")`},
	{"x = time.inside(“solve”)", 1, "", "straight quotes"},
	{"x = time.during(3, 1)", 1, "end after", "during("},
	{"x = sum(time, ranks\ny = 2", 1, "ends too early", "its )"},
	{"alert a = waiting / time > 30%", 1, "", "0.3 for 30%"},
	{"alert a = waiting > 0,3", 1, "", "with a point"},
	{"alert a = waiting > 5ms", 1, "", "in seconds"},
	{"alert a = waiting", 1, "needs a condition", "> 0.3"},
	{"x = y\ny = 1", 1, "until line 2", "move"},
	{"x = x + 1", 1, "by itself", "another name"},
	{"x = 1\nx = 2", 2, "line 1", "another name"},
	{"time = 1", 1, "built-in", "my_time"},
	{"x: 1", 1, "not a definition", "NAME = EXPRESSION"},
	{"per time step", 1, "what a step is", "quotes"},
	{"x = 1\n# \xff", 2, "not UTF-8", "save"},
	{"let s = waiting / time\nx = 1 +\n s.partner(1)", 3, "in s, time has no partner", "waiting, bytes"},
	{"x = waiting.partner(time)", 1, "only on rank", "rank + 1"},
	{"per 1s\nx = delay_long_term", 2, "whole run", "per run"},
	{"x = map(1..1e9, 2)", 1, "no function map", "did you mean"},
	{"x = $env", 1, "not defined", "did you mean"},
	{"x = 1\n" + strings.Repeat("#", 1<<14), 2, "limit", "shorten"},
	{lines(65, "x%d = %d"), 65, "64 metrics", "file of its own"},
	{"let x0 = time\n" + lines(40, `let x%d = x%d.inside("a%[1]d") + x%[2]d.inside("b%[1]d")`), 12, "too large", "fewer"},
	{"per 1s\nlet x0 = time\n" + lines(5, "let x%d = time - mean(x%d, steps)") + "y = x5", 8, "inside each other", "simplify"},

	{"x = 1\nper timestep\ny = time", 2, `named "timestep"`, "time_step"},
	{`x = counter("solve")`, 1, `no probe or counter named "solve"`, "nearest"},
	{`x = time.inside("residual")`, 1, `no region named "residual"`, "nearest"},
	{"x = time.on(6)", 1, "no rank 6", "0..5"},
	{"per 1us\nx = time", 1, "100,000 slices", "or longer"},
}

func TestMistakesHaveALineAndASuggestion(t *testing.T) {
	s := solver(1)
	for _, m := range mistakes {
		f, err := Parse(m.text)
		if err == nil {
			err = errors.Join(f.Check(&s.defs, s.defs.Regions), f.CheckSlices(25, 6))
		}
		if got, ok := errors.AsType[*Error](err); !ok || got.Line != m.line || !strings.Contains(got.Problem, m.problem) || !strings.Contains(got.Suggestion, m.suggestion) {
			t.Errorf("%.80q gives %v, want line %d, %q and %q", m.text, err, m.line, m.problem, m.suggestion)
		}
	}
}

func TestNamesThatDoubleAnExpressionCostNoMoreThanTheirLines(t *testing.T) {
	wantValues(t, solver(3), analysis.WholeRun, "let x0 = time\n"+lines(100, "let x%d = (x%d + x%[2]d) / 2")+"y = x100.on(0)", "45 s")
}

func FuzzFile(f *testing.F) {
	for text := range solverValues {
		f.Add(text)
	}
	for _, m := range mistakes {
		f.Add(m.text[:min(len(m.text), 200)])
	}
	s := solver(2)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Parse(text)
		if err != nil {
			if mistake, ok := errors.AsType[*Error](err); !ok || mistake.Line < 1 || mistake.Suggestion == "" {
				t.Fatalf("a mistake without a line or a suggestion: %v", err)
			}
			return
		}
		if _, err := json.Marshal(s.evaluate(file, analysis.WholeRun, 7)); err != nil {
			t.Fatal(err)
		}
	})
}
