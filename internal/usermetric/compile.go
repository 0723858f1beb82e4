package usermetric

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/expr-lang/expr/ast"

	"longpole/internal/result"
)

// maxEffort bounds the pieces of syntax that are compiled, as names can multiply them.
const maxEffort = 20_000

// A compiler turns expressions into nodes. After a mistake it keeps err, and makes stand-ins.
type compiler struct {
	statements []*statement
	// axis is that of the last "per" line.
	axis     axis
	defined  map[string]*definition
	nodes    map[string]*node
	expanded map[string]*node
	mentions []mention
	effort   int

	current *statement
	// via is the name in current whose definition is being expanded, or nil.
	via *ast.IdentifierNode
	err *Error
}

type definition struct {
	*statement
	tree ast.Node
	axis axis
}

// A setting is what surrounds an expression. A name stands for its expression in the setting where it is used.
type setting struct {
	// axis cuts the sources. home is that of the line which has the expression, and serves its aggregates over steps.
	axis, home axis
	filter
}

func newCompiler(statements []*statement) *compiler {
	return &compiler{statements: statements, defined: map[string]*definition{}, nodes: map[string]*node{}, expanded: map[string]*node{}}
}

// statement returns the output that s defines, if any.
func (c *compiler) statement(s *statement) (out *output, err error) {
	if c.current = s; s.keyword == "per" {
		c.axis, err = parseAxis(s)
		c.mentions = append(c.mentions, mention{line: s.line, name: c.axis.name, slice: c.axis.slice, wants: regionOrCounter, perStep: c.axis == perStep})
		return nil, err
	}
	if earlier := c.defined[s.name]; earlier != nil {
		return nil, &Error{s.line, fmt.Sprintf("%s is already defined on line %d", s.name, earlier.line), "give one of them another name"}
	}
	if slices.Contains(builtinNames(), s.name) {
		return nil, &Error{s.line, s.name + " is a built-in name", "choose another, such as my_" + s.name}
	}
	tree, err := s.parse()
	if err != nil {
		return nil, err
	}
	root := c.compile(tree, setting{c.axis, c.axis, everything})
	if s.keyword == "alert" && !root.isTruth {
		c.fail(tree, "an alert needs a condition", "compare the value with a limit, as in > 0.3")
	}
	if s.keyword != "let" && root.byStep && len(root.measures) == 0 {
		c.fail(tree, s.name+" is by step, but measures nothing in a step", "use step beside a measurement, as in waiting.where(step > 10)")
	}
	if c.err != nil {
		return nil, c.err
	}
	c.defined[s.name] = &definition{s, tree, c.axis}
	if s.keyword == "let" {
		return nil, nil
	}
	return newOutput(s, root), nil
}

func newOutput(s *statement, root *node) *output {
	out := &output{line: s.line, root: root, UserDefinition: result.UserDefinition{
		Name: s.name, Description: s.description, Expression: s.expression(),
		Unit: root.unit.String(), Per: root.axis.String(), Slice: root.axis.slice, ByRank: root.byRank,
	}}
	if s.keyword == "alert" {
		out.shown = compared(root)
		out.Unit = out.shown.unit.String()
	}
	return out
}

// compared finds the side that varies in a condition's first comparison.
func compared(n *node) *node {
	switch {
	case n.kind != operatorNode || !n.isTruth:
		return n
	case n.args[0].kind == constantNode && len(n.args) > 1:
		return compared(n.args[1])
	}
	return compared(n.args[0])
}

func (c *compiler) lineOf(at ast.Node) int {
	if c.via != nil {
		at = c.via
	}
	return c.current.lineOf(at.Location().From)
}

func (c *compiler) fail(at ast.Node, problem, suggestion string) *node {
	if c.err == nil {
		if c.via != nil {
			problem = "in " + c.via.Value + ", " + problem
		}
		c.err = &Error{c.lineOf(at), problem, suggestion}
	}
	return c.constant(0)
}

// intern completes a node from its arguments, and returns the one node that computes the same.
func (c *compiler) intern(n node, detail ...any) *node {
	if n.weight = 1; n.kind == sourceNode {
		n.measures, n.hasProbeNumbers = []*node{&n}, n.axis.cut == probeNumbers
	}
	detail = append(detail, n.kind, n.name, n.value, n.byRank, n.isTruth, n.axis.cut, n.axis.name, n.axis.slice)
	for _, arg := range n.args {
		n.level, n.weight = max(n.level, arg.level), min(n.weight+arg.weight, maxNodes)
		n.hasProbeNumbers = n.hasProbeNumbers || arg.hasProbeNumbers
		for _, source := range arg.measures {
			// A file with more sources is refused later.
			if n.byStep && len(n.measures) <= maxSources && !slices.Contains(n.measures, source) {
				n.measures = append(n.measures, source)
			}
		}
		detail = append(detail, arg.key)
	}
	if n.kind == overStepsNode {
		n.level++
	}
	n.key = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%#v", detail)))
	if c.nodes[n.key] == nil {
		c.nodes[n.key] = &n
	}
	return c.nodes[n.key]
}

func (c *compiler) constant(value float64) *node { return c.intern(node{value: finite(value)}) }

// spread gives a node the steps of any of its arguments. Those of one expression have the same.
func spread(n node) node {
	for _, arg := range n.args {
		if arg.byStep {
			n.byStep, n.axis = true, arg.axis
		}
	}
	return n
}

