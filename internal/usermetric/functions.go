package usermetric

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/expr-lang/expr/ast"

	"longpole/internal/job"
)

// A call is f(x, y), which may also be written x.f(y) or x | f(y).
type call struct {
	at   ast.Node
	name string
	args []ast.Node
	in   setting
}

func callOf(t *ast.CallNode, in setting) call {
	if member, ok := t.Callee.(*ast.MemberNode); ok {
		if name, ok := member.Property.(*ast.StringNode); ok {
			return call{t, name.Value, append([]ast.Node{member.Node}, t.Arguments...), in}
		}
	}
	return call{t, t.Callee.String(), t.Arguments, in}
}

// signatures gives each function's number of arguments, and an example of its use.
var signatures = map[string]struct {
	args    int
	example string
}{
	"inside": {2, `bytes_sent.inside("solve")`}, "during": {3, `waiting.during(1.5, "2m")`},
	"partner": {2, "bytes_sent.partner(rank + 1)"}, "on": {2, "waiting.on(0..3)"}, "where": {2, "waiting.where(step > 10)"},
	"probe": {1, `probe("residual")`}, "at": {1, `at("sent")`}, "end_of": {1, `end_of("solve")`},
	"calls": {1, `calls("solve")`}, "counter": {1, `counter("PAPI_TOT_CYC")`},
	"abs": {1, "abs(x)"}, "floor": {1, "floor(x)"}, "ceil": {1, "ceil(x)"}, "round": {1, "round(x)"},
	"sqrt": {1, "sqrt(x)"}, "log10": {1, "log10(x)"},
}

// probes are the functions that measure a named region or probe.
var probes = map[string]struct {
	quantity
	unit
	wants wanted
}{
	"probe": {probeValue, unit{}, regionOrCounter}, "at": {probeStart, inSeconds, regionOrCounter}, "end_of": {probeEnd, inSeconds, regionOrCounter},
	"calls": {regionCalls, unit{}, regionOrCounter}, "counter": {counterGain, unit{}, aCounter},
}

func (c *compiler) misused(f call, problem string) *node {
	return c.fail(f.at, f.name+" "+problem, "write it as in "+signatures[f.name].example)
}

func (c *compiler) call(f call) *node {
	if aggregates[f.name] != nil {
		return c.aggregate(f)
	}
	signature, known := signatures[f.name]
	switch {
	case !known:
		names := slices.AppendSeq(slices.Collect(maps.Keys(signatures)), maps.Keys(aggregates))
		return c.fail(f.at, fmt.Sprintf("there is no function %.60s", f.name), didYouMean(f.name, names))
	case len(f.args) != signature.args:
		return c.misused(f, "has the wrong number of arguments")
	}
	if p, ok := probes[f.name]; ok {
		return c.measure(f.at, f.name, source{quantity: p.quantity, name: c.quoted(f, 0, p.wants)}, p.unit, f.in)
	}
	switch f.name {
	case "inside":
		f.in.inside = slices.Compact(slices.Sorted(slices.Values(append([]string{c.quoted(f, 1, aRegion)}, f.in.inside...))))
		return c.compile(f.args[0], f.in)
	case "during":
		return c.during(f)
	case "partner":
		return c.partner(f)
	case "on":
		return c.on(f)
	case "where":
		condition := c.compile(f.args[1], f.in)
		if !condition.isTruth {
			return c.misused(f, "needs a condition")
		}
		return c.operate(f.name, c.compile(f.args[0], f.in), condition)
	}
	return c.operate(f.name, c.compile(f.args[0], f.in))
}

// quoted reads the name of a region or probe.
func (c *compiler) quoted(f call, arg int, wants wanted) string {
	name, ok := f.args[arg].(*ast.StringNode)
	if !ok || name.Value == "" {
		c.misused(f, "needs a name in quotes")
		return ""
	}
	c.mention(name, mention{name: name.Value, wants: wants})
	return name.Value
}

func (c *compiler) mention(at ast.Node, m mention) {
	if c.via == nil {
		m.line = c.lineOf(at)
		c.mentions = append(c.mentions, m)
	}
}

func (c *compiler) during(f call) *node {
	const longest = 365 * 24 * time.Hour
	var bounds [2]float64
	for i, arg := range f.args[1:] {
		words := arg.String()
		if quoted, isQuoted := arg.(*ast.StringNode); isQuoted {
			words = quoted.Value
		}
		seconds, ok := job.ParseSeconds(words, longest)
		if _, isOpen := arg.(*ast.NilNode); isOpen {
			seconds = math.Inf(2*i - 1)
		} else if !ok {
			return c.misused(f, "needs two times since the start of the trace, or nil for an open end")
		}
		bounds[i] = seconds
	}
	if bounds[1] <= bounds[0] {
		return c.misused(f, "must end after it starts")
	}
	f.in.from, f.in.to = max(f.in.from, bounds[0]), min(f.in.to, bounds[1])
	return c.compile(f.args[0], f.in)
}

