package profile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/view/report"
)

// View is one way to look at a profile.
type View string

// The views. In text, Flat stands for the three after it too.
const (
	Flat       View = "flat"
	Inclusive  View = "inclusive"
	Libraries  View = "libraries"
	Counters   View = "counters"
	Tree       View = "tree"
	Lines      View = "lines"
	MPI        View = "mpi"
	IO         View = "io"
	PeakMemory View = "peak-memory"
)

// Table is a view's figures and wording, for the command and the page alike.
type Table struct {
	report.Table
	View View
	// Label tells it from the other tables in a word or two.
	Label string
	// Place gives a row's longest call path, and its line if that is not the path's own. It is nil unless the rows are code.
	Place func(row int) (path, line int)
	// Sites has the rows of a table of call sites.
	Sites []Site
}

// Tables lists the views but the tree. Those without rows are left out, unless they are the first.
func (p *Profile) Tables() []*Table {
	return slices.DeleteFunc([]*Table{
		p.functionTable(false), p.functionTable(true), p.libraryTable(), p.lineTable(), p.mpiTable(), p.ioTable(), p.counterTable(), p.memoryTable(),
	}, func(t *Table) bool { return t.Rows == 0 && t.View != Flat })
}

// Basis says in a paragraph or two what the tables' figures are of.
func (p *Profile) Basis() []string {
	s, threads := p.summary, ""
	switch {
	case s.GPUs != nil && s.HostThreads() > s.Ranks:
		threads = " with all its threads and its GPU's streams, which run side by side"
	case s.GPUs != nil:
		threads = " with its GPU's streams, which run beside the host"
	case s.Threads > s.Ranks:
		threads = " with all its threads"
	}
	words := []string{s.Sayf("Times are one rank's%s, and shares are of the %s that the mean rank recorded. Calls, bytes and counters are sums over all ranks.",
		threads, text.Seconds(p.Time))}
	if blocked := s.Totals[metric.GPUSynchronisation.Name()]; blocked > 0 {
		words = append(words, fmt.Sprintf("A kernel counts under the call that launched it. Hosts also stood still for %s until their GPUs were done, which is not shown as waiting.",
			text.Seconds(s.PerRank(blocked))))
	}
	return words
}

func (p *Profile) say(phrase string) string { return p.summary.Say(phrase) }

// unlessZero leaves a cell empty, so that those with something to say stand out.
func unlessZero[N int64 | float64](n N, word func(N) string) string {
	if n == 0 {
		return ""
	}
	return word(n)
}

func seconds(s float64) string { return unlessZero(s, text.Seconds) }
func size(n float64) string    { return unlessZero(n, text.Bytes) }
func large(n float64) string   { return unlessZero(n, report.Large) }

// figure is a column whose title is also its key.
func figure(title string, word func(float64) string, value func(row int) float64) report.Column {
	return report.Column{Key: strings.ReplaceAll(strings.ToLower(title), " ", "_"), Title: title, Word: word, Value: value}
}

func (p *Profile) shareColumn(mean func(row int) float64) report.Column {
	return figure("", func(seconds float64) string {
		if p.Time <= 0 {
			return ""
		}
		return text.Percent(seconds / p.Time)
	}, mean)
}

// spreadColumns begins with the share. The mean has the key "mean", even where a single rank makes it the time.
func (p *Profile) spreadColumns(of func(row int) *Spread) []report.Column {
	mean := figure("mean", text.Seconds, func(i int) float64 { return of(i).Mean })
	if p.Ranks == 1 {
		mean.Title = "time"
		return []report.Column{p.shareColumn(mean.Value), mean}
	}
	return []report.Column{
		p.shareColumn(mean.Value), mean,
		figure("least", text.Seconds, func(i int) float64 { return of(i).Least }),
		figure("most", text.Seconds, func(i int) float64 { return of(i).Most }),
		report.Numbering("rank", p.say("rank"), func(i int) int { return of(i).MostRank }),
	}
}

// callsColumn puts calls that were not counted below none.
func callsColumn(of func(row int) *int64) report.Column {
	return figure("calls", func(count float64) string {
		if count < 0 {
			return ""
		}
		return text.Count(int64(count))
	}, func(i int) float64 {
		if count := of(i); count != nil {
			return float64(*count)
		}
		return -1
	})
}

// nameOf takes the empty name for the time outside every region.
func nameOf(name string) string {
	if name == "" {
		return text.CallPath(nil, 0)
	}
	return text.ShortName(name)
}

// where is a library's name rather than a file of it, which the user does not have.
// The name of an OpenMP construct has its source already.
func (c *Code) where() string {
	if c.Library != "" || strings.HasSuffix(c.Name, "@"+c.Source()) {
		return c.Library
	}
	return c.Source()
}

// functionsWhere lists some functions, by their own time.
func (p *Profile) functionsWhere(wanted func(*Function) bool) (all []*Function) {
	for i := range p.Functions {
		if f := &p.Functions[i]; wanted(f) {
			all = append(all, f)
		}
	}
	return all
}

// namesApart gives overloads and instances of a template their whole names, where nothing else tells their rows apart.
func namesApart(all []*Function) []string {
	type row struct{ name, where string }
	names, first := make([]string, len(all)), map[row]int{}
	for i, f := range all {
		names[i] = nameOf(f.Name)
		key := row{names[i], f.where()}
		if other, taken := first[key]; taken {
			own, others := []string{f.Name}, []string{all[other].Name}
			names[i], names[other] = text.CallPathAmong(own, [][]string{others}, 1), text.CallPathAmong(others, [][]string{own}, 1)
		} else {
			first[key] = i
		}
	}
	return names
}

