package usermetric

import (
	"fmt"
	"slices"
	"strings"

	"longpole/internal/text"
	"longpole/internal/trace"
)

// A mention is something in a file that a run must have: a name, a rank, or room for slices of time.
type mention struct {
	line  int
	name  string
	wants wanted
	rank  int
	slice float64
	// perStep marks the line "per step", which needs no region or probe of that name.
	perStep bool
}

type wanted uint8

const (
	aRegion wanted = 1 << iota
	aCounter
	regionOrCounter = aRegion | aCounter
)

func (w wanted) String() string {
	return map[wanted]string{aRegion: "region", aCounter: "probe or counter", regionOrCounter: "region, probe or counter"}[w]
}

// Check finds the first rank, region or probe that the file names and a run lacks.
// If regions is empty, they are not known yet, and any may exist.
func (f *File) Check(defs *trace.Definitions, regions []trace.Region) error {
	for _, m := range f.mentions {
		if size := len(defs.Processes); m.rank >= size {
			return &Error{m.line, fmt.Sprintf("the run has no rank %d", m.rank), fmt.Sprintf("its ranks are 0..%d, and size - 1 is the last of any run", size-1)}
		}
		if m.name == "" || m.perStep || m.wants&aRegion != 0 && len(regions) == 0 {
			continue
		}
		if err := m.find(defs.Counters, regions); err != nil {
			return err
		}
	}
	return nil
}

func (m *mention) find(counters []trace.Counter, regions []trace.Region) error {
	var names []string
	sampled := false
	if m.wants&aCounter != 0 {
		for _, counter := range counters {
			names = append(names, counter.Name)
		}
	}
	if slices.Contains(names, m.name) {
		return nil
	}
	if m.wants&aRegion != 0 {
		whole, err := text.Complete(m.name, (&trace.Definitions{Regions: regions}).RegionNames())
		if err != nil {
			return &Error{m.line, fmt.Sprintf("no region is named %.80q", m.name), err.Error()}
		}
		for _, region := range regions {
			switch {
			case !text.Means(whole, region.Name):
			case region.Sampled && m.wants == regionOrCounter:
				sampled = true
			default:
				return nil
			}
			names = append(names, text.ShortName(region.Name))
		}
	}
	if sampled {
		return &Error{m.line, fmt.Sprintf("%.80s is known only from samples of the stack, which do not show where one call of it ends and the next begins", m.name),
			"write per step for the steps of the main loop, or mark it with longpole_begin from longpole.h"}
	}
	suggestion := "it has none at all: record with probes from longpole.h, or with hardware counters"
	if len(names) > 0 {
		suggestion = "the nearest names are " + strings.Join(text.Nearest(m.name, names), ", ")
	}
	return &Error{m.line, fmt.Sprintf("the trace has no %s named %.80q", m.wants, m.name), suggestion}
}

// The limits on slices of time. Other steps need none, as each takes an event.
const (
	maxSlices     = 100_000
	maxRankSlices = 100_000_000
)

// CheckSlices refuses slices of time that are too many for a run of so many seconds.
func (f *File) CheckSlices(seconds float64, ranks int) error {
	most := float64(min(maxSlices, maxRankSlices/ranks))
	for _, m := range f.mentions {
		if m.slice > 0 && seconds/m.slice > most {
			return &Error{m.line, fmt.Sprintf("%s of trace make more than %s slices of %s", text.Seconds(seconds), text.Count(int(most)), text.Seconds(m.slice)),
				"make them " + text.Seconds(1.01*seconds/most) + " or longer"}
		}
	}
	return nil
}
