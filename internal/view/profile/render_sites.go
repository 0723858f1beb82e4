package profile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"longpole/internal/text"
)

// mpi and io return the sites that they have listed.
func (w writer) mpi(usual int) []Site {
	title := w.say("MPI by call site")
	if w.summary.GPUs != nil || !slices.ContainsFunc(w.MPI, func(s Site) bool { return w.summary.IsLibraryCall(s.Call) }) {
		title = "Communication by call site"
	}
	return w.sites(title, w.MPI, usual, []string{"sent", "received"}, func(s *Site) (int64, int64) { return s.BytesSent, s.BytesReceived })
}

func (w writer) io(usual int) []Site {
	return w.sites("I/O by call site", w.IO, usual, []string{"read", "written"}, func(s *Site) (int64, int64) { return s.BytesRead, s.BytesWritten })
}

func (w writer) sites(title string, all []Site, usual int, directions []string, bytes func(*Site) (int64, int64)) []Site {
	if len(all) == 0 {
		w.Heading(title, ": the job has no such calls.")
		return nil
	}
	shown := first(w, all, usual)
	w.Heading(title, "")
	var rows [][]string
	for i := range shown {
		s := &shown[i]
		one, other := bytes(s)
		rows = append(rows, []string{
			w.share(s.Time.Mean), text.Seconds(s.Time.Mean), text.Seconds(s.Time.Most), unlessZero(s.Waiting, text.Seconds),
			calls(s.Calls), unlessZero(one, text.Bytes), unlessZero(other, text.Bytes), s.name(), s.where(),
		})
	}
	w.table(append([]string{"", "mean", "most", "waiting", "calls"}, directions...), rows)
	w.more(len(all) - len(shown))
	return shown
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

// sizes gives each site's communicators and histogram.
func (w writer) sizes(sites []Site) {
	for i := range sites {
		s := &sites[i]
		if len(s.Sizes) == 0 && len(s.Communicators) == 0 {
			continue
		}
		about := ""
		if s.Caller != "" {
			about = " in " + text.ShortName(s.Caller)
		}
		if s.Exact && s.File != "" {
			about += " at " + s.Source()
		} else if s.File != "" {
			about += " (" + s.Source() + ")"
		}
		if len(s.Communicators) > 0 {
			about += ", on " + w.communicators(s.Communicators)
		}
		w.Heading(s.name(), about)
		var most int64
		for _, b := range s.Sizes {
			most = max(most, b.Count)
		}
		var rows [][]string
		for _, b := range s.Sizes {
			sizes := text.Bytes(b.Least)
			if upper := text.Bytes(b.Most); upper != sizes {
				sizes += " to " + upper
			}
			rows = append(rows, []string{b.Transfer, sizes, text.Count(b.Count), bar(b.Count, most)})
		}
		w.Table([]text.Column{text.Label, text.Number, text.Number, text.Label}, nil, rows)
	}
}

func (w writer) communicators(all []Communicator) string {
	const named = 3
	if len(all) > named {
		bySize := func(a, b Communicator) int { return a.Ranks - b.Ranks }
		least, most := max(1, slices.MinFunc(all, bySize).Ranks), max(1, slices.MaxFunc(all, bySize).Ranks)
		size := text.Plural(most, w.say("rank"))
		if least < most {
			size = text.Count(least) + " to " + size
		}
		return fmt.Sprintf("%s of %s", text.Plural(len(all), "communicator"), size)
	}
	var names []string
	for _, c := range all {
		name := text.Clip(c.label(), 40)
		if c.Ranks > 0 {
			name += " (" + text.Plural(c.Ranks, w.say("rank")) + ")"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

func (c *Communicator) label() string { return cmp.Or(c.Name, fmt.Sprint("communicator ", c.ID)) }
