package align

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"longpole/internal/result"
	"longpole/internal/trace"
)

// run has a main that makes some calls, written "name,file,line" if their site is known.
func run(calls string) Run {
	tree := result.CallTree{{Region: &trace.Region{}}, {Region: &trace.Region{Name: "main"}}}
	for call := range strings.FieldsSeq(calls) {
		fields := strings.Split(call, ",")
		region := trace.Region{Name: fields[0]}
		if len(fields) == 3 {
			region.CallSite, region.File = true, fields[1]
			region.Line, _ = strconv.Atoi(fields[2])
		}
		tree = append(tree, result.CallPath{Parent: 1, Region: &region})
	}
	return Run{Tree: tree}
}

func TestCallSitesMatchAfterAnEdit(t *testing.T) {
	for name, c := range map[string]struct {
		a, b string
		// partners has, for each of b's calls, the first of a's that it matches, or -1.
		partners []int
	}{
		"lines move by the distance of two sites": {"wait,a.c,413 wait,a.c,414", "wait,a.c,415 wait,a.c,414", []int{1, 0}},
		"a site is added, and lines move":         {"wait,a.c,413 wait,a.c,476", "wait,a.c,453 wait,a.c,470 wait,a.c,516", []int{0, -1, 1}},
		"a site is not reached":                   {"wait,a.c,10 wait,a.c,20 wait,a.c,30", "wait,a.c,20 wait,a.c,30", []int{1, 2}},
		"another call shows the shift":            {"send,a.c,5 wait,a.c,10 wait,a.c,50", "send,a.c,45 wait,a.c,50", []int{0, 1}},
		"each file has its order":                 {"wait,v1/a.c,10 wait,v1/b.h,5", "wait,v2/a.c,1 wait,v2/a.c,11 wait,v2/b.h,90", []int{-1, 0, 1}},
		"a file is renamed":                       {"wait,old.c,10 wait,old.c,20", "wait,new.c,12 wait,new.c,22", []int{0, 1}},
		"addresses are numbers":                   {"wait,v1+0xf0,0 wait,v1+0x1f0,0", "wait,v2+0x110,0 wait,v2+0x210,0", []int{0, 1}},
		"constructs are named after lines":        {"for@a.c:99 for@a.c:200 barrier@a.c:9", "for@a.c:104 for@a.c:205", []int{0, 1}},
		"one run knows no sites":                  {"wait", "wait,a.c,10 wait,a.c,20", []int{0, 0}},
		"other calls never match":                 {"send,a.c,10", "wait,a.c,10", []int{-1}},
	} {
		u := Unite([]Run{run(c.a), run(c.b)})
		var got []int
		for _, path := range u.Paths[1][2:] {
			got = append(got, slices.Index(u.Paths[0][2:], path))
		}
		if !slices.Equal(got, c.partners) {
			t.Errorf("%s: the partners are %v, want %v", name, got, c.partners)
		}
	}
}

func TestTheUnionShowsTheLastRunsSite(t *testing.T) {
	u := Unite([]Run{run("wait,a.c,10 send"), run("wait,a.c,12 send,a.c,1 send,a.c,2")})
	if moved, merged := u.Tree.Place(u.Paths[0][2]), u.Tree.Place(u.Paths[0][3]); moved.Source != "a.c:12" || merged.Source != "" {
		t.Errorf("got %v and %v", moved, merged)
	}
}
