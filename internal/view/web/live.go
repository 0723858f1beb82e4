package web

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/view/report"
	"longpole/internal/view/timeline"
)

// chartedWindows is how far back the live page's chart reaches.
const chartedWindows = 600

// LivePath is the address of the live page.
const LivePath = "/live"

// Live is the page of a running program. Once that has ended, it leads to its job.
type Live struct {
	mutex  sync.Mutex
	latest *result.Update
	// shown is the latest update with any run time.
	shown               *result.Update
	efficiency, balance []point

	// analysing is set while a job is to come. asked, unless it is nil, is closed when the user asks for one.
	analysing bool
	asked     chan struct{}
	outcome   *Outcome
	used      time.Time
}

// Outcome is what came of analysing a run that has ended.
type Outcome struct {
	// Problem says why there is no job.
	Problem string
	// Job is its id, and URL its overview.
	Job, URL string
	// Pages serves all other addresses from now on. It is nil if a service has the job.
	Pages http.Handler
}

// Show puts an update on the page, and keeps it.
func (l *Live) Show(u *result.Update) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.latest = u; u.Window.Runtime > 0 {
		extend := func(points []point, value float64) []point {
			return append(points[max(0, len(points)+1-chartedWindows):], point{u.To, value})
		}
		l.shown, l.efficiency, l.balance = u, extend(l.efficiency, metric.Headline(u.Window.Totals)), extend(l.balance, u.Window.Totals[metric.LoadBalance])
	}
}

// Expect says that the run will be analysed when it ends.
func (l *Live) Expect() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.analysing = true
}

// Offer lets the user ask for the analysis of the run once it has ended, which closes the channel.
func (l *Live) Offer() <-chan struct{} {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.asked = make(chan struct{})
	return l.asked
}

func (l *Live) ask(r *request) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.asked != nil {
		close(l.asked)
		l.asked, l.analysing = nil, true
	}
	return r.redirect(LivePath + "?follow")
}

// Conclude puts the outcome of the analysis on the page.
func (l *Live) Conclude(o Outcome) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.analysing, l.outcome = false, &o
}

// LastUsed is the time of the last request, or zero before the first.
func (l *Live) LastUsed() time.Time {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.used
}

// Handler serves the page at LivePath.
func (l *Live) Handler() http.Handler {
	s := &site{Options: Options{Backend: func(*http.Request) Backend { return nil }}}
	own := s.handler(map[string]func(*request) error{
		"/": (*request).notFound, "GET /{$}": func(r *request) error { return r.redirect(LivePath) }, "GET " + LivePath: l.serve, "POST " + LivePath: l.ask,
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler := own
		l.mutex.Lock()
		if l.outcome != nil && l.outcome.Pages != nil && r.URL.Path != LivePath {
			handler = l.outcome.Pages
		}
		if r.URL.Path != "/" { // The list of jobs asks by itself, for as long as it is open.
			l.used = time.Now()
		}
		l.mutex.Unlock()
		handler.ServeHTTP(w, r)
	})
}

type liveBody struct {
	*result.Update
	// Offered is set if the user can ask for an analysis, and Analysing if one is to come.
	Offered, Analysing  bool
	Outcome             *Outcome
	Efficiency, Waiting float64
	Stall               []string
	UserMetrics         userResults
	// These describe the last window, if Span is above 0.
	Span            float64
	Cause           string
	Efficiencies    []efficiency
	Waits, Critical []hotspot
	Chart           *chart
}

func (l *Live) serve(r *request) error {
	l.mutex.Lock()
	u, shown, efficiency, balance := l.latest, l.shown, slices.Clone(l.efficiency), slices.Clone(l.balance)
	body := liveBody{Update: u, Offered: l.asked != nil, Analysing: l.analysing, Outcome: l.outcome}
	l.mutex.Unlock()
	if o := body.Outcome; o != nil && o.Pages != nil && r.URL.Query().Has("follow") {
		return r.redirect(o.URL)
	}
	if u != nil {
		body.Efficiency, body.Waiting = metric.Headline(u.SoFar.Totals), report.WaitingShare(u.SoFar)
		body.Stall, body.UserMetrics = report.StallSentences(u.Stall), newUserResults(u.UserMetrics, "rank")
	}
	if shown != nil {
		s := report.WindowSummary(shown)
		window := &run{Job: &timeline.Job{Summary: s}}
		body.Span, body.Cause, body.Efficiencies = s.Runtime, report.CauseSentence(shown), efficienciesOf(s)
		body.Waits = r.hotspots(window, s.Waits, metric.Time, metric.Waiting(s.Totals))
		body.Critical = r.hotspots(window, s.CriticalPath, metric.CriticalPath, s.Totals[metric.CriticalPath.Name()])
		body.Chart = lineChart(axis{Title: "time", Format: text.Seconds}, axis{Title: "efficiency", Format: text.Percent},
			series{Name: "parallel efficiency", Points: efficiency}, series{Name: "load balance", Points: balance, Dashed: true})
	}
	return r.render(http.StatusOK, page{Template: "live", Title: "Live", Body: body})
}
