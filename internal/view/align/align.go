// Package align matches the call paths of several runs of a program, which may have been edited in between.
package align

import (
	"path"
	"regexp"
	"strconv"
	"strings"

	"longpole/internal/result"
	"longpole/internal/trace"
)

// Run is one run's call tree.
type Run struct {
	Tree result.CallTree
	// Program is an outermost region to leave out, as one named after the executable, or 0.
	Program int
}

// Union has each call path of some runs once, as the last run that has it shows it.
type Union struct {
	Tree result.CallTree
	// Paths says, for each run, where its call paths lie in Tree.
	Paths [][]int
}

// node is a call path of one run.
type node struct{ run, path int }

// Unite matches call paths by their regions' names. The sites of one call under one caller are matched
// by their order in the source, as an edit moves lines. If a run does not know them apart, they are one.
func Unite(runs []Run) *Union {
	u := &Union{Tree: result.NewCallTree()}
	children, members := make([][][]int, len(runs)), [][]node{nil}
	for i, run := range runs {
		u.Paths, children[i] = append(u.Paths, make([]int, len(run.Tree))), make([][]int, max(1, len(run.Tree)))
		members[0] = append(members[0], node{i, 0})
		for p := 1; p < len(run.Tree); p++ {
			if parent := run.Tree[p].Parent; parent == run.Program {
				children[i][0] = append(children[i][0], p)
			} else {
				children[i][parent] = append(children[i][parent], p)
			}
		}
	}
	for parent := 0; parent < len(members); parent++ {
		var callees []callee
		for _, m := range members[parent] {
			for _, p := range children[m.run][m.path] {
				if p != runs[m.run].Program {
					callees = append(callees, newCallee(node{m.run, p}, runs[m.run].Tree[p].Region))
				}
			}
		}
		for _, group := range match(callees) {
			var nodes []node
			for _, c := range group {
				nodes, u.Paths[c.run][c.path] = append(nodes, c.node), len(u.Tree)
			}
			u.Tree, members = append(u.Tree, result.CallPath{Parent: parent, Region: new(shown(group))}), append(members, nodes)
		}
	}
	return u
}

// shown is the last run's region, without a site if it stands for several.
func shown(group []callee) trace.Region {
	last := group[len(group)-1]
	region := *last.region
	for _, c := range group {
		if c.run == last.run && c.site != last.site {
			region.File, region.Line, region.CallSite = "", 0, false
		}
	}
	return region
}

// site is a line of a source file, or an address in a binary without lines. It is zero if unknown.
type site struct {
	file string
	at   int64
}

type callee struct {
	node
	region *trace.Region
	// name leaves out any site.
	name string
	site site
}

// siteInName matches the names of constructs, such as "!$omp for @solve.c:40".
var siteInName = regexp.MustCompile(`^(.*@)([^@]+):(\d+)$`)

func newCallee(n node, r *trace.Region) callee {
	c := callee{node: n, region: r, name: r.Name}
	if m := siteInName.FindStringSubmatch(r.Name); m != nil {
		line, _ := strconv.ParseInt(m[3], 10, 32) // One out of range becomes the largest.
		c.name, c.site = m[1], site{path.Base(m[2]), line}
	} else if r.CallSite && r.File != "" {
		c.site = site{path.Base(r.File), int64(r.Line)}
		if binary, offset, found := strings.Cut(c.site.file, "+0x"); found && r.Line == 0 {
			if address, err := strconv.ParseInt(offset, 16, 48); err == nil {
				c.site = site{binary, address}
			}
		}
	}
	return c
}
