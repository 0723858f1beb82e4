package export

import (
	"bufio"
	"context"
	"fmt"
	"strconv"
	"strings"

	"longpole/internal/text"
)

// Graphviz reads backslashes and HTML entities in any label.
var dotEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

// maxDOTText keeps a string within the 16,384 bytes that Graphviz's scanner takes, even if all of it is escaped.
const maxDOTText = 3000

func dotString(lines ...string) string {
	escaped := make([]string, len(lines))
	for i, line := range lines {
		if len(line) > maxDOTText {
			line = "..." + strings.ToValidUTF8(line[len(line)-maxDOTText:], "")
		}
		escaped[i] = dotEscapes.Replace(line)
	}
	return `"` + strings.Join(escaped, `\n`) + `"`
}

// dotLooks tells the kinds of edge apart by line as well as by colour.
var dotLooks = map[string]string{
	computationEdge:  `color="#b34a00", fontcolor="#7a3200"`,
	messageEdge:      `color="#0072b2", fontcolor="#00588a", style=dashed`,
	collectiveEdge:   `color="#007a5a", fontcolor="#005f46", style=dashed, arrowhead=diamond`,
	spawnEdge:        `color="#8a4fa8", fontcolor="#6b3a85", style=dashed, arrowhead=vee`,
	nearCriticalEdge: `color="#666666", fontcolor="#555555", style=dotted, penwidth=2, arrowhead=empty`,
}

// number always has a point, which GML demands of a real and which leaves DOT no exponent to stumble on.
func number(seconds float64) string { return strconv.FormatFloat(seconds, 'f', 12, 64) }

func writeDOT(ctx context.Context, w *bufio.Writer, job Job, o Options) error {
	g, err := newGraph(ctx, job, o)
	if err != nil {
		return err
	}
	d := g.draw(o.NearCritical)
	const key = "Boxes are calls. Solid edges are computation, as thick as their share. Dashed edges lead to a rank that waited."
	printf(w, "digraph critical_path {\n\tgraph [label=%s, labelloc=t, fontname=Helvetica, fontsize=13, nodesep=0.4];\n", dotString(d.title, g.Summary.Say(key), " "))
	w.WriteString("\tnode [shape=box, style=\"rounded,filled\", fillcolor=\"#f2f2f2\", color=\"#555555\", fontname=Helvetica, fontsize=11];\n")
	w.WriteString("\tedge [fontname=Helvetica, fontsize=10];\n")
	for _, n := range d.nodes {
		printf(w, "\tn%d [label=%s, tooltip=%s, seconds=%s, penwidth=%.1f", n.id, dotString(n.lines...), dotString(n.callPath), number(n.seconds), penWidth(n.seconds, d.length))
		if n.first || n.last {
			w.WriteString(`, peripheries=2`)
		}
		w.WriteString("];\n")
	}
	for _, e := range d.edges {
		label := make([]string, len(e.lines))
		for i, line := range e.lines {
			label[i] = " " + line + " "
		}
		printf(w, "\tn%d -> n%d [label=%s, kind=%q, seconds=%s, count=%d, %s", e.from, e.to, dotString(label...), e.kind, number(e.seconds), e.count, dotLooks[e.kind])
		if e.kind == computationEdge {
			printf(w, ", penwidth=%.1f, tooltip=%s", penWidth(e.seconds, d.length), dotString(e.callPath))
		}
		w.WriteString("];\n")
	}
	w.WriteString("}\n")
	return nil
}

func penWidth(seconds, length float64) float64 { return 1 + 7*share(seconds, length) }

// gmlString quotes text. GML is ASCII, and has character references instead of escapes.
func gmlString(s string) string {
	quoted := []byte{'"'}
	for _, r := range s {
		if r < ' ' || r > '~' || r == '"' || r == '&' {
			quoted = fmt.Appendf(quoted, "&#%d;", r)
		} else {
			quoted = append(quoted, byte(r))
		}
	}
	return string(append(quoted, '"'))
}

func writeGML(ctx context.Context, w *bufio.Writer, job Job, o Options) error {
	g, err := newGraph(ctx, job, o)
	if err != nil {
		return err
	}
	d := g.draw(o.NearCritical)
	flag := map[bool]int{true: 1}
	printf(w, "graph [\n  directed 1\n  multigraph 1\n  name %s\n  seconds %s\n", gmlString(d.title), number(d.length))
	for _, n := range d.nodes {
		// Readers key the nodes by their labels, which must therefore differ.
		label := fmt.Sprintf("%d: %s, %s", n.id, n.lines[0], text.Plural(n.rankCount, g.Summary.Say("rank")))
		if n.rank != folded {
			label = fmt.Sprintf("%d: %s, %s %d", n.id, n.lines[0], g.Summary.Say("rank"), n.rank)
		}
		printf(w, "  node [ id %d label %s callpath %s location %s rank %d ranks %s rankcount %d seconds %s start %d end %d ]\n",
			n.id, gmlString(label), gmlString(n.callPath), gmlString(n.source), n.rank, gmlString(n.ranks), n.rankCount,
			number(n.seconds), flag[n.first], flag[n.last])
	}
	for _, e := range d.edges {
		printf(w, "  edge [ source %d target %d label %s kind %q metric %q callpath %s location %s count %d seconds %s waited %s gain %s ]\n",
			e.from, e.to, gmlString(strings.Join(e.lines, "; ")), e.kind, e.metric, gmlString(e.callPath), gmlString(e.source),
			e.count, number(e.seconds), number(e.waited), number(e.gain))
	}
	w.WriteString("]\n")
	return nil
}
