package web

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/view/profile"
)

type profilePage struct {
	Basis, Notes []string
	Views        []option
	Heading      heading
	Table        *sortable
}

// histogram is a call site's sizes, and the communicators that it uses.
type histogram struct {
	Communicators string
	Bars          []bar
}

// extentOfView says what a view's times include, unless that is all callees.
var extentOfView = map[profile.View]string{profile.Flat: withNothing, profile.Counters: withNothing, profile.Libraries: withLibraries, profile.Lines: withLibraries}

func (r *request) profile(of *run) (any, error) {
	p, err := of.profile()
	if err != nil {
		return nil, err
	}
	tables, _ := of.sums.tables.get(func() ([]*profile.Table, error) { return p.Tables(), nil })
	view := cmp.Or(r.FormValue("view"), string(profile.Flat))
	chosen := slices.IndexFunc(tables, func(t *profile.Table) bool { return string(t.View) == view })
	if chosen < 0 {
		return nil, refuse(http.StatusNotFound, "the profile of this run has no view %.40q", view)
	}
	t := tables[chosen]
	body := profilePage{Basis: p.Basis(), Notes: p.Notes, Heading: newHeading(t.Title, t.About)}
	if t.Note != "" {
		body.Notes = append([]string{t.Note}, p.Notes...)
	}
	for _, other := range tables {
		body.Views = append(body.Views, option{string(other.View), other.Label, other == t})
	}
	if body.Table, err = r.sortable(&t.Table, url.Values{"view": {view}}); err != nil || t.Place == nil {
		return body, err
	}
	for i := range body.Table.Rows {
		row := &body.Table.Rows[i]
		path, line := t.Place(row.index)
		with := cmp.Or(extentOfView[t.View], withCallees)
		if path == 0 {
			with = withNothing // The time outside every region has no callees.
		}
		row.URL = fmt.Sprintf("%s?metric=%s&path=%d&with=%s#spread", of.URL("calls"), metric.Time.Name(), path, with)
		if line > 0 {
			row.RemarkURL = r.lineURL(of, path, line)
		} else if of.Tree[path].Library == "" {
			row.RemarkURL = r.sourceURL(of, path)
		}
		if t.Sites != nil {
			row.Sizes = histogramOf(p, &t.Sites[row.index])
		}
	}
	return body, nil
}

// histogramOf is nil for a site without sizes and communicators.
func histogramOf(p *profile.Profile, s *profile.Site) *histogram {
	if len(s.Sizes) == 0 && len(s.Communicators) == 0 {
		return nil
	}
	h := &histogram{Communicators: text.Safe(p.Communicators(s))}
	for _, b := range s.Sizes {
		h.Bars = append(h.Bars, bar{Label: b.Transfer + " " + b.Range(), Value: text.Count(b.Count), Share: share(float64(b.Count), float64(s.TallestBar()))})
	}
	return h
}
