package web

import (
	"fmt"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

// place is a call path with its links, which are empty where there is nothing to show.
type place struct{ Label, Source, Calls, Lines string }

// place labels p apart from the others of its list. It links to the figure that a report gives p for a metric.
func (r *request) place(of *run, p result.Place, m metric.ID, among ...result.Place) place {
	linked := place{Label: p.ShortPath(among, 3), Source: text.Safe(p.Source)}
	if of.Tree == nil {
		return linked
	}
	if path, found := of.Path(p); found {
		// The tree has the names as they were, with any bytes that the summary's JSON has replaced.
		if exact := of.Tree.Place(path); !slices.Equal(exact.CallPath, p.CallPath) {
			linked.Label = exact.ShortPath(slices.DeleteFunc(slices.Clone(among), p.Same), 3)
		}
		name, with := m.Name(), withLibraries
		if m.Is(metric.Cost) {
			name = delayCost.Name
		} else if m.IsThreadLoss() && !m.IsWait() {
			with = withNothing
		}
		linked.Calls = fmt.Sprintf("%s?metric=%s&path=%d&with=%s#spread", of.URL("calls"), name, path, with)
		linked.Lines = r.sourceURL(of, path)
	}
	return linked
}

type hotspot struct {
	Where             place
	Kind, Colour, Who string
	Seconds, Share    float64
}

const listedHotspots = 8

// hotspots lists the largest of some call paths' parts in a total, down to a hundredth of it.
func (r *request) hotspots(of *run, all []result.Hotspot, m metric.ID, total float64) []hotspot {
	shown := min(len(all), 1)
	for shown < min(len(all), listedHotspots) && all[shown].Seconds >= total/100 {
		shown++
	}
	return r.allHotspots(of, all[:shown], m, total)
}

func (r *request) allHotspots(of *run, all []result.Hotspot, m metric.ID, total float64) (rows []hotspot) {
	for _, h := range all {
		row, measured := hotspot{Colour: "accent", Who: text.NamedRanks(h.Ranks), Seconds: h.Seconds, Share: share(h.Seconds, total)}, m
		if len(h.Ranks) == of.Summary.Ranks && len(h.Ranks) > 1 {
			row.Who = "all ranks"
		} else if len(h.Ranks) == 0 {
			row.Who = ""
		}
		row.Who = of.Summary.Say(row.Who)
		if kind, ok := metric.ByName(h.Metric); ok && (kind.IsWait() || kind.IsThreadLoss()) {
			measured, row.Kind, row.Colour = kind, kind.Info().Title, waitColour(kind)
		}
		row.Where = r.place(of, h.Place, measured, result.PlacesOf(all)...)
		rows = append(rows, row)
	}
	return rows
}