// tableOf has a row for each function, and no columns yet.
func tableOf(view View, label string, all []*Function) *Table {
	names := sync.OnceValue(func() []string { return namesApart(all) })
	return &Table{View: view, Label: label, Place: func(i int) (int, int) { return all[i].path, 0 }, Table: report.Table{
		Title: label, Rows: len(all), Order: "mean", Subject: "function",
		Name: func(i int) (string, string) { return names()[i], all[i].where() },
	}}
}

func (p *Profile) functionTable(inclusive bool) *Table {
	all := p.functionsWhere(func(*Function) bool { return true })
	t := tableOf(Flat, "Functions", all)
	if inclusive {
		slices.SortStableFunc(all, func(a, b *Function) int { return cmp.Compare(b.Inclusive.Mean, a.Inclusive.Mean) })
		t.View, t.Label, t.About = Inclusive, "With callees", ": inclusive time, with callees"
		t.Columns = append(p.spreadColumns(func(i int) *Spread { return &all[i].Inclusive }),
			figure("waiting", seconds, func(i int) float64 { return all[i].InclusiveWaiting }),
			figure("own", text.Seconds, func(i int) float64 { return all[i].Own.Mean }))
	} else {
		t.About = ": own time, without callees"
		t.Columns = append(p.spreadColumns(func(i int) *Spread { return &all[i].Own }),
			figure("waiting", seconds, func(i int) float64 { return all[i].Waiting }),
			figure("inclusive", text.Seconds, func(i int) float64 { return all[i].Inclusive.Mean }))
	}
	t.Columns = append(t.Columns, callsColumn(func(i int) *int64 { return all[i].Calls }))
	if p.Ranks > 1 {
		t.About += p.say(", and the rank with the most")
	}
	if slices.ContainsFunc(all, func(f *Function) bool { return f.Sampled }) {
		t.Note = "Functions that are known only from samples of the stack have no count of calls."
	}
	return t
}

func (p *Profile) libraryTable() *Table {
	const named = 2
	all := p.functionsWhere(func(f *Function) bool { return f.WithLibraries != nil })
	slices.SortStableFunc(all, func(a, b *Function) int { return cmp.Compare(b.WithLibraries.Mean, a.WithLibraries.Mean) })
	t := tableOf(Libraries, "With libraries", all)
	t.Title, t.About = "Functions with their libraries", ": own time and that of the library code under it"
	t.Columns = p.spreadColumns(func(i int) *Spread { return all[i].WithLibraries })
	t.Name = func(i int) (string, string) {
		f := all[i]
		var parts []string
		for _, l := range f.Libraries[:min(len(f.Libraries), named)] {
			parts = append(parts, text.Percent(l.Seconds/f.WithLibraries.Mean)+" in "+l.Library)
		}
		return nameOf(f.Name), strings.TrimSpace(f.Source() + " (" + strings.Join(parts, ", ") + ")")
	}
	return t
}

func (p *Profile) counterTable() *Table {
	all := p.functionsWhere(func(f *Function) bool { return f.Cycles != 0 || f.Instructions != 0 })
	slices.SortStableFunc(all, func(a, b *Function) int {
		return cmp.Or(cmp.Compare(b.Cycles, a.Cycles), cmp.Compare(b.Instructions, a.Instructions))
	})
	ratio := func(r float64) string {
		return unlessZero(r, func(r float64) string { return strconv.FormatFloat(r, 'f', 2, 64) })
	}
	t := tableOf(Counters, "Counters", all)
	t.About, t.Order, t.Columns = ": without callees; IPC is instructions per cycle", "cycles", []report.Column{
		figure("cycles", large, func(i int) float64 { return float64(all[i].Cycles) }),
		figure("instructions", large, func(i int) float64 { return float64(all[i].Instructions) }),
		figure("IPC", ratio, func(i int) float64 { return all[i].IPC }),
	}
	return t
}

func (p *Profile) lineTable() *Table {
	all := p.hotLines()
	mean := func(i int) float64 { return all[i].Seconds }
	return &Table{View: Lines, Label: "Hot lines", Place: func(i int) (int, int) { return all[i].of.path, all[i].Line.Line }, Table: report.Table{
		Title: "Hot lines", About: ": each with the library code that it calls", Rows: len(all), Order: "mean", Subject: "function",
		Columns: []report.Column{p.shareColumn(mean), figure("mean", text.Seconds, mean), figure("of function", text.Percent, func(i int) float64 { return all[i].Share })},
		Name: func(i int) (string, string) {
			source := Code{File: all[i].of.File, Line: all[i].Line.Line}
			return nameOf(all[i].of.Name), source.Source()
		},
	}}
}

func (p *Profile) memoryTable() *Table {
	all := slices.Clone(cmp.Or(p.Memory, &Memory{}).ByRank)
	slices.SortFunc(all, func(a, b RankMemory) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), a.Rank-b.Rank) })
	return &Table{View: PeakMemory, Label: "Peak memory", Table: report.Table{
		Title: "Peak memory", About: ": " + report.PeakMemory(p.summary), Rows: len(all), Order: "peak",
		Columns: []report.Column{
			report.Numbering("rank", p.say("rank"), func(i int) int { return all[i].Rank }),
			figure("peak", text.Bytes, func(i int) float64 { return float64(all[i].Bytes) }),
		},
	}}
}