func (c *compiler) operate(name string, args ...*node) *node {
	op := operators[name]
	n := node{kind: operatorNode, name: name, args: args}
	n.isTruth = op.isTruth || op.lenient && args[0].isTruth && (name == "where" || args[1].isTruth)
	n.byRank = slices.ContainsFunc(args, func(arg *node) bool { return arg.byRank })
	if op.unit != nil {
		n.unit = op.unit(args[0].unit, args[min(1, len(args)-1)].unit)
	}
	return c.intern(spread(n))
}

var operatorAliases = map[string]string{"&&": "and", "||": "or", "!": "not", "^": "**"}

func (c *compiler) compile(tree ast.Node, in setting) *node {
	if c.effort++; c.effort > maxEffort || c.err != nil {
		return c.fail(tree, "the definitions grow too large when their names are written out", "use fewer restrictions inside each other")
	}
	switch t := tree.(type) {
	case *ast.IntegerNode:
		return c.constant(float64(t.Value))
	case *ast.FloatNode:
		return c.constant(t.Value)
	case *ast.BoolNode:
		return c.intern(node{value: truth(t.Value), isTruth: true})
	case *ast.NilNode:
		return c.constant(missing)
	case *ast.IdentifierNode:
		return c.identifier(t, in)
	case *ast.UnaryNode:
		if t.Operator == "-" || t.Operator == "+" {
			return c.operate(t.Operator, c.constant(0), c.compile(t.Node, in))
		}
		return c.operate("not", c.compile(t.Node, in))
	case *ast.BinaryNode:
		return c.binary(t, in)
	case *ast.ConditionalNode:
		return c.operate("?", c.compile(t.Exp1, in), c.compile(t.Exp2, in), c.compile(t.Cond, in))
	case *ast.BuiltinNode:
		return c.call(call{t, t.Name, t.Arguments, in})
	case *ast.CallNode:
		return c.call(callOf(t, in))
	case *ast.StringNode:
		return c.fail(t, fmt.Sprintf("%.60q is text, where a number is needed", t.Value),
			fmt.Sprintf("for a region's time write time.inside(%.60[1]q), and for a probe's value probe(%.60[1]q)", t.Value))
	case *ast.MemberNode:
		return c.fail(t, fmt.Sprintf("%.60s is not a value", t), `restrict a value with a call, as in waiting.inside("solve") or waiting.on(3)`)
	}
	return c.fail(tree, fmt.Sprintf("%.60s is not a number or a condition", tree), "use numbers, names, operators and functions; give each definition a line of its own")
}

func (c *compiler) binary(t *ast.BinaryNode, in setting) *node {
	name := t.Operator
	if alias, ok := operatorAliases[name]; ok {
		name = alias
	}
	switch {
	case name == "in":
		return c.among(c.compile(t.Left, in), t.Right, in)
	case name == "..":
		return c.fail(t, "a range is not a number", "use it as in waiting.on(0..3) or waiting.where(step in 10..20)")
	case operators[name] == nil:
		return c.fail(t, "the operator "+name+" works on text, and metrics are numbers", "compare with ==, <, > or in")
	}
	return c.operate(name, c.compile(t.Left, in), c.compile(t.Right, in))
}

// among tests x against a number, a range or a list of those.
func (c *compiler) among(x *node, set ast.Node, in setting) *node {
	if list, ok := set.(*ast.ArrayNode); ok {
		found := c.intern(node{isTruth: true})
		for _, item := range list.Nodes {
			found = c.operate("or", found, c.among(x, item, in))
		}
		return found
	}
	if isSet(set) {
		span, _ := set.(*ast.BinaryNode)
		return c.operate("..", x, c.compile(span.Left, in), c.compile(span.Right, in))
	}
	return c.operate("==", x, c.compile(set, in))
}

func isSet(tree ast.Node) bool {
	_, isList := tree.(*ast.ArrayNode)
	span, isBinary := tree.(*ast.BinaryNode)
	return isList || isBinary && span.Operator == ".."
}

func (c *compiler) identifier(t *ast.IdentifierNode, in setting) *node {
	if d := c.defined[t.Value]; d != nil {
		return c.expand(t, d, in)
	}
	if n := c.builtin(t, in); n != nil {
		return n
	}
	for _, s := range c.statements {
		if s.name == t.Value && s == c.current {
			return c.fail(t, t.Value+" is defined by itself", "give the new value another name")
		} else if s.name == t.Value {
			return c.fail(t, fmt.Sprintf("%s is not defined until line %d", t.Value, s.line), "move that line up")
		}
	}
	return c.fail(t, fmt.Sprintf("%.60s is not defined", t.Value), didYouMean(t.Value, slices.AppendSeq(builtinNames(), maps.Keys(c.defined)))+
		fmt.Sprintf(" A region or probe goes in quotes, as in probe(%.60q)", t.Value))
}

func (c *compiler) expand(t *ast.IdentifierNode, d *definition, in setting) *node {
	in.home = d.axis
	key := fmt.Sprintf("%s %#v %s", d.name, in.axis, in.key())
	if c.expanded[key] == nil {
		if c.via == nil {
			c.via = t
			defer func() { c.via = nil }()
		}
		c.expanded[key] = c.compile(d.tree, in)
	}
	return c.expanded[key]
}

func (f *filter) key() string {
	key := fmt.Sprintf("%q %v %v", f.inside, f.from, f.to)
	if f.partners != nil {
		key += f.partners.key
	}
	return key
}
