package profile

import (
	"math/big"
	"strconv"
	"strings"

	"longpole/internal/analysis"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// Outside measures the time before and after the run, which no part of a run has.
func (p *Profile) Outside() (o result.Outside) {
	if p.Scope != analysis.WholeRun {
		return o
	}
	var before, after, lastInit, lastLeft trace.Ticks
	hasStart, hasEnd := true, true
	for rank := range p.RankInfos {
		f := &p.RankInfos[rank]
		if !f.Present() {
			continue
		}
		u := trace.Usage{StartUp: f.InitEnter - f.First, ShutDown: f.Last - f.Finalized}
		if p.Defs.Usage != nil {
			u = p.Defs.Usage[rank]
		} else {
			hasStart, hasEnd = hasStart && f.Initialises, hasEnd && f.Finalizes
		}
		hasStart, hasEnd = hasStart && u.StartUp >= 0, hasEnd && u.ShutDown >= 0
		before, after, lastInit, lastLeft = max(before, u.StartUp), max(after, u.ShutDown), max(lastInit, f.InitEnter), max(lastLeft, f.Finalized)
	}
	// A trace that begins with Init was not watching the process.
	if p.Defs.Usage == nil && before == 0 {
		return o
	}
	if hasStart {
		o.StartUp = new(p.Defs.Seconds(before))
	}
	if hasEnd {
		o.ShutDown = new(p.Defs.Seconds(after))
	}
	if from, to := p.Span(); hasStart && hasEnd {
		o.InitAndFinalize = p.Defs.Seconds(max(0, from-lastInit) + max(0, lastLeft-to))
	}
	return o
}

// Cores sums up how the threads got their cores. It is nil unless that is known of every rank, and for a part of a run.
func (p *Profile) Cores() *result.Cores {
	if p.Defs.Usage == nil || p.Scope != analysis.WholeRun {
		return nil
	}
	type binding struct {
		node int
		cpus string
	}
	c, seen, allowed := &result.Cores{}, map[binding]bool{}, make([]big.Int, len(p.Defs.Nodes))
	for rank, usage := range p.Defs.Usage {
		if len(usage.Threads) == 0 && p.RankInfos[rank].Present() {
			return nil
		}
		for _, u := range usage.Threads {
			waited := p.Defs.Seconds(u.Queued)
			c.Threads, c.CPUTime, c.Waited, c.Switches = c.Threads+1, c.CPUTime+p.Defs.Seconds(u.Ran), c.Waited+waited, c.Switches+u.Switches
			if waited > c.LongestWait {
				c.LongestWait, c.LongestRank = waited, rank
			}
			if b := (binding{p.Defs.Processes[rank].Node, u.CPUs}); !seen[b] {
				seen[b] = true
				c.CPUs += allow(&allowed[b.node], b.cpus)
			}
		}
	}
	return c
}

// allow adds a list such as "0-3,8" to a set of CPUs, and returns how many were new.
func allow(set *big.Int, list string) (added int) {
	const cpuBits = 13 // Linux has at most 8,192.
	next := uint64(0)
	for part := range strings.SplitSeq(list, ",") {
		ends := strings.SplitN(part, "-", 2)
		from, badFrom := strconv.ParseUint(ends[0], 10, cpuBits)
		to, badTo := strconv.ParseUint(ends[len(ends)-1], 10, cpuBits)
		for next = max(next, from); next <= to && badFrom == nil && badTo == nil; next++ {
			added += int(1 - set.Bit(int(next)))
			set.SetBit(set, int(next), 1)
		}
	}
	return added
}
