package launches

import (
	"cmp"
	"slices"

	"longpole/internal/trace"
)

// A lag says that at some time a GPU's clock was behind the host's, by at least so much.
type lag struct{ at, by trace.Ticks }

// near is what the lag says of another time.
func (l lag) near(t trace.Ticks) trace.Ticks {
	return l.by - trace.Ticks(maxDrift*float64(max(t-l.at, l.at-t)))
}

// correctClocks delays work by about the least that lets none start before its call, given that a GPU's clock drifts slowly.
// None is moved past the time by which it was done, since a recorder sets the clock anew now and then. It reports whether any started before its call.
func (r *Rank) correctClocks() bool {
	byDevice := map[int][]lag{}
	for stream, w := range r.allWork {
		if device := r.Streams[stream].Device; w.Call != None && r.Calls[w.Call].Begin > w.Start {
			byDevice[device] = append(byDevice[device], lag{w.Start, r.Calls[w.Call].Begin - w.Start})
		}
	}
	for device, lags := range byDevice {
		byDevice[device] = envelope(lags)
	}
	for _, s := range r.Streams {
		lags, limit := byDevice[s.Device], trace.MaxTicks
		for i := len(s.Work) - 1; i >= 0 && len(lags) > 0; i-- {
			w := &s.Work[i]
			if w.Call != None {
				limit = min(limit, r.Calls[w.Call].Done)
			}
			at, _ := slices.BinarySearchFunc(lags, w.Start, func(l lag, t trace.Ticks) int { return cmp.Compare(l.at, t) })
			delay := max(lags[max(at-1, 0)].near(w.Start), lags[min(at, len(lags)-1)].near(w.Start))
			if delay = min(delay, limit-w.End); delay > 0 {
				w.Start, w.End = w.Start+delay, w.End+delay
			}
			limit = w.Start
		}
	}
	return len(byDevice) > 0
}

// envelope orders lags by time, and raises each to what the others say of its time.
// A lag counts only as far as one of the few around it agrees, so that one wrong pair moves nothing.
func envelope(seen []lag) []lag {
	slices.SortFunc(seen, func(a, b lag) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.by, b.by)) })
	lags := slices.Clone(seen)
	for i := range lags {
		var agreed trace.Ticks
		for j := max(0, i-nearby); j < min(len(seen), i+nearby+1); j++ {
			if j != i {
				agreed = max(agreed, seen[j].by)
			}
		}
		if lags[i].by = min(lags[i].by, agreed); i > 0 {
			lags[i].by = max(lags[i].by, lags[i-1].near(lags[i].at))
		}
	}
	for i := len(lags) - 2; i >= 0; i-- {
		lags[i].by = max(lags[i].by, lags[i+1].near(lags[i].at))
	}
	return lags
}
