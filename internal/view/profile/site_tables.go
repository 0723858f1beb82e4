package profile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"longpole/internal/text"
	"longpole/internal/view/report"
)

func (p *Profile) mpiTable() *Table {
	library := p.say("MPI")
	if p.summary.GPUs != nil || !slices.ContainsFunc(p.MPI, func(s Site) bool { return p.summary.IsLibraryCall(s.Call) }) {
		library = "Communication"
	}
	return p.siteTable(MPI, library, p.MPI,
		figure("sent", size, func(i int) float64 { return float64(p.MPI[i].BytesSent) }),
		figure("received", size, func(i int) float64 { return float64(p.MPI[i].BytesReceived) }))
}

func (p *Profile) ioTable() *Table {
	return p.siteTable(IO, "I/O", p.IO,
		figure("read", size, func(i int) float64 { return float64(p.IO[i].BytesRead) }),
		figure("written", size, func(i int) float64 { return float64(p.IO[i].BytesWritten) }))
}

func (p *Profile) siteTable(view View, kind string, all []Site, bytes ...report.Column) *Table {
	mean := func(i int) float64 { return all[i].Time.Mean }
	return &Table{View: view, Label: kind, Sites: all, Place: func(i int) (int, int) { return all[i].path, 0 }, Table: report.Table{
		Title: kind + " by call site", Rows: len(all), Order: "mean", Subject: "call",
		Name: func(i int) (string, string) { return all[i].name(), all[i].where() },
		Columns: append([]report.Column{
			p.shareColumn(mean), figure("mean", text.Seconds, mean),
			figure("most", text.Seconds, func(i int) float64 { return all[i].Time.Most }),
			figure("waiting", seconds, func(i int) float64 { return all[i].Waiting }),
			callsColumn(func(i int) *int64 { return all[i].Calls }),
		}, bytes...),
	}}
}

func (s *Site) name() string {
	if s.Call == "" {
		return "(no call)"
	}
	return text.ShortName(s.Call)
}

// where gives the line of the call and the function that makes it, as far as they are known.
func (s *Site) where() (words string) {
	if s.Exact {
		words = s.Source()
	}
	if s.Caller != "" {
		words += " in " + text.ShortName(s.Caller)
	}
	return strings.TrimSpace(words)
}

// TallestBar is the greatest count in the site's histogram.
func (s *Site) TallestBar() (count int64) {
	for i := range s.Sizes {
		count = max(count, s.Sizes[i].Count)
	}
	return count
}

// Range words the least and the greatest size in a bar.
func (b *Bucket) Range() string {
	if least, most := text.Bytes(b.Least), text.Bytes(b.Most); least != most {
		return least + " to " + most
	}
	return text.Bytes(b.Least)
}

// Communicators words those that a site uses.
func (p *Profile) Communicators(s *Site) string {
	const named = 3
	all := s.Communicators
	if len(all) > named {
		bySize := func(a, b Communicator) int { return a.Ranks - b.Ranks }
		least, most := max(1, slices.MinFunc(all, bySize).Ranks), max(1, slices.MaxFunc(all, bySize).Ranks)
		size := text.Plural(most, p.say("rank"))
		if least < most {
			size = text.Count(least) + " to " + size
		}
		return fmt.Sprintf("%s of %s", text.Plural(len(all), "communicator"), size)
	}
	var names []string
	for _, c := range all {
		name := text.Clip(c.label(), 40)
		if c.Ranks > 0 {
			name += " (" + text.Plural(c.Ranks, p.say("rank")) + ")"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

func (c *Communicator) label() string { return cmp.Or(c.Name, fmt.Sprint("communicator ", c.ID)) }
