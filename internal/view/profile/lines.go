package profile

import (
	"cmp"
	"fmt"
	"slices"

	"longpole/internal/text"
)

// hotLine is a Line with its function.
type hotLine struct {
	Line
	of *Function
}

func (p *Profile) hotLines() (all []hotLine) {
	for i := range p.Functions {
		for _, l := range p.Functions[i].Lines {
			all = append(all, hotLine{l, &p.Functions[i]})
		}
	}
	slices.SortStableFunc(all, func(a, b hotLine) int { return cmp.Compare(b.Seconds, a.Seconds) })
	return all
}

// LineTime is the mean rank's time at a line of source.
type LineTime struct {
	Seconds float64
	// Of says what the time consists of, in a phrase for each function or call.
	Of []string
}

// ByLine has a file's time, by the number of the line: that of hot lines, and of calls whose site is known.
// Any other function has all its own time at the one line that the trace gives it.
func (p *Profile) ByLine(file string) map[int]LineTime {
	lines := map[int]LineTime{}
	add := func(line int, seconds float64, words string) {
		if line > 0 && seconds > 0 {
			lines[line] = LineTime{lines[line].Seconds + seconds, append(lines[line].Of, words)}
		}
	}
	for _, f := range p.functionsWhere(func(f *Function) bool { return f.File == file }) {
		name := nameOf(f.Name)
		switch {
		case len(f.Lines) > 0:
			for _, l := range f.Lines {
				add(l.Line, l.Seconds, fmt.Sprintf("%s of %s", text.Percent(l.Share), name))
			}
		case p.tree[f.path].IsCall():
			if f.InclusiveWaiting > 0 {
				name += ", with " + text.Seconds(f.InclusiveWaiting) + " of waiting"
			}
			add(f.Line, f.Inclusive.Mean, name)
		default:
			own := cmp.Or(f.WithLibraries, &f.Own).Mean
			if name += " itself"; text.Seconds(f.Inclusive.Mean) != text.Seconds(own) {
				name += ", and " + text.Seconds(f.Inclusive.Mean) + " with its callees"
			}
			add(f.Line, own, name)
		}
	}
	return lines
}
