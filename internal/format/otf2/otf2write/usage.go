package otf2write

import "longpole/internal/trace"

const definitionLocationProperty = 29

// SetUsage says what the operating system knew of each rank. It is written as properties of the locations.
func (a *Archive) SetUsage(byRank []trace.Usage) { a.usage = byRank }

func (a *Archive) defineUsage(f *definitionFile) {
	const typeNumber, typeString byte = 4, 11
	for rank, usage := range a.usage {
		number := func(thread int, name string, value int64) {
			if value >= 0 {
				f.define(definitionLocationProperty, a.Stream(trace.Rank(rank), thread).location(), f.name(name), none, typeNumber, uint64(value))
			}
		}
		number(0, "LONGPOLE::START_UP", int64(usage.StartUp))
		number(0, "LONGPOLE::SHUT_DOWN", int64(usage.ShutDown))
		for _, u := range usage.Threads {
			number(u.Thread, "LONGPOLE::CPU_TIME", int64(u.Ran))
			number(u.Thread, "LONGPOLE::CORE_WAIT", int64(u.Queued))
			number(u.Thread, "LONGPOLE::INVOLUNTARY_SWITCHES", u.Switches)
			cpus := f.name(u.CPUs)
			f.define(definitionLocationProperty, a.Stream(trace.Rank(rank), u.Thread).location(), f.name("LONGPOLE::CPUS"), cpus, typeString, cpus)
		}
	}
}
