package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/timeline"
	"longpole/internal/trace"
)

func init() {
	addTab(tab{Page: "timeline", Title: "Timeline", order: 10, script: "timeline", body: (*request).timeline})
	routes["GET /jobs/{job}/frame"] = ofRun((*request).frame)
	routes["GET /jobs/{job}/chain"] = ofRun((*request).chain)
	routes["GET /jobs/{job}/findings/{n}"] = ofRun((*request).moment)
}

// The JSON in this file is for the page's own script, and static/types.js describes it.

type swatch struct{ Colour, Title string }

func (r *request) timeline(of *run) (any, error) {
	type waitKind struct {
		Title  string `json:"title"`
		Colour string `json:"colour"`
	}
	kinds := map[metric.ID]waitKind{}
	for m := range metric.Count {
		if m.IsWait() {
			kinds[m] = waitKind{m.Info().Title, waitColour(m)}
		}
	}
	from, to := of.Extent()
	begin, end := of.Layout.From, max(of.Layout.Last, of.Layout.From+1)
	waiting, err := of.stack(begin, end)
	if err != nil {
		return nil, err
	}
	setup, err := json.Marshal(map[string]any{
		"url": of.URL(""), "ranks": of.Summary.Ranks, "noun": of.Noun(), "tick": of.Seconds(1), "kinds": kinds,
		"trace": [2]float64{of.Seconds(begin), of.Seconds(end)},
		"run":   [2]float64{of.Seconds(from), of.Seconds(to)},
		"strip": [2]float64{of.Seconds(begin), of.Seconds(of.Layout.Start(waiting.Bins))},
	})
	body := struct {
		Setup     string
		Functions []swatch
		Kinds     []kind
		Stack     *stack
	}{Setup: string(setup), Kinds: of.Kinds(), Stack: waiting}
	for i, name := range of.functions {
		body.Functions = append(body.Functions, swatch{fmt.Sprint("f", i), text.ShortName(name)})
	}
	return body, err
}

// traceNotice turns an error of the trace into words for the page, and passes on any other.
func traceNotice(err error) (string, error) {
	if gone, ok := errors.AsType[*timeline.TraceError](err); ok {
		return "The trace is gone or cannot be read, so only what the job stores is shown. " + sentence(gone.Cause.Error()), nil
	}
	return "", err
}

