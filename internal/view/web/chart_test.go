package web

import (
	"math"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestLineChart(t *testing.T) {
	c := lineChart(axis{Log: true}, axis{}, series{Name: "<a>", Points: []point{{0, 1}, {2, 0}, {4, math.NaN()}, {8, 19}, {32, 5}}})
	if want := "M0.0 1000.0L500.0 50.0L1000.0 750.0"; c.Lines[0].Path != want {
		t.Errorf("the line is %s, want %s", c.Lines[0].Path, want)
	}
	if want := []mark{{1, "0"}, {0.75, "5"}, {0.5, "10"}, {0.25, "15"}, {0, "20"}}; !slices.Equal(c.Y, want) || len(c.X) != 5 {
		t.Errorf("the marks are %v and %v", c.X, c.Y)
	}
	single := lineChart(axis{}, axis{Log: true}, series{Points: []point{{3, 3}}})
	for want, c := range map[string]*chart{"&lt;a&gt; at 8: 19": c, `cy="50.000%"`: single, "nothing to draw": lineChart(axis{}, axis{})} {
		var html strings.Builder
		if err := templates().ExecuteTemplate(&html, "chart", c); err != nil || !strings.Contains(html.String(), want) {
			t.Errorf("the chart lacks %q (%v):\n%s", want, err, &html)
		}
	}
}

func TestFindSource(t *testing.T) {
	files := fstest.MapFS{"app/io/util.c": {}, "app/mesh/util.c": {}, "main.c": {}, ".git/hidden.c": {}}
	for recorded, want := range map[string]string{
		"/build/main.c": "main.c", "/build/mesh/util.c": "app/mesh/util.c", "../../app/io/util.c": "app/io/util.c", "hidden.c": "", "/": "",
	} {
		if got := findSource(files, recorded); got != want {
			t.Errorf("%s is found as %q, want %q", recorded, got, want)
		}
	}
}
