package journal

import (
	"io"
	"slices"

	"longpole/internal/trace"
)

const (
	defineStartUp = 70 + iota
	defineShutDown
	defineUsage
	definePeakMemory
)

func readDuration(c *cursor) trace.Ticks { return trace.Ticks(c.upTo(int(trace.MaxTicks >> 4))) }

func readUsage(c *cursor) trace.ThreadUsage {
	return trace.ThreadUsage{
		Thread: c.upTo(maxThreads - 1), Ran: readDuration(c), Queued: readDuration(c), Switches: int64(readDuration(c)), CPUs: printable(string(c.text())),
	}
}

// addUsage sums up the threads that have used one stream in turn.
func (j *rankJournal) addUsage(u trace.ThreadUsage) {
	at, found := slices.BinarySearchFunc(j.used, u.Thread, func(known trace.ThreadUsage, thread int) int { return known.Thread - thread })
	if !found {
		j.used = slices.Insert(j.used, at, u)
		return
	}
	sum := &j.used[at]
	sum.Ran, sum.Queued, sum.Switches, sum.CPUs = sum.Ran+u.Ran, sum.Queued+u.Queued, sum.Switches+u.Switches, u.CPUs
}

// readShutDown takes the block that follows the ending, if the process lived to write it.
func readShutDown(r io.Reader) *trace.Ticks {
	const longest = blockSize + 16
	data, _ := io.ReadAll(io.LimitReader(r, longest)) // Without it, the time is unknown.
	if len(data) < blockSize || parseBlock(data).stream != streamDefinitions {
		return nil
	}
	c := cursor{data: data[blockSize:]}
	if d := readDefinition(&c); d.kind == defineShutDown && !c.bad {
		return &d.duration
	}
	return nil
}

// usage is known once the journals have been read. A trace that is cut has no shut-down.
func (f *Follower) usage() []trace.Usage {
	usage := trace.NewUsage(len(f.journals))
	for rank, j := range f.journals {
		if j.startUp != nil {
			usage[rank].StartUp = *j.startUp
		}
		if j.shutDown != nil && f.until == trace.MaxTicks {
			usage[rank].ShutDown = *j.shutDown
		}
		usage[rank].PeakMemory = j.peakMemory
		usage[rank].Threads = slices.DeleteFunc(slices.Clone(j.used), func(u trace.ThreadUsage) bool { return u.Thread >= len(j.threads) })
	}
	return usage
}
