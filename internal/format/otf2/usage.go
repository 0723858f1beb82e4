package otf2

import (
	"strings"

	"longpole/internal/trace"
)

const defLocationProperty = 29

// property is one of a location's. Its value is a number, or the id of a string.
type property struct {
	name  uint32
	value uint64
}

func (g *globals) defineProperty(c *cursor) {
	const typeNumber = 4
	location, name, value := c.c64(), c.c32(), uint64(c.c32())
	if c.more() && c.u8() == typeNumber {
		value = c.c64()
	}
	if !c.bad {
		g.properties[location] = append(g.properties[location], property{name, value})
	}
}

// notes lists the texts that `longpole record` has written under a name.
func notes(g *globals, l *layout, name string) (texts []string) {
	if len(l.processes) == 0 || len(l.streams(0)) == 0 {
		return nil
	}
	for _, p := range g.properties[l.streams(0)[0]] {
		if g.texts.get(p.name) == name {
			texts = append(texts, g.texts.get(uint32(p.value)))
		}
	}
	return texts
}

// usage reads the properties that `longpole record` writes. It is nil for another recorder's archive.
func usage(g *globals, l *layout) (byRank []trace.Usage) {
	if len(g.properties) == 0 {
		return nil
	}
	for rank, process := range l.processes {
		for thread, location := range l.streams(trace.Rank(rank))[:process.Threads] {
			used, measured := trace.ThreadUsage{Thread: thread}, false
			for _, p := range g.properties[location] {
				name, ours := strings.CutPrefix(g.texts.get(p.name), "LONGPOLE::")
				if !ours || p.value > uint64(trace.MaxTicks) {
					continue
				}
				if byRank == nil {
					byRank = trace.NewUsage(len(l.processes))
				}
				switch value := trace.Ticks(p.value); name {
				case "START_UP":
					byRank[rank].StartUp = value
				case "SHUT_DOWN":
					byRank[rank].ShutDown = value
				case "PEAK_MEMORY":
					byRank[rank].PeakMemory = int64(value)
				case "CPU_TIME":
					used.Ran = value
				case "CORE_WAIT":
					used.Queued, measured = value, true
				case "INVOLUNTARY_SWITCHES":
					used.Switches = int64(value)
				case "CPUS":
					used.CPUs = g.texts.get(uint32(value))
				}
			}
			if measured {
				byRank[rank].Threads = append(byRank[rank].Threads, used)
			}
		}
	}
	return byRank
}