// ranksOf tests a variable against the second argument, which names ranks.
func (c *compiler) ranksOf(f call, variable string) *node {
	c.mentionRanks(f.args[1])
	return c.among(c.intern(node{kind: variableNode, name: variable, byRank: true}), f.args[1], f.in)
}

// mentionRanks notes the ranks that must exist. A range may run past the last.
func (c *compiler) mentionRanks(tree ast.Node) {
	switch t := tree.(type) {
	case *ast.IntegerNode:
		c.mention(t, mention{rank: t.Value})
	case *ast.ArrayNode:
		for _, item := range t.Nodes {
			c.mentionRanks(item)
		}
	case *ast.BinaryNode:
		if isSet(t) {
			c.mentionRanks(t.Left)
		} else if low, ok := t.Left.(*ast.IntegerNode); ok && t.Operator == "-" {
			if high, ok := t.Right.(*ast.IntegerNode); ok && low.Value < high.Value {
				c.fail(t, fmt.Sprintf("%s is a subtraction", t), fmt.Sprintf("write a range of ranks as %d..%d", low.Value, high.Value))
			}
		}
	}
}

func (c *compiler) partner(f call) *node {
	const heaviest = 200
	condition := c.ranksOf(f, partnerName)
	if f.in.partners != nil {
		condition = c.operate("and", f.in.partners, condition)
	}
	if condition.weight > heaviest {
		return c.fail(f.at, "the list of partners is too long", "use ranges, as in partner([0..15, 32..47])")
	}
	if !isPlain(condition) {
		return c.misused(f, "can depend only on rank and size")
	}
	f.in.partners = condition
	return c.compile(f.args[0], f.in)
}

// isPlain reports whether a Meter can evaluate a node.
func isPlain(n *node) bool {
	if n.kind == operatorNode {
		return !slices.ContainsFunc(n.args, func(arg *node) bool { return !isPlain(arg) })
	}
	return n.kind == constantNode || n.name == rankName || n.name == partnerName || n.name == sizeName
}

func (c *compiler) on(f call) *node {
	x := c.compile(f.args[0], f.in)
	if !x.byRank {
		return c.fail(f.at, "on is applied to a value that is not by rank", "restrict first and aggregate then, as in sum(waiting.on(0..3), ranks)")
	}
	if isSet(f.args[1]) {
		return c.operate("where", x, c.ranksOf(f, rankName))
	}
	c.mentionRanks(f.args[1])
	rank := c.compile(f.args[1], f.in)
	if rank.isTruth {
		return c.operate("where", x, rank)
	}
	return c.intern(spread(node{kind: pickNode, args: []*node{x, rank}, byRank: rank.byRank, unit: x.unit, isTruth: x.isTruth}))
}

func (c *compiler) aggregate(f call) *node {
	over := map[string]bool{}
	for _, arg := range f.args[min(1, len(f.args)):] {
		over[arg.String()] = true
	}
	ranks, steps := over["ranks"], over["steps"]
	if len(f.args) == 2 && !ranks && !steps && operators[f.name] != nil && !over[rankName] && !over[stepName] {
		return c.operate(f.name, c.compile(f.args[0], f.in), c.compile(f.args[1], f.in))
	}
	if len(over) == 0 || len(over) != int(truth(ranks)+truth(steps)) {
		return c.fail(f.at, f.name+" must say what it runs over", fmt.Sprintf("write %s(x, ranks), %[1]s(x, steps) or %[1]s(x, ranks, steps)", f.name))
	}
	if steps && f.in.home.isStepped() {
		f.in.axis = f.in.home
	}
	x := c.compile(f.args[0], f.in)
	switch {
	case ranks && !x.byRank:
		return c.fail(f.at, f.name+" runs over ranks, but its value is not by rank", "aggregate over ranks only once")
	case steps && len(x.measures) == 0:
		return c.fail(f.at, f.name+" runs over steps, but its value is not measured by step", "put a line such as per time_step or per 100ms above, and aggregate over steps only once")
	case steps:
		return c.overSteps(f.name, x, x.byRank && !ranks)
	}
	return c.overRanks(f.name, x)
}
