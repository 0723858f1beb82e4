package otf2write

import "longpole/internal/trace"

const definitionLocationProperty = 29

// SetUsage says what the operating system knew of each rank. It is written as properties of the locations.
func (a *Archive) SetUsage(byRank []trace.Usage) { a.usage = byRank }

// Note adds a text about the whole run, as a property of the first location. A name may have several.
func (a *Archive) Note(name string, texts ...string) {
	for _, text := range texts {
		a.notes = append(a.notes, [2]string{name, text})
	}
}

// The names of the notes: the words of the recorded command, the run's name, and sentences for the report.
const (
	CommandNote = "LONGPOLE::COMMAND"
	NameNote    = "LONGPOLE::NAME"
	CaveatNote  = "LONGPOLE::CAVEAT"
)

func (a *Archive) defineUsage(f *definitionFile) {
	const typeNumber, typeString byte = 4, 11
	text := func(s *Stream, name, value string) {
		id := f.name(value)
		f.define(definitionLocationProperty, s.location(), f.name(name), id, typeString, id)
	}
	for _, note := range a.notes {
		text(a.Stream(0, 0), note[0], note[1])
	}
	for rank, usage := range a.usage {
		number := func(thread int, name string, value int64) {
			if value >= 0 {
				f.define(definitionLocationProperty, a.Stream(trace.Rank(rank), thread).location(), f.name(name), none, typeNumber, uint64(value))
			}
		}
		number(0, "LONGPOLE::START_UP", int64(usage.StartUp))
		number(0, "LONGPOLE::SHUT_DOWN", int64(usage.ShutDown))
		if usage.PeakMemory > 0 {
			number(0, "LONGPOLE::PEAK_MEMORY", usage.PeakMemory)
		}
		for _, u := range usage.Threads {
			number(u.Thread, "LONGPOLE::CPU_TIME", int64(u.Ran))
			number(u.Thread, "LONGPOLE::CORE_WAIT", int64(u.Queued))
			number(u.Thread, "LONGPOLE::INVOLUNTARY_SWITCHES", u.Switches)
			text(a.Stream(trace.Rank(rank), u.Thread), "LONGPOLE::CPUS", u.CPUs)
		}
	}
}
