package profile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"longpole/internal/text"
)

// sheet is a CSV table. Its cells are ready to write.
type sheet struct{ strings.Builder }

func (s *sheet) row(cells ...[]string) {
	s.WriteString(strings.Join(slices.Concat(cells...), ",") + "\n")
}

func number(v float64) string { return strconv.FormatFloat(v, 'g', 12, 64) }
func whole(n int64) string    { return strconv.FormatInt(n, 10) }

func optional(n *int64) string {
	if n == nil {
		return ""
	}
	return whole(*n)
}

func spreadNames(name string) []string {
	return []string{name + "_least", name + "_mean", name + "_most", name + "_least_rank", name + "_most_rank"}
}

func (s *Spread) cells() []string {
	return []string{number(s.Least), number(s.Mean), number(s.Most), strconv.Itoa(s.LeastRank), strconv.Itoa(s.MostRank)}
}

var figureNames = slices.Concat(
	[]string{"name", "file", "line", "library"}, spreadNames("own"), spreadNames("inclusive"),
	[]string{"waiting", "inclusive_waiting", "calls", "cycles", "instructions", "ipc"})

func figureCells(c *Code, f *Figures) []string {
	return slices.Concat(
		[]string{text.CSVField(cmp.Or(c.Name, nameOf(""))), text.CSVField(c.File), unlessZero(int64(c.Line), whole), text.CSVField(c.Library)}, f.Own.cells(), f.Inclusive.cells(),
		[]string{number(f.Waiting), number(f.InclusiveWaiting), optional(f.Calls), unlessZero(f.Cycles, whole), unlessZero(f.Instructions, whole), unlessZero(f.IPC, number)})
}

// CSV is all the rows of one view.
func (p *Profile) CSV(view View) string {
	var s sheet
	switch view {
	case Flat:
		s.row(figureNames, spreadNames("with_libraries"))
		for _, f := range p.Functions {
			s.row(figureCells(&f.Code, &f.Figures), cmp.Or(f.WithLibraries, &f.Own).cells())
		}
	case Tree:
		s.row([]string{"id", "parent", "depth"}, figureNames)
		for i, n := range p.Tree {
			s.row([]string{strconv.Itoa(i), strconv.Itoa(n.Parent), strconv.Itoa(n.Depth)}, figureCells(&n.Code, &n.Figures))
		}
	case Lines:
		s.row([]string{"name", "file", "line", "share", "seconds"})
		for _, l := range p.hotLines() {
			s.row([]string{text.CSVField(l.of.Name), text.CSVField(l.of.File), strconv.Itoa(l.Line.Line), number(l.Share), number(l.Seconds)})
		}
	case MPI:
		s.sites(p.MPI)
	case IO:
		s.sites(p.IO)
	case PeakMemory:
		s.row([]string{"rank", "bytes"})
		for _, r := range cmp.Or(p.Memory, &Memory{}).ByRank {
			s.row([]string{strconv.Itoa(r.Rank), whole(r.Bytes)})
		}
	}
	return s.String()
}

// sites has a column of counts for each bucket that any site has.
func (s *sheet) sites(all []Site) {
	var buckets []Bucket
	for i := range all {
		buckets = append(buckets, all[i].Sizes...)
	}
	slices.SortFunc(buckets, compareBuckets)
	buckets = slices.CompactFunc(buckets, func(a, b Bucket) bool { return compareBuckets(a, b) == 0 })
	names := []string{"waiting", "calls", "bytes_sent", "bytes_received", "bytes_read", "bytes_written", "communicators"}
	for _, b := range buckets {
		names = append(names, fmt.Sprintf("%s_%d_%d", b.Transfer, b.From, b.To))
	}
	s.row([]string{"call", "caller", "file", "line", "exact"}, spreadNames("time"), names)
	for _, site := range all {
		var comms []string
		for _, c := range site.Communicators {
			comms = append(comms, c.label())
		}
		counts := slices.Repeat([]string{"0"}, len(buckets))
		for _, b := range site.Sizes {
			column, _ := slices.BinarySearchFunc(buckets, b, compareBuckets)
			counts[column] = whole(b.Count)
		}
		s.row([]string{
			text.CSVField(site.Call), text.CSVField(site.Caller), text.CSVField(site.File), unlessZero(int64(site.Line), whole), strconv.FormatBool(site.Exact),
		}, site.Time.cells(), []string{
			number(site.Waiting), optional(site.Calls), whole(site.BytesSent), whole(site.BytesReceived), whole(site.BytesRead), whole(site.BytesWritten),
			text.CSVField(strings.Join(comms, "; ")),
		}, counts)
	}
}
