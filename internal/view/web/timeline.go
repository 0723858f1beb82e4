package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/internal/view/timeline"
)

// The JSON in this file is for the page's own script, and static/types.js describes it.

type swatch struct{ Colour, Title string }

func (r *request) timeline(of *run) (any, error) {
	type waitKind struct {
		Title  string `json:"title"`
		Colour string `json:"colour"`
	}
	kinds := map[metric.ID]waitKind{timeline.Stuck: {stuckPhrase, stuckColour}}
	for m := range metric.In(of.Summary.Totals) {
		if m.IsWait() {
			kinds[m] = waitKind{m.Info().Title, waitColour(m)}
		}
	}
	from, to := of.Extent()
	begin, end := of.Layout.From, of.End()
	if len(of.Layout.Stuck) > 0 && to >= of.Layout.Ended {
		to = end
	}
	waiting, err := of.stack(begin, end)
	if err != nil {
		return nil, err
	}
	setup, err := json.Marshal(map[string]any{
		"url": of.URL(""), "ranks": of.Summary.Ranks, "noun": of.Noun(), "tick": of.Seconds(1), "kinds": kinds, "queues": of.Queues != nil,
		"threads": pack(of.Threads()), "last": of.Seconds(of.Layout.Last), "stuck": timeline.Stuck,
		"trace": [2]float64{of.Seconds(begin), of.Seconds(end)},
		"run":   [2]float64{of.Seconds(from), of.Seconds(to)},
		"strip": [2]float64{of.Seconds(begin), of.Seconds(of.Layout.Start(waiting.Bins))},
	})
	body := struct {
		Setup     string
		Functions []swatch
		Stack     *stack
		HasLanes  bool
	}{Setup: string(setup), Stack: waiting, HasLanes: slices.Max(of.Threads()) > 1}
	for i, name := range of.functions {
		body.Functions = append(body.Functions, swatch{fmt.Sprint("f", i), name})
	}
	return body, err
}

// traceNotice turns an error of the trace into words for the page, and passes on any other.
func traceNotice(err error) (string, error) {
	if gone, ok := errors.AsType[*timeline.TraceError](err); ok {
		return "The trace is gone or cannot be read, so only what the job stores is shown: " + stop(gone.Cause.Error()), nil
	}
	return "", err
}

type link struct {
	Rank        trace.Rank `json:"rank"`
	Cause       trace.Rank `json:"cause"`
	From        float64    `json:"from"`
	To          float64    `json:"to"`
	Kind        metric.ID  `json:"kind"`
	Call        string     `json:"call"`
	Thread      int64      `json:"thread"`
	CauseThread int64      `json:"causeThread"`
	Lane        string     `json:"lane"`
	CauseLane   string     `json:"causeLane"`
}

type origin struct {
	Rank   trace.Rank `json:"rank"`
	Thread int64      `json:"thread"`
	Lane   string     `json:"lane"`
	From   float64    `json:"from"`
	To     float64    `json:"to"`
	// The rest is known only from the trace.
	Call   string  `json:"call"`
	Source string  `json:"source"`
	Lines  string  `json:"lines"`
	Time   float64 `json:"time"`
	Waiter float64 `json:"waiter"`
}

type explanation struct {
	Links  []link  `json:"links"`
	Origin *origin `json:"origin"`
	// Stuck says which ranks are, if the links are their calls.
	Stuck  string `json:"stuck"`
	Notice string `json:"notice"`
}

// laneIn names one side of a wait. A first thread needs a name only beside another of its rank.
func (r *run) laneIn(w result.Wait, rank trace.Rank, thread int64) string {
	if thread == 0 && w.Rank == w.Cause {
		return "thread 0"
	}
	return r.Queues.Name(rank, thread)
}

func (r *run) links(waits []result.Wait) (links []link) {
	for _, w := range waits {
		links = append(links, link{
			w.Rank, w.Cause, r.Seconds(w.Start), r.Seconds(w.Stop()), w.Metric, text.CallPath(r.Tree.Names(int(w.Path)), 2),
			w.Thread, w.CauseThread, r.laneIn(w, w.Rank, w.Thread), r.laneIn(w, w.Cause, w.CauseThread),
		})
	}
	return links
}

func (r *request) stuckChain(of *run, call result.Wait) error {
	calls, err := of.FollowStuck(r.Context(), r.backend.Trace(of.Summary), call)
	notice, err := traceNotice(err)
	if err != nil {
		return err
	}
	var ranks []int
	for _, s := range of.Layout.Stuck {
		ranks = append(ranks, int(s.Rank))
	}
	stuck := "The trace ends with " + of.Summary.Say(text.NamedRanks(ranks)) + " stuck. It does not say whom an unfinished receive or collective waits for."
	return r.reply(http.StatusOK, explanation{Links: of.links(calls), Stuck: stuck, Notice: notice})
}

// chain explains the wait that fills most of a span of a rank's time, or of one of its threads'.
func (r *request) chain(of *run) error {
	p := parameters{request: r}
	rank, from := p.whole("rank", 0, of.Summary.Ranks), p.number("from", 0)
	to, thread := p.number("to", from), timeline.MainAndQueues
	if r.FormValue("thread") != "" {
		thread = p.whole("thread", 0, analysis.MaxThreads)
	}
	if p.err != nil {
		return p.err
	}
	answer := explanation{Links: []link{}}
	wait, err := of.WaitOn(trace.Rank(rank), int64(thread), of.Ticks(from), of.Ticks(to))
	if err != nil {
		return err
	} else if wait == nil {
		return r.reply(http.StatusOK, answer)
	}
	if wait.Metric == timeline.Stuck {
		return r.stuckChain(of, *wait)
	}
	chain, err := of.Follow(r.Context(), *wait)
	if err != nil {
		return err
	}
	answer.Links = of.links(chain.Waits)
	if chain.Cut {
		answer.Notice = "The chain goes on: choose its last wait to follow it further."
		return r.reply(http.StatusOK, answer)
	}
	last := chain.Waits[len(chain.Waits)-1]
	o := &origin{Rank: last.Cause, Thread: last.CauseThread, From: of.Seconds(chain.Since), To: of.Seconds(last.Stop())}
	work, err := of.Origin(r.Context(), r.backend.Trace(of.Summary), chain)
	if answer.Notice, err = traceNotice(err); err != nil {
		return err
	}
	if answer.Origin = o; work != nil {
		at := of.Tree.Place(work.Path)
		o.Call, o.Source, o.Lines = text.CallPath(at.CallPath, 3), text.Safe(at.Source), r.sourceURL(of, work.Path)
		o.Time, o.Waiter, o.Thread = of.Seconds(work.Cause), of.Seconds(work.Waiter), work.Thread
	}
	o.Lane = of.laneIn(last, o.Rank, o.Thread)
	return r.reply(http.StatusOK, answer)
}
