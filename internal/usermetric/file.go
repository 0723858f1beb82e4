package usermetric

import (
	"fmt"
	"slices"
	"strings"

	"longpole/internal/job"
	"longpole/internal/result"
)

// The limits of a file, which bound the cost of measuring an event and of evaluating a step.
const (
	maxOutputs = 64
	maxNodes   = 1000
	maxSources = 128
	maxAxes    = 8
	// maxNames leaves one bit of a word for the job's phase.
	maxNames  = 63
	maxPasses = 5
)

// File is a compiled metrics file. It never changes, and may be shared.
type File struct {
	outputs []*output
	// nodes has arguments before their users, and sources holds those nodes that a Meter measures.
	nodes, sources []*node
	// axes starts with that of the whole run.
	axes []axis
	// names lists the regions and probes that a Meter must recognise.
	names    []string
	mentions []mention
}

// An output is a metric or an alert.
type output struct {
	result.UserDefinition
	line int
	root *node
	// shown is an alert's value. It is nil for a metric.
	shown *node
}

// Parse checks and compiles the text of a metrics file.
func Parse(text string) (*File, error) {
	outputs, mentions, err := compile(text)
	if err != nil {
		return nil, err
	}
	if len(outputs) == 0 {
		return nil, &Error{1, "the file defines no metric or alert", "add a line such as: total_waiting = sum(waiting, ranks)"}
	}
	return link(outputs, mentions)
}

func compile(text string) ([]*output, []mention, error) {
	if len(text) > job.MaxMetrics {
		return nil, nil, &Error{
			1 + strings.Count(text[:job.MaxMetrics], "\n"),
			fmt.Sprintf("the file goes on past the limit of %d bytes", job.MaxMetrics), "shorten it, or check that it is the file that you meant",
		}
	}
	statements, err := split(text)
	if err != nil {
		return nil, nil, err
	}
	c := newCompiler(statements)
	var outputs []*output
	for _, s := range statements {
		out, err := c.statement(s)
		if err != nil {
			return nil, nil, err
		}
		if out != nil {
			outputs = append(outputs, out)
		}
	}
	return outputs, c.mentions, nil
}

// link copies what some outputs need, and numbers it.
func link(outputs []*output, mentions []mention) (*File, error) {
	f := &File{axes: []axis{{}}, mentions: mentions}
	copies := map[*node]*node{nil: nil}
	for i, out := range outputs {
		f.outputs = append(f.outputs, &output{out.UserDefinition, out.line, f.add(out.root, copies), f.add(out.shown, copies)})
		for _, limit := range []struct {
			what      string
			has, most int
		}{
			{"metrics and alerts", i + 1, maxOutputs},
			{"operations", len(f.nodes), maxNodes},
			{"different measurements", len(f.sources), maxSources},
			{"kinds of step", len(f.axes) - 1, maxAxes - 1},
			{"names of regions and probes", len(f.names), maxNames},
			{"aggregates over steps inside each other", out.root.level, maxPasses - 1},
		} {
			if limit.has > limit.most {
				return nil, &Error{out.line, fmt.Sprintf("%s passes the limit of %d %s", out.Name, limit.most, limit.what), "simplify it, or move it to a file of its own"}
			}
		}
	}
	return f, nil
}

func (f *File) add(original *node, copies map[*node]*node) *node {
	if n, ok := copies[original]; ok {
		return n
	}
	n := new(*original)
	copies[original], n.args, n.measures = n, nil, nil
	for _, arg := range original.args {
		n.args = append(n.args, f.add(arg, copies))
	}
	for _, source := range original.measures {
		n.measures = append(n.measures, copies[source])
	}
	if n.index, f.nodes = len(f.nodes), append(f.nodes, n); n.kind == sourceNode {
		f.addSource(n)
	}
	return n
}

func (f *File) addSource(n *node) {
	f.sources = append(f.sources, n)
	if !slices.Contains(f.axes, n.axis) {
		f.axes = append(f.axes, n.axis)
	}
	for _, name := range append([]string{n.source.name, n.axis.name}, n.source.inside...) {
		if name != "" && !slices.Contains(f.names, name) {
			f.names = append(f.names, name)
		}
	}
}

// passes is how often the cells must be read.
func (f *File) passes() (n int) {
	for _, out := range f.outputs {
		n = max(n, out.root.level+int(truth(out.root.byStep)))
	}
	return n
}
