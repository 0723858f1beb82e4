package format_test

import (
	"fmt"
	"strings"
	"testing"

	"longpole/internal/format"
)

func TestLooseFilesAreSortedIntoTraces(t *testing.T) {
	for names, want := range map[string]string{
		"a.prv.gz a.pcf a.row ab.prv ab.pcf.gz b.row":                      "[{a.prv.gz [a.pcf a.prv.gz a.row]} {ab.prv [ab.pcf.gz ab.prv]}] [b.row]",
		"traces.otf2 traces.def traces/0.evt":                              "[{traces.otf2 [traces.def traces.otf2 traces/0.evt]}] []",
		"r/4/traces.otf2 r/4/traces/0.evt r/4/a.json r/8/x.otf2 r/8/x.def": "[{r/4 [r/4/traces.otf2 r/4/traces/0.evt]} {r/8/x.otf2 [r/8/x.def r/8/x.otf2]}] [r/4/a.json]",
		"a/0.json.gz a/1.json.gz a/model.pt b/0.json":                      "[{a [a/0.json.gz a/1.json.gz]} {b/0.json [b/0.json]}] [a/model.pt]",
		"0.sqlite 1.sqlite 0.nsys-rep":                                     "[{0.sqlite and 1 more [0.sqlite 1.sqlite]}] [0.nsys-rep]",
		"run/traces.otf2 run/journal/0-of-1":                               "[{run [run/traces.otf2]}] [run/journal/0-of-1]",
		"run/journal/0-of-2 run/journal/1-of-2 run/journal/exclude":        "[{run [run/journal/0-of-2 run/journal/1-of-2 run/journal/exclude]}] []",
		"a.tar.gz b.ZIP c.sddf p/.vscode/settings.json ._c.sddf":           "[{c.sddf [c.sddf]} {a.tar.gz [a.tar.gz]} {b.ZIP [b.ZIP]}] []",
		"run/first run/second":                                             "[{run [run/first run/second]}] []",
		".DS_Store":                                                        "[] []",
	} {
		groups, others, err := format.Group(strings.Fields(names))
		if got := fmt.Sprint(groups, others); got != want || err != nil {
			t.Errorf("%s:\n got %s, %v\nwant %s", names, got, err, want)
		}
	}
	var many []string
	for i := range 1001 {
		many = append(many, fmt.Sprint(i, ".zip"))
	}
	if _, _, err := format.Group(many); !strings.Contains(fmt.Sprint(err), "more than 1,000 traces") {
		t.Errorf("too many traces give %v", err)
	}
}