func (r *request) frame(of *run) error {
	p := parameters{request: r}
	from, to := of.Extent()
	view := timeline.View{
		From: of.Ticks(p.number("from", of.Seconds(from))), To: of.Ticks(p.number("to", of.Seconds(to))),
		First: trace.Rank(p.whole("first", 0, of.Summary.Ranks)), Last: trace.Rank(p.whole("last", of.Summary.Ranks-1, of.Summary.Ranks)),
		Columns: p.whole("columns", 1024, math.MaxInt), Rows: p.whole("rows", 256, math.MaxInt),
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

// packed is an array of numbers that are not negative, each in as few bytes as the largest needs.
type packed struct {
	Width int    `json:"width"`
	Bytes []byte `json:"bytes"`
}

func pack(values []int32) packed {
	var all int32
	for _, v := range values {
		all |= v
	}
	p := packed{Width: 1}
	for p.Width < 4 && all>>(8*p.Width) != 0 {
		p.Width *= 2
	}
	p.Bytes = make([]byte, 0, p.Width*len(values))
	for _, v := range values {
		for b := range p.Width {
			p.Bytes = append(p.Bytes, byte(v>>(8*b)))
		}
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
	calls, messages := [][4]float64{}, [][6]float64{}
	for _, c := range f.Calls {
		row := (c.Rank - f.First) / trace.Rank(f.Group)
		calls = append(calls, [4]float64{float64(row), r.Seconds(c.Enter), r.Seconds(c.Leave), float64(table.number(c.Path))})
	}
	for _, m := range f.Messages {
		messages = append(messages, [6]float64{float64(m.From), r.Seconds(m.Sent), float64(m.To), r.Seconds(m.Received), float64(m.Bytes), float64(m.Tag)})
	}
	return map[string]any{
		"from": r.Seconds(f.From), "to": r.Seconds(f.To), "first": f.First, "group": f.Group, "rows": f.Rows, "columns": f.Columns,
		"exact": f.Exact, "notice": notice, "paths": table.paths, "critical": f.Critical,
		"pixels": pack(f.Paths), "offsets": pack(f.Ranks), "waiting": packed{1, f.Waiting}, "kinds": packed{1, f.Metrics},
		"calls": calls, "messages": messages, "allMessages": f.AllMessages,
	}
}

type link struct {
	Rank  trace.Rank `json:"rank"`
	Cause trace.Rank `json:"cause"`
	From  float64    `json:"from"`
	To    float64    `json:"to"`
	Kind  metric.ID  `json:"kind"`
	Call  string     `json:"call"`
}

type origin struct {
	Rank trace.Rank `json:"rank"`
	From float64    `json:"from"`
	To   float64    `json:"to"`
	// The rest is known only from the trace.
	Call   string  `json:"call"`
	Source string  `json:"source"`
	Lines  string  `json:"lines"`
	Time   float64 `json:"time"`
	Waiter float64 `json:"waiter"`
}

// chain explains the wait that fills most of a span of a rank's time.
func (r *request) chain(of *run) error {
	p := parameters{request: r}
	rank, from := p.whole("rank", 0, of.Summary.Ranks), p.number("from", 0)
	to := p.number("to", from)
	if p.err != nil {
		return p.err
	}
	answer := struct {
		Links  []link  `json:"links"`
		Origin *origin `json:"origin"`
		Notice string  `json:"notice"`
	}{Links: []link{}}
	wait, err := of.WaitAt(trace.Rank(rank), of.Ticks(from), of.Ticks(to))
	if err != nil {
		return err
	} else if wait == nil {
		return r.reply(http.StatusOK, answer)
	}
	chain, err := of.Follow(r.Context(), *wait)
	if err != nil {
		return err
	}
	for _, w := range chain.Waits {
		answer.Links = append(answer.Links, link{w.Rank, w.Cause, of.Seconds(w.Start), of.Seconds(w.Stop()), w.Metric, text.CallPath(of.Tree.Names(int(w.Path)), 2)})
	}
	if chain.Cut {
		answer.Notice = "The chain goes on: choose its last wait to follow it further."
		return r.reply(http.StatusOK, answer)
	}
	last := chain.Waits[len(chain.Waits)-1]
	o := &origin{Rank: last.Cause, From: of.Seconds(chain.Since), To: of.Seconds(last.Stop())}
	work, err := of.Origin(r.Context(), r.backend.Trace(of.Summary), chain)
	if answer.Notice, err = traceNotice(err); err != nil {
		return err
	}
	if answer.Origin = o; work != nil {
		at := of.Tree.Place(work.Path)
		o.Call, o.Source, o.Lines = text.CallPath(at.CallPath, 3), text.Safe(at.Source), r.sourceURL(of, work.Path)
		o.Time, o.Waiter = of.Seconds(work.Cause), of.Seconds(work.Waiter)
	}
	return r.reply(http.StatusOK, answer)
}

// moment leads to the view of the timeline that shows a finding best.
func (r *request) moment(of *run) error {
	n, err := strconv.Atoi(r.PathValue("n"))
	if err != nil || n < 1 || n > len(of.Summary.Findings) {
		return refuse(http.StatusNotFound, "the job has no such finding")
	}
	wait, err := of.Moment(r.Context(), &of.Summary.Findings[n-1])
	if err != nil {
		return err
	} else if wait == nil {
		return r.redirect(of.URL("timeline"))
	}
	chain, err := of.Follow(r.Context(), *wait)
	if err != nil {
		return err
	}
	return r.redirect(of.URL("timeline") + "?" + of.framing(chain).Encode())
}

// framedRanks is how many ranks a moment shows, so that each still has room for its labels.
const framedRanks = 32

// framing shows a chain with some of what led to it, and the ranks around its origin.
func (r *run) framing(chain *timeline.Chain) url.Values {
	wait, last := chain.Waits[0], chain.Waits[len(chain.Waits)-1]
	length := wait.Stop() - min(wait.Start, last.Start)
	from := min(max(chain.Since, wait.Stop()-4*length), wait.Stop()-length)
	margin := max(1, (wait.Stop()-from)/4)
	first := max(0, min(int(last.Cause)-framedRanks/2, r.Summary.Ranks-framedRanks))
	if low, high := int(min(wait.Rank, last.Cause)), int(max(wait.Rank, last.Cause)); high-low < framedRanks {
		first = min(max(first, high-framedRanks+1), low)
	} else {
		wait = r.nearer(wait, last.Cause)
	}
	seconds := func(t trace.Ticks) string { return strconv.FormatFloat(r.Seconds(t), 'g', -1, 64) }
	return url.Values{
		"from": {seconds(from - margin)}, "to": {seconds(wait.Stop() + margin)},
		"ranks": {fmt.Sprintf("%d-%d", first, min(first+framedRanks, r.Summary.Ranks)-1)},
		"at":    {fmt.Sprintf("%d_%s", wait.Rank, seconds(wait.Start+wait.Length/2))},
	}
}

// nearer returns a wait for the same release on a rank close to the origin, if there is one, as in a collective.
func (r *run) nearer(wait analysis.Wait, origin trace.Rank) analysis.Wait {
	for _, offset := range []trace.Rank{4, -4, 3, -3, 2, -2, 1, -1} {
		// If this cannot be read, the wait that is known will do.
		if other, _ := r.WaitAt(origin+offset, wait.Stop()-1, wait.Stop()); other != nil && other.Cause == wait.Cause && other.Stop() == wait.Stop() {
			return *other
		}
	}
	return wait
}
