package web

import (
	"encoding/binary"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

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
		Columns: p.whole("columns", 1024, math.MaxInt), Rows: p.whole("rows", 256, math.MaxInt), Open: p.ranks("open", of.Summary.Ranks),
		Messages: r.FormValue("messages") != "off", Launches: r.FormValue("launches") != "off",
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

// ranks reads a list with commas, and puts it in order.
func (p *parameters) ranks(name string, end int) (ranks []trace.Rank) {
	for word := range strings.FieldsFuncSeq(p.FormValue(name), func(c rune) bool { return c == ',' }) {
		rank, err := strconv.Atoi(word)
		if err != nil || rank < 0 || rank >= end {
			p.complain("%s must list whole numbers from 0 to %d, not %.40q", name, end-1, word)
		}
		ranks = append(ranks, trace.Rank(rank))
	}
	slices.Sort(ranks)
	return slices.Compact(ranks)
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

type frameLane struct {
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
	lanes := []frameLane{}
	for _, lane := range f.Lanes {
		lanes = append(lanes, frameLane{lane.Rank, lane.Thread, r.Queues.Name(lane.Rank, lane.Thread)})
	}
	calls, transfers := table.encodeCalls(f)
	messages, launches := r.encodeArrows(f)
	return map[string]any{
		"from": r.Seconds(f.From), "to": r.Seconds(f.To), "first": f.First, "group": f.Group, "rows": f.Rows, "columns": f.Columns,
		"exact": f.Exact, "notice": notice, "paths": table.paths, "critical": f.Critical, "criticalThreads": pack(f.CriticalThreads), "lanes": lanes,
		"pixels": pack(f.Paths), "offsets": pack(f.Ranks), "waiting": pack(f.Waiting), "kinds": pack(f.Metrics),
		"calls": calls, "transfers": transfers, "messages": messages, "allMessages": f.AllMessages, "launches": launches, "allLaunches": f.AllLaunches,
	}
}

func (t *pathTable) encodeCalls(f *timeline.Frame) (calls [][4]float64, transfers [][7]float64) {
	calls, transfers = [][4]float64{}, [][7]float64{}
	laneRows := f.LaneRows()
	row := func(lane timeline.Lane) float64 {
		if lane.Thread > 0 {
			return float64(laneRows[lane])
		}
		return float64(int(lane.Rank-f.First) / f.Group)
	}
	for _, c := range f.Calls {
		calls = append(calls, [4]float64{row(timeline.Lane{Rank: c.Rank, Thread: c.Thread}), t.Seconds(c.Enter), t.Seconds(c.Leave), float64(t.number(c.Path))})
	}
	for _, e := range f.Transfers {
		transfers = append(transfers, [7]float64{row(e.Lane), t.Seconds(e.Enter), bit(e.Sends), float64(e.Peer), float64(e.Bytes), float64(e.Tag), t.Seconds(e.Time)})
	}
	return calls, transfers
}

func (r *run) encodeArrows(f *timeline.Frame) (messages [][9]float64, launches [][5]float64) {
	messages, launches = [][9]float64{}, [][5]float64{}
	for _, m := range f.Messages {
		messages = append(messages, [9]float64{
			float64(m.From), r.Seconds(m.Sent), float64(m.To), r.Seconds(m.Received), float64(m.Bytes), float64(m.Tag), float64(m.FromThread), float64(m.ToThread),
			bit(m.NoSend) + 2*bit(m.NoReceive) + 4*bit(m.Unmatched),
		})
	}
	for _, l := range f.Launches {
		launches = append(launches, [5]float64{float64(l.Rank), float64(l.Thread), r.Seconds(l.Launched), float64(l.Queue), r.Seconds(l.Began)})
	}
	return messages, launches
}

func bit(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
