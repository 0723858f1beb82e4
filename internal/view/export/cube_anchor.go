package export

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"

	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// Cube's parser knows only these five entities, so encoding/xml, which writes numbered ones, will not do.
// The last two characters are printable to Go but not allowed in XML.
var xmlEntities = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "'", "&apos;", `"`, "&quot;", "\ufffe", `\ufffe`, "\uffff", `\uffff`)

func xmlText(s string) string { return xmlEntities.Replace(text.Safe(s)) }

// printf leaves an error in w, for Flush.
func printf(w *bufio.Writer, format string, args ...any) {
	w.Write(fmt.Appendf(w.AvailableBuffer(), format, args...))
}

type byteCounter int64

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}

// writeAnchor renders the XML twice, as tar wants its size first.
func (w *cubeWriter) writeAnchor() error {
	var size byteCounter
	if err := w.anchor(&size); err != nil {
		return err
	}
	if err := w.startFile("anchor.xml", int64(size), nil); err != nil {
		return err
	}
	return w.anchor(w.archive)
}

func (w *cubeWriter) anchor(to io.Writer) error {
	out := bufio.NewWriter(to)
	out.WriteString(`<?xml version="1.0" encoding="UTF-8"?>
<cube version="4.4">
<attr key="Creator" value="longpole"/>
<attr key="CUBE_CT_AGGR" value="SUM"/>
<doc>
<mirrors>
</mirrors>
</doc>
<metrics>
`)
	w.metrics = nil
	w.defineMetrics(out, cubeMetrics)
	if w.Summary.Teams != nil {
		w.defineMetrics(out, cubeThreadMetrics)
	}
	if metric.HasGPUs(w.Summary.Totals) {
		w.defineMetrics(out, roots(metric.GPUsOnly))
	}
	w.defineMetrics(out, optionalRoots(w.Summary.Totals))
	out.WriteString("</metrics>\n<program>\n")
	w.defineProgram(out)
	out.WriteString("</program>\n<system>\n")
	w.defineSystem(out)
	out.WriteString("<topologies>\n</topologies>\n</system>\n</cube>\n")
	return out.Flush()
}

var cubeUnits = map[metric.Unit]struct{ dataType, name string }{
	metric.Seconds: {"DOUBLE", "sec"}, metric.Occurrences: {"UINT64", "occ"}, metric.Bytes: {"UINT64", "bytes"},
}

func (w *cubeWriter) defineMetrics(out *bufio.Writer, metrics []cubeMetric) {
	for i := range metrics {
		m, kind := &metrics[i], "EXCLUSIVE"
		if m.inclusive() {
			kind = "INCLUSIVE"
		}
		unit := cubeUnits[m.unit()]
		printf(out, `<metric id="%d" type="%s"><disp_name>%s</disp_name><uniq_name>%s</uniq_name>`, len(w.metrics), kind, xmlText(m.title), m.name)
		printf(out, "<dtype>%s</dtype><uom>%s</uom><url></url><descr>%s</descr>\n", unit.dataType, unit.name, xmlText(m.description))
		w.metrics = append(w.metrics, m)
		w.defineMetrics(out, m.children)
		out.WriteString("</metric>\n")
	}
}

func (w *cubeWriter) defineProgram(out *bufio.Writer) {
	ids, regionOf := map[trace.Region]int{}, make([]int, len(w.tree))
	for path := w.root; path < int64(len(w.tree)); path++ {
		region := *w.tree[path].Region
		if path == 0 {
			region = trace.Region{Name: outside}
		}
		if region.CallSite { // Cube has the site on the call, and one region for all its sites.
			region.File, region.Line, region.Code = "", 0, trace.Code{}
		}
		id, known := ids[region]
		if !known {
			id = len(ids)
			ids[region] = id
			file, paradigm, name := region.File, "unknown", xmlText(region.Name)
			if region.Traits.Has(trace.Communication) && region.Paradigm != trace.Kernel {
				file, paradigm = "MPI", "mpi"
			}
			printf(out, `<region id="%d" mod="%s" begin="%d" end="-1"><name>%s</name><mangled_name>%[4]s</mangled_name>`,
				id, xmlText(file), cmp.Or(max(0, region.Line), -1), name)
			printf(out, "<paradigm>%s</paradigm><role>function</role><url></url><descr></descr></region>\n", paradigm)
		}
		regionOf[path] = id
	}
	w.walk(
		func(path int64) {
			site := ""
			if node := w.tree[path]; node.CallSite {
				site = fmt.Sprintf(` line="%d" mod="%s"`, cmp.Or(max(0, node.Line), -1), xmlText(node.File))
			}
			printf(out, "<cnode id=\"%d\"%s calleeId=\"%d\">\n", w.exclusive[path], site, regionOf[path])
		},
		func() { out.WriteString("</cnode>\n") })
}

func (w *cubeWriter) defineSystem(out *bufio.Writer) {
	out.WriteString(`<systemtreenode Id="0"><name>machine</name><class>machine</class>` + "\n")
	nodes := 0
	for i, p := range w.processes {
		if i == 0 || p.Node != w.processes[i-1].Node {
			name := "unknown"
			if p.Node >= 0 && p.Node < int64(len(w.nodes)) {
				name = cmp.Or(w.nodes[p.Node], name)
			}
			nodes++
			printf(out, "<systemtreenode Id=\"%d\"><name>%s</name><class>node</class>\n", nodes, xmlText(name))
		}
		printf(out, "<locationgroup Id=\"%d\"><name>%s %d</name><rank>%[3]d</rank><type>process</type>\n", i, w.Summary.Say("MPI Rank"), p.Rank)
		for thread := range p.Threads {
			name, kind := "Master thread", "thread"
			if w.queues.IsStream(p.Rank, thread) {
				kind = "gpu"
			}
			if w.queues.At(p.Rank, thread) != nil {
				name = xmlText(w.queues.Name(p.Rank, thread))
			} else if thread > 0 {
				name = fmt.Sprint("Thread ", thread)
			}
			printf(out, "<location Id=\"%d\"><name>%s</name><rank>%d</rank><type>%s</type></location>\n", w.threads[p.Rank].first+thread, name, thread, kind)
		}
		out.WriteString("</locationgroup>\n")
		if i == len(w.processes)-1 || p.Node != w.processes[i+1].Node {
			out.WriteString("</systemtreenode>\n")
		}
	}
	out.WriteString("</systemtreenode>\n")
}
