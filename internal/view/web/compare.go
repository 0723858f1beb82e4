package web

import (
	"math"
	"net/http"
	"slices"
	"strings"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/view/diff"
)

// compared is a figure on both sides.
type compared struct {
	Label, Note string
	diff.Pair
	// Most is the value that fills a bar.
	Most float64
}

// side is the runs of A or of B.
type side struct {
	Runs     []*run
	profiles []*diff.Profile
}

// IDs names the side in an address.
func (s side) IDs() string {
	var ids []string
	for _, opened := range s.Runs {
		ids = append(ids, opened.ID)
	}
	return strings.Join(ids, ",")
}

func (r *request) openSide(arg string, jobs []job.Status) (s side, err error) {
	refs, err := diff.Expand(arg, jobs)
	if err != nil {
		return s, refusal{http.StatusBadRequest, err}
	}
	for _, ref := range refs {
		opened, err := r.open(ref)
		if err != nil {
			return s, err
		}
		profile, err := diff.Load(opened.Summary, opened.tables)
		if err != nil {
			return s, err
		}
		s.Runs, s.profiles = append(s.Runs, opened), append(s.profiles, profile)
	}
	return s, nil
}

func (r *request) compare() error {
	args := r.URL.Query()["job"]
	if len(args) != 2 {
		return refuse(http.StatusBadRequest, "choose exactly two jobs to compare")
	}
	var body struct {
		*diff.Diff
		Sides                         [2]side
		Efficiencies, Waits, Critical []compared
		Runtime                       []compared
	}
	jobs, err := r.backend.List(r.Context())
	if err != nil {
		return err
	}
	for i, arg := range args {
		if body.Sides[i], err = r.openSide(arg, jobs); err != nil {
			return err
		}
	}
	d, err := diff.Compare(body.Sides[0].profiles, body.Sides[1].profiles)
	if err != nil {
		return refusal{http.StatusBadRequest, err}
	}
	most := max(d.Runtime.A, d.Runtime.B)
	body.Diff, body.Runtime = d, []compared{{"run time", "", d.Runtime, most}}
	for _, part := range d.Outside() {
		body.Runtime = append(body.Runtime, compared{part.Title, "not in the run time", part.Pair, max(most, part.A, part.B)})
	}
	for _, part := range d.Losses() {
		body.Runtime = append(body.Runtime, compared{part.Title, "", part.Pair, most})
	}
	for _, f := range d.Factors {
		body.Efficiencies = append(body.Efficiencies, compared{strings.Repeat("  ", f.Depth) + f.Title, "", d.Efficiencies[f.Name], 1})
	}
	body.Waits, body.Critical = changes(d.Waits, most), changes(d.CriticalPath, most)
	return r.render(http.StatusOK, page{Template: "compare", Title: "Comparison", Body: body})
}

func changes(all []diff.Change, most float64) (rows []compared) {
	shown := slices.DeleteFunc(slices.Clone(all[:min(len(all), listedHotspots)]), func(c diff.Change) bool {
		return c.WithinSpread() || math.Abs(c.Change) < leastShare*most
	})
	for _, c := range shown {
		note := text.Safe(c.Source)
		if m, ok := metric.ByName(c.Metric); ok {
			note = strings.TrimSuffix(m.Info().Title+", "+note, ", ")
		}
		rows = append(rows, compared{c.ShortPath(result.PlacesOf(shown), 4), note, c.Pair, most})
	}
	return rows
}

// Shift words a change in seconds, with its sign.
func (c compared) Shift() string {
	switch {
	case c.WithinSpread():
		return "within spread"
	case c.Change < 0:
		return "−" + text.Seconds(-c.Change)
	}
	return "+" + text.Seconds(c.Change)
}

// Depth is how far the label is indented.
func (c compared) Depth() int { return (len(c.Label) - len(strings.TrimLeft(c.Label, " "))) / 2 }
