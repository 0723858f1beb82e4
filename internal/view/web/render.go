package web

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"html/template"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/view/report"
)

//go:embed templates
var templateFiles embed.FS

// templates is parsed on first use, which spares every other command the time.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"seconds": text.Seconds, "percent": text.Percent, "ranks": text.NamedRanks, "safe": text.Safe, "sentence": sentence, "stop": stop,
		"count": text.Count[int64], "plural": text.Plural[int], "int64": func(n int) int64 { return int64(n) },
		"share": share, "length": length, "command": text.Command,
		"bytes": text.Bytes[int64], "add": func(a, b int) int { return a + b }, "gain": report.Gain,
	}).ParseFS(templateFiles, "templates/*.html"))
})

// page is what a template is given.
type page struct {
	Template, Title string
	// Run is set on the pages of a job.
	Run *run
	// Caveats head the page. They are those of Run, if it is set.
	Caveats report.Caveats
	// Problem says what was wrong with the parameters, on a page that is shown without the wrong ones.
	Problem string
	// Script names the page's module, if it has one.
	Script string
	Body   any
	// Theme is the one that the user has chosen, if any.
	Theme    string
	Sections []section
	// User is set if one is signed in to a service.
	User string
}

const jsonType = "application/json"

func (r *request) render(status int, p page) error {
	if theme, err := r.Cookie("theme"); err == nil {
		p.Theme = theme.Value
	}
	if p.Run != nil {
		p.Caveats = p.Run.Caveats()
	}
	p.Sections, p.User = r.sections, r.user()
	var html bytes.Buffer
	if err := templates().ExecuteTemplate(&html, p.Template, p); err != nil {
		return err
	}
	return r.send(status, "text/html; charset=utf-8", html.Bytes())
}

func (r *request) reply(status int, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return r.send(status, jsonType, encoded)
}

func (r *request) send(status int, contentType string, body []byte) error {
	r.w.Header().Set("Content-Type", contentType)
	r.w.WriteHeader(status)
	_, _ = r.w.Write(body) // It fails only if the client has gone.
	return nil
}

func (r *request) redirect(to string) error {
	http.Redirect(r.w, r.Request, to, http.StatusSeeOther)
	return nil
}

// parameters reads a request's parameters, and keeps the first complaint.
type parameters struct {
	*request
	err error
}

func (p *parameters) number(name string, absent float64) float64 {
	given := p.FormValue(name)
	if given == "" {
		return absent
	}
	value, err := strconv.ParseFloat(given, 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		p.complain("%s must be a number, not %.40q", name, given)
		return absent
	}
	return value
}

// whole reads a number from 0 up to, but not including, end.
func (p *parameters) whole(name string, absent, end int) int {
	given := p.FormValue(name)
	if given == "" {
		return absent
	}
	value, err := strconv.Atoi(given)
	if err != nil || value < 0 || value >= end {
		p.complain("%s must be a whole number from 0 to %d, not %.40q", name, end-1, given)
		return absent
	}
	return value
}

func (p *parameters) complain(format string, arguments ...any) {
	if p.err == nil {
		p.err = refuse(http.StatusBadRequest, "the parameter "+format, arguments...)
	}
}

// sentence gives a message a capital and a full stop.
func sentence(s string) string {
	if s = stop(s); s != "" && s[0] >= 'a' && s[0] <= 'z' {
		s = strings.ToUpper(s[:1]) + s[1:]
	}
	return s
}

// stop adds only the full stop, for words that may start with a function's name.
func stop(s string) string {
	if s == "" {
		return s
	}
	return strings.TrimSuffix(text.Safe(s), ".") + "."
}

// share is part/whole, or 0 of nothing.
func share(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return part / whole
}

// length gives a share as a length in SVG, whose attributes a strict policy allows where it forbids styles.
func length(share float64) string {
	return strconv.FormatFloat(100*min(max(share, 0), 1), 'f', 3, 64) + "%"
}

// amount words a value in a metric's unit.
func amount(m metric.ID, value float64) string {
	switch m.Info().Unit {
	case metric.Seconds:
		return text.Seconds(value)
	case metric.Bytes:
		return text.Bytes(value)
	}
	return text.Count(int64(math.Round(value)))
}

func waitColour(m metric.ID) string { return cmp.Or(m.Info().Colour, "waiting") }

// kind is a kind of waiting that a run has.
type kind struct {
	Title, Phrase string
	Name, Colour  string
	Seconds       float64
}

// Kinds lists them in the order of the table of metrics.
func (r *run) Kinds() []kind {
	var kinds []kind
	for m := range metric.Waits {
		if info, seconds := m.Info(), r.Summary.Totals[m.Name()]; seconds > 0 {
			kinds = append(kinds, kind{info.Title, r.Summary.Say(info.Phrase), info.Name, waitColour(m), seconds})
		}
	}
	return kinds
}

// Legend names each colour of the run's waiting once.
func (r *run) Legend() (legend []swatch) {
	for _, k := range r.Kinds() {
		if i := slices.IndexFunc(legend, func(s swatch) bool { return s.Colour == k.Colour }); i >= 0 {
			legend[i].Title += ", " + k.Title
		} else {
			legend = append(legend, swatch{k.Colour, k.Title})
		}
	}
	return legend
}
