package web

import (
	"net/http"
	"slices"
	"sync"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/view/report"
	"longpole/internal/view/timeline"
)

// chartedWindows is how far back the live page's chart reaches.
const chartedWindows = 600

// Live is the page of a running program.
type Live struct {
	mutex  sync.Mutex
	latest *result.Update
	// shown is the latest update with any run time.
	shown               *result.Update
	efficiency, balance []point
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

// Handler serves the page at the root.
func (l *Live) Handler() http.Handler {
	s := &site{Options: Options{Backend: func(*http.Request) Backend { return nil }}}
	return s.handler(map[string]func(*request) error{"/": (*request).notFound, "GET /{$}": l.serve})
}

type liveBody struct {
	*result.Update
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
	l.mutex.Unlock()
	body := liveBody{Update: u}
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
