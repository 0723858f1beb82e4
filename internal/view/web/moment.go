package web

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"longpole/internal/trace"
	"longpole/internal/view/timeline"
)

// framedRanks is how many ranks a link to the timeline shows.
const framedRanks = timeline.FramedRanks

// moment leads to the view of the timeline that shows a finding best.
func (r *request) moment(of *run) error {
	n, err := strconv.Atoi(r.PathValue("n"))
	if err != nil || n < 1 || n > len(of.Summary.Findings) {
		return refuse(http.StatusNotFound, "the job has no such finding")
	}
	m, err := of.Moment(r.Context(), r.backend.Trace(of.Summary), &of.Summary.Findings[n-1])
	if err != nil {
		return err
	}
	seconds := func(t trace.Ticks) string { return strconv.FormatFloat(of.Seconds(t), 'f', -1, 64) }
	query := url.Values{"from": {seconds(m.From)}, "to": {seconds(m.To)}, "ranks": {fmt.Sprintf("%d-%d", m.First, m.Last)}}
	var open []string
	for _, rank := range m.Open {
		open = append(open, fmt.Sprint(rank))
	}
	if open != nil {
		query.Set("open", strings.Join(open, ","))
	}
	if m.Chosen != nil {
		query.Set("at", fmt.Sprintf("%d_%s_%d", m.Chosen.Rank, seconds(m.Time), m.Chosen.Thread))
	}
	return r.redirect(of.URL("timeline") + "?" + query.Encode())
}
