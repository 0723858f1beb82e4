package export

import (
	"fmt"
	"maps"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

// drawing is a graph in the words and numbers that the formats dot and gml share. All its text is safe.
type drawing struct {
	title  string
	length float64
	nodes  []drawnNode
	edges  []drawnEdge
}

type drawnNode struct {
	id int
	// rank is folded if the node stands for several ranks, which are then counted and listed.
	rank, rankCount         int64
	ranks, callPath, source string
	seconds                 float64
	first, last             bool
	lines                   []string
}

// The kinds of edge.
const (
	computationEdge  = "computation"
	messageEdge      = "message"
	collectiveEdge   = "collective"
	spawnEdge        = "spawn"
	nearCriticalEdge = "near-critical"
)

type drawnEdge struct {
	from, to int
	// metric is the kind of wait that a message or a collective ended.
	kind, metric     string
	callPath, source string
	// seconds is time on the path. waited and gain lie beside it.
	seconds, waited, gain float64
	count                 int64
	lines                 []string
}

// maxToldApart bounds the sites that each label is compared with, to tell it from those that end alike.
const maxToldApart = 200

func (g *graph) draw(nearCritical bool) *drawing {
	d := &drawing{length: g.Summary.Totals[metric.CriticalPath.Name()]}
	d.title = fmt.Sprintf("Critical path of %s: %s", text.Safe(traceTitle(g.Summary)), text.Seconds(d.length))
	nodes, sites := g.sortedNodes(), map[int64][]string{}
	for _, n := range nodes {
		if n.site != folded && len(sites) < maxToldApart {
			sites[n.site] = g.tree.Names(int(n.site))
		}
	}
	others := slices.Collect(maps.Values(sites))
	for _, n := range nodes {
		d.nodes = append(d.nodes, g.drawNode(n, others, d.length))
	}
	edges := g.sortedEdges()
	for _, e := range edges {
		d.edges = append(d.edges, g.drawEdge(e, d.length))
	}
	for _, curve := range g.Summary.NearCritical {
		if nearCritical && curve.TakesOver != nil && len(curve.Points) > 0 {
			d.edges = append(d.edges, g.drawRival(curve, edges)...)
		}
	}
	return d
}

func fullPath(names []string) string {
	if len(names) == 0 {
		return outside
	}
	return text.Safe(joinPath(names))
}

func timeAndShare(seconds, whole float64) string {
	return fmt.Sprintf("%s (%s)", text.Seconds(seconds), text.Percent(share(seconds, whole)))
}

func share(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return min(1, max(0, part/whole))
}

func (g *graph) drawNode(n *node, others [][]string, length float64) drawnNode {
	var ranks []int
	for _, rank := range slices.Sorted(maps.Keys(n.ranks)) {
		ranks = append(ranks, int(rank))
	}
	d := drawnNode{id: n.id, rank: n.rank, rankCount: int64(len(ranks)), ranks: text.Ranks(ranks), seconds: g.seconds(n.ticks), first: n.first, last: n.last}
	if n.site == folded {
		d.lines = []string{text.Plural(len(n.sites), "other call site")}
	} else {
		place := g.tree.Place(int(n.site))
		d.callPath, d.source = fullPath(place.CallPath), text.Safe(place.Source)
		d.lines = []string{text.CallPathAmong(place.CallPath, others, 2)}
		if d.source != "" {
			d.lines = append(d.lines, text.ClipLeft(d.source, 40))
		}
	}
	who := text.NamedRanks(ranks)
	if len(who) > 24 {
		who = text.Plural(len(ranks), "rank")
	}
	if d.lines = append(d.lines, g.Summary.Say(who)); n.ticks > 0 {
		d.lines[len(d.lines)-1] += ": " + timeAndShare(d.seconds, length)
	}
	return d
}

// Computation is named by its largest call paths, as long as they have this share of the whole critical path.
const (
	namedPaths = 3
	namedShare = 0.01
)

func (g *graph) drawEdge(e *edge, length float64) drawnEdge {
	d := drawnEdge{from: g.nodes[e.from].id, to: g.nodes[e.to].id, count: e.count}
	var times string
	if e.count > 1 {
		times = ", " + text.Plural(e.count, "time")
	}
	if e.wait == otherThread {
		d.kind, d.lines = spawnEdge, []string{"to another thread" + times}
		if g.Summary.GPUs != nil {
			d.lines[0] = "to another stream or thread" + times
		}
		return d
	}
	if e.wait != computation {
		title := "wait"
		d.kind, d.waited = messageEdge, g.seconds(e.ticks)
		if e.wait != unknownWait {
			title, d.metric = e.wait.Info().Title, e.wait.Name()
			if !e.wait.IsPairwise() {
				d.kind = collectiveEdge
			}
		}
		d.lines = []string{title + times, "waited " + text.Seconds(d.waited)}
		if e.wait == unknownWait && g.Summary.Spawned > 0 {
			d.kind, d.lines = spawnEdge, []string{"spawn" + times}
		}
		return d
	}
	d.kind, d.seconds = computationEdge, g.seconds(e.ticks)
	if d.lines = []string{timeAndShare(d.seconds, length)}; e.count > 1 {
		d.lines[0] += " in " + text.Plural(e.count, "round")
	}
	paths := heaviestFirst(e.work)
	var places []result.Place
	for _, path := range paths[:min(len(paths), namedPaths)] {
		places = append(places, g.tree.Place(int(path)))
	}
	for i, place := range places {
		seconds := g.seconds(e.work[paths[i]])
		if i == 0 {
			d.callPath, d.source = fullPath(place.CallPath), text.Safe(place.Source)
		}
		if seconds >= namedShare*length {
			line := place.ShortPath(places, 1) + " " + text.Seconds(seconds)
			if place.Source != "" {
				line += ", " + text.ClipLeft(text.Safe(place.Source), 40)
			}
			d.lines = append(d.lines, line)
		}
	}
	return d
}

// drawRival puts what would take over from a call path beside the computation that has most of that call path.
func (g *graph) drawRival(curve result.GainCurve, edges []*edge) []drawnEdge {
	node, found := g.tree.Find(curve.Place)
	path := int64(node)
	var beside *edge
	for _, e := range edges {
		if found && e.work[path] > 0 && (beside == nil || e.work[path] > beside.work[path]) {
			beside = e
		}
	}
	if beside == nil {
		return nil
	}
	rival, gain := curve.TakesOver, curve.Points[len(curve.Points)-1].Gain
	who := rival.ShortPathWithSite([]result.Place{curve.Place}, 1) + " takes over"
	if len(rival.Ranks) > 0 {
		who += " on " + g.Summary.Say(text.NamedRanks(rival.Ranks))
	}
	return []drawnEdge{{
		from: g.nodes[beside.from].id, to: g.nodes[beside.to].id, kind: nearCriticalEdge,
		callPath: fullPath(rival.CallPath), source: text.Safe(rival.Source), gain: gain,
		lines: []string{"without " + text.CallPath(curve.CallPath, 1) + ":", who, "the run gains " + text.Seconds(gain)},
	}}
}
