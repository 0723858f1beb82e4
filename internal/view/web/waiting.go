package web

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/internal/view/report"
)

// waitingStretches is how many parts of the chart each lead to their time in the timeline.
const waitingStretches = 24

// stack is the share of all ranks that waited in each bin of some time, by the kind of waiting.
type stack struct {
	first, Bins int
	heights     []float64
	byKind      map[metric.ID][]float64
	// Stuck is the share in calls that never returned, which lies on top. It is nil if there are none.
	Stuck []float64
	top   float64
}

const stuckPhrase, stuckColour = "the call had not returned when the trace ended", "stuck"

type layer struct{ Colour, Outline string }

// stack has all the waiting in the trace, whatever the job's scope.
func (r *run) stack(from, to trace.Ticks) (*stack, error) {
	rows, err := r.Waiting()
	return r.stackOf(r.Layout.Grid, rows, r.StuckByBin(), from, to), err
}

func (r *run) stackOf(grid result.Grid, rows []result.BinWaiting, stuck []trace.Ticks, from, to trace.Ticks) *stack {
	waiters, _ := report.Waiters(r.Summary)
	s := &stack{first: grid.Bin(from), byKind: map[metric.ID][]float64{}}
	s.Bins = grid.Bin(to-1) + 1 - s.first
	s.heights = make([]float64, s.Bins)
	for _, row := range rows {
		if bin := int(row.Bin) - s.first; bin >= 0 && bin < s.Bins {
			if s.byKind[row.Metric] == nil {
				s.byKind[row.Metric] = make([]float64, s.Bins)
			}
			s.byKind[row.Metric][bin] = float64(row.Time) / float64(grid.Width) / float64(waiters)
			s.heights[bin] += s.byKind[row.Metric][bin]
			s.top = max(s.top, s.heights[bin])
		}
	}
	if stuck != nil {
		s.Stuck = make([]float64, s.Bins)
	}
	for bin := range s.Stuck {
		// A part of a stuck call may count as a wait already.
		s.Stuck[bin] = max(0, min(1-s.heights[bin], float64(stuck[s.first+bin])/float64(grid.Width)/float64(waiters)))
		s.heights[bin] += s.Stuck[bin]
		s.top = max(s.top, s.heights[bin])
	}
	return s
}

// Layers are drawn on a plane of Bins by 1,000, each in front of the one before.
func (s *stack) Layers() (layers []layer) {
	heights := append([]float64(nil), s.heights...)
	add := func(colour string, parts []float64) {
		if parts == nil {
			return
		}
		var path strings.Builder
		for bin, part := range parts {
			fmt.Fprintf(&path, "V%.0fH%d", 1000*(1-share(heights[bin], s.top)), bin+1)
			heights[bin] -= part
		}
		layers = append(layers, layer{colour, "M0 1000" + path.String() + "V1000Z"})
	}
	add(stuckColour, s.Stuck)
	for _, m := range slices.Backward(slices.Collect(metric.Waits)) {
		add(waitColour(m), s.byKind[m])
	}
	return layers
}

type stretch struct {
	X, Width   float64
	Title, URL string
}

type waitingPage struct {
	// Waiters says what the chart has shares of.
	Waiters string
	Kinds   []bar
	// Stack is nil if there was no waiting.
	Stack     *stack
	Axes      axes
	Stretches []stretch
}

func (r *request) waiting(of *run) (any, error) {
	var body waitingPage
	_, body.Waiters = report.Waiters(of.Summary)
	grid, rows, err := of.WaitingInScope()
	if err != nil {
		return nil, err
	}
	from, to := of.Extent()
	stuck, sum := of.StuckInScope(grid)
	body.Kinds = of.kindBars(of.Seconds(sum))
	s := of.stackOf(grid, rows, stuck, from, to)
	if s.top == 0 {
		return body, nil
	}
	at := func(bin int) float64 { return of.Seconds(grid.Start(s.first + bin)) }
	x := axis{low: at(0), high: at(s.Bins), Format: instants(at(0), at(s.Bins))}
	y := axis{high: s.top, Format: func(share float64) string { return fmt.Sprintf("%.3g%%", 100*share) }}
	body.Stack, body.Axes = s, newAxes(&x, &y)
	s.top = y.high
	for bin, width := 0, (s.Bins-1)/waitingStretches+1; bin < s.Bins; bin += width {
		end, sum := min(s.Bins, bin+width), 0.0
		for _, height := range s.heights[bin:end] {
			sum += height
		}
		body.Stretches = append(body.Stretches, stretch{
			X: float64(bin) / float64(s.Bins), Width: float64(end-bin) / float64(s.Bins),
			Title: fmt.Sprintf("%s to %s: %s of the time was waiting", text.Seconds(at(bin)), text.Seconds(at(end)), text.Percent(sum/float64(end-bin))),
			URL:   fmt.Sprintf("%s?colour=wait&from=%.9f&to=%.9f", of.URL("timeline"), at(bin), at(end)),
		})
	}
	return body, nil
}

// kindBars lists the kinds of waiting, the largest first, and then any seconds in stuck calls.
func (r *run) kindBars(stuck float64) (bars []bar) {
	kinds, all := r.Kinds(), metric.Waiting(r.Summary.Totals)+stuck
	slices.SortStableFunc(kinds, func(a, b kind) int { return cmp.Compare(b.Seconds, a.Seconds) })
	for _, k := range kinds {
		bars = append(bars, bar{k.Title, k.Phrase, text.Seconds(k.Seconds), r.URL("calls") + "?metric=" + k.Name, k.Colour, share(k.Seconds, all)})
	}
	if stuck > 0 {
		note := stuckPhrase + "; the report's waiting leaves it out, as nothing shows its cause"
		bars = append(bars, bar{"stuck", note, text.Seconds(stuck), r.URL("timeline") + "?colour=wait", stuckColour, share(stuck, all)})
	}
	return bars
}

// instants words the marks of an axis of time in one unit, with the digits that tell them apart.
func instants(from, to float64) func(float64) string {
	unit, scale := "s", 1.0
	for _, finer := range []string{"ms", "us", "ns"} {
		if to*scale < 1 {
			unit, scale = finer, scale*1000
		}
	}
	decimals := max(0, -int(math.Floor(math.Log10(roundStep(scale*(to-from)/8)))))
	return func(t float64) string { return fmt.Sprintf("%.*f %s", decimals, t*scale, unit) }
}
