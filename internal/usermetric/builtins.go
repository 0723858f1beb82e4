package usermetric

import (
	"maps"
	"slices"

	"github.com/expr-lang/expr/ast"

	"longpole/internal/metric"
)

// measures are the built-in metrics that a Meter takes from events.
var measures = map[string]struct {
	quantity
	unit
}{
	"time": {allTime, inSeconds}, "mpi_time": {mpiTime, inSeconds}, "compute_time": {computeTime, inSeconds},
	"waiting": {waitTime, inSeconds}, "visits": {visits, unit{}},
	"bytes_sent": {bytesSent, inBytes}, "bytes_received": {bytesReceived, inBytes},
	"messages_sent": {messagesSent, unit{}}, "messages_received": {messagesReceived, unit{}},
}

// The names of variables.
const (
	rankName    = "rank"
	stepName    = "step"
	sizeName    = "size"
	partnerName = "partner"
	// Runtime is the key of the run time among a run's totals.
	Runtime = "runtime"
)

var efficiencies = []string{
	metric.LoadBalance, metric.CommunicationEfficiency, metric.ParallelEfficiency, metric.SerialisationEfficiency, metric.TransferEfficiency,
}

func builtinNames() []string {
	names := slices.AppendSeq(append([]string{rankName, stepName, sizeName, Runtime, "ranks", "steps"}, efficiencies...), maps.Keys(measures))
	for id := range metric.Common {
		names = append(names, id.Name())
	}
	return names
}

// builtin returns nil for a name that is not built in.
func (c *compiler) builtin(t *ast.IdentifierNode, in setting) *node {
	name := t.Value
	if m, ok := measures[name]; ok {
		return c.measure(t, name, source{quantity: m.quantity}, m.unit, in)
	}
	if id, ok := metric.ByName(name); ok {
		return c.catalogued(t, id, in)
	}
	switch name {
	case rankName, sizeName:
		return c.intern(node{kind: variableNode, name: name, byRank: name == rankName})
	case Runtime:
		return c.intern(node{kind: variableNode, name: name, unit: inSeconds})
	case stepName:
		return c.intern(node{kind: variableNode, name: name, byStep: true, axis: numbering(in.axis)})
	case "ranks", "steps":
		return c.fail(t, name+" only says what an aggregate runs over, as in sum(waiting, "+name+")",
			"for a rank's or step's number write rank or step, and for the number of ranks, size")
	}
	if slices.Contains(efficiencies, name) {
		return c.efficiency(t, in)
	}
	return nil
}

// numbering is the axis of probes and of the variable step.
func numbering(a axis) axis {
	if a.isStepped() {
		return a
	}
	return axis{cut: probeNumbers}
}

func (c *compiler) catalogued(t *ast.IdentifierNode, id metric.ID, in setting) *node {
	u := map[metric.Unit]unit{metric.Seconds: inSeconds, metric.Bytes: inBytes}[id.Info().Unit]
	// Spans are the main thread's, and the metrics of teams are about all threads.
	if id.IsWait() && !id.Is(metric.TeamsOnly) || id == metric.CriticalPath {
		return c.measure(t, t.Value, source{quantity: spanTime, metric: id}, u, in)
	}
	if id == metric.CriticalPathImbalance {
		return c.total(t, u, in)
	}
	if in.axis.isStepped() || in.limitsTime() {
		return c.fail(t, t.Value+" is known only for the whole run", "use it after a line that says per run, and without during")
	}
	return c.measure(t, t.Value, source{quantity: runTotal, metric: id}, u, in)
}

// efficiency is the report's figure for the whole run, and the same formula for a part of it.
func (c *compiler) efficiency(t *ast.IdentifierNode, in setting) *node {
	if in.isWhole() {
		return c.total(t, unit{}, in)
	}
	over := func(aggregate string, q quantity) *node {
		return c.overRanks(aggregate, c.measure(t, t.Value, source{quantity: q}, inSeconds, in))
	}
	switch t.Value {
	case metric.LoadBalance:
		return c.operate("/", over("mean", computeTime), over("max", computeTime))
	case metric.CommunicationEfficiency:
		return c.operate("/", over("max", computeTime), over("max", allTime))
	case metric.ParallelEfficiency:
		return c.operate("/", over("mean", computeTime), over("max", allTime))
	}
	return c.total(t, unit{}, in)
}

func (s *setting) isWhole() bool { return !s.axis.isStepped() && s.key() == everything.key() }

// total is a figure that a run has only one of.
func (c *compiler) total(t *ast.IdentifierNode, u unit, in setting) *node {
	if !in.isWhole() {
		return c.fail(t, t.Value+" is known only for the whole run", "use it after a line that says per run, and without restrictions")
	}
	return c.intern(node{kind: variableNode, name: t.Value, unit: u})
}

// measure completes a source from its setting.
func (c *compiler) measure(at ast.Node, name string, s source, u unit, in setting) *node {
	if in.partners != nil && (!s.quantity.hasPartner() || s.metric == metric.CriticalPath) {
		return c.fail(at, name+" has no partner", "put .partner(...) on waiting, bytes or messages alone")
	}
	s.axis, s.filter = in.axis, in.filter
	if !s.quantity.isSum() {
		s.axis = numbering(in.axis)
	}
	n := node{kind: sourceNode, source: &s, byRank: true, byStep: true, axis: s.axis, unit: u}
	if s.axis.cut > probeNumbers && (s.quantity != allTime || in.key() != everything.key()) {
		// A step's ranks are those that spent time in it, whatever else the file measures.
		n.args = []*node{c.measure(at, name, source{quantity: allTime}, inSeconds, setting{axis: s.axis, filter: everything})}
	}
	measured := c.intern(n, s.quantity, s.metric, s.name, in.key())
	if s.axis.isStepped() {
		return measured
	}
	return c.overSteps("sum", measured, true)
}

func aggregated(kind nodeKind, aggregate string, x *node) node {
	n := node{kind: kind, name: aggregate, args: []*node{x}, unit: x.unit}
	n.isTruth = x.isTruth && (aggregate == "min" || aggregate == "max")
	if aggregate == "count" {
		if n.unit = (unit{}); x.isTruth {
			n.name = "sum"
		}
	}
	return n
}

func (c *compiler) overRanks(aggregate string, x *node) *node {
	return c.intern(spread(aggregated(overRanksNode, aggregate, x)))
}

func (c *compiler) overSteps(aggregate string, x *node, byRank bool) *node {
	n := aggregated(overStepsNode, aggregate, x)
	n.byRank = byRank
	return c.intern(n)
}
