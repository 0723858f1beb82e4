package web

import (
	"encoding/binary"
	"math"
	"net/http"

	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/internal/view/timeline"
)

// frame draws a view. static/types.js describes its JSON.
func (r *request) frame(of *run) error {
	p := parameters{request: r}
	from, to := of.Extent()
	view := timeline.View{
		From: of.Ticks(p.number("from", of.Seconds(from))), To: of.Ticks(p.number("to", of.Seconds(to))),
		First: trace.Rank(p.whole("first", 0, of.Summary.Ranks)), Last: trace.Rank(p.whole("last", of.Summary.Ranks-1, of.Summary.Ranks)),
		Columns: p.whole("columns", 1024, math.MaxInt), Rows: p.whole("rows", 256, math.MaxInt), Lanes: p.whole("lanes", 0, math.MaxInt),
	}
	if p.err != nil {
		return p.err
	}
	var source timeline.Source
	if r.FormValue("stored") == "" {
		source = r.backend.Trace(of.Summary)
	}
	f, err := of.Draw(r.Context(), source, view)
	notice, err := traceNotice(err)
	if notice != "" {
		f, err = of.Draw(r.Context(), nil, view)
	}
	if err != nil {
		return err
	}
	return r.reply(http.StatusOK, of.encodeFrame(f, notice))
}

// pathTable numbers the call paths that a frame uses, and their callers, from 1. A job can have far more.
type pathTable struct {
	*run
	numbers []int32
	paths   []framePath
}

type framePath struct {
	Parent int32  `json:"parent"`
	Name   string `json:"name"`
	Source string `json:"source"`
	Colour string `json:"colour"`
}

type frameQueue struct {
	Rank   trace.Rank `json:"rank"`
	Thread int64      `json:"thread"`
	Name   string     `json:"name"`
}

func (t *pathTable) number(path int) int32 {
	if path == timeline.NoPath {
		return 0
	}
	if t.numbers[path] == 0 {
		entry := framePath{Name: t.name(path), Source: text.Safe(t.Tree[path].Source()), Colour: t.colours[path]}
		if parent := t.Tree[path].Parent; parent > 0 {
			entry.Parent = t.number(parent)
		}
		t.numbers[path], t.paths = int32(len(t.paths)), append(t.paths, entry)
	}
	return t.numbers[path]
}

// packed is an array of numbers that are not negative, as runs: each value and then its count, as varints.
type packed struct {
	Length int    `json:"length"`
	Runs   []byte `json:"runs"`
}

func pack[N uint8 | int32](values []N) packed {
	p := packed{Length: len(values)}
	for start, end := 0, 0; start < len(values); start = end {
		for end < len(values) && values[end] == values[start] {
			end++
		}
		p.Runs = binary.AppendUvarint(binary.AppendUvarint(p.Runs, uint64(values[start])), uint64(end-start))
	}
	return p
}

func (r *run) encodeFrame(f *timeline.Frame, notice string) map[string]any {
	table := pathTable{r, make([]int32, len(r.Tree)), []framePath{{Colour: "absent"}}}
	for i, path := range f.Paths {
		f.Paths[i] = table.number(int(path))
	}
	for i := range f.Ranks {
		f.Ranks[i] = (f.Ranks[i] - int32(f.First)) % int32(f.Group)
	}
	calls, messages, queues, queueRows := [][4]float64{}, [][8]float64{}, []frameQueue{}, f.QueueRows()
	for _, q := range f.Queues {
		queues = append(queues, frameQueue{q.Rank, q.Thread, r.Queues.Name(q.Rank, q.Thread)})
	}
	for _, c := range f.Calls {
		row := int(c.Rank-f.First) / f.Group
		if c.Thread > 0 {
			row = queueRows[timeline.Lane{Rank: c.Rank, Thread: c.Thread}]
		}
		calls = append(calls, [4]float64{float64(row), r.Seconds(c.Enter), r.Seconds(c.Leave), float64(table.number(c.Path))})
	}
	for _, m := range f.Messages {
		messages = append(messages, [8]float64{
			float64(m.From), r.Seconds(m.Sent), float64(m.To), r.Seconds(m.Received), float64(m.Bytes), float64(m.Tag), float64(m.FromThread), float64(m.ToThread),
		})
	}
	return map[string]any{
		"from": r.Seconds(f.From), "to": r.Seconds(f.To), "first": f.First, "group": f.Group, "rows": f.Rows, "columns": f.Columns,
		"exact": f.Exact, "notice": notice, "paths": table.paths, "critical": f.Critical, "criticalThreads": pack(f.CriticalThreads), "queues": queues,
		"pixels": pack(f.Paths), "offsets": pack(f.Ranks), "waiting": pack(f.Waiting), "kinds": pack(f.Metrics),
		"calls": calls, "messages": messages, "allMessages": f.AllMessages,
	}
}
