package scaling

import (
	"fmt"
	"strings"

	"longpole/internal/result"
	"longpole/internal/text"
)

// The parts of computation scalability.
const (
	InstructionScalability = "instruction_scalability"
	IPCScalability         = "ipc_scalability"
	FrequencyScalability   = "frequency_scalability"
)

var counterFactors = []Factor{
	{Name: InstructionScalability, Title: "instructions", Depth: 2, meaning: "the same problem takes more instructions, as when work is repeated on each rank"},
	{Name: IPCScalability, Title: "IPC", Depth: 2, meaning: "fewer instructions complete in each cycle, as when cores share caches and memory bandwidth"},
	{Name: FrequencyScalability, Title: "frequency", Depth: 2, meaning: "a second of work gets fewer cycles, as when busy processors slow their clocks or ranks share cores"},
}

// leastCoverage is the share of the useful time that counters must cover to stand for all of it.
const leastCoverage = 0.9

// addCounts gives the runs their counts and reports true if all have them. If only some do, it says so.
func (s *Study) addCounts(jobs []Job) bool {
	var lacking []string
	some := false
	for _, job := range jobs {
		c := job.Summary.UsefulCounts
		if some = some || c != nil; c == nil || !covers(c.Cycles) || !covers(c.Instructions) {
			lacking = append(lacking, job.Summary.Job)
		}
	}
	if len(lacking) > 0 {
		if some {
			s.Notes = append(s.Notes, fmt.Sprintf("Computation scalability is not split, as cycles and instructions were counted in less than %s of the useful time of %s: %s.",
				text.Percent(leastCoverage), text.Plural(len(lacking), "job"), strings.Join(lacking, " ")))
		}
		return false
	}
	for i, job := range jobs {
		r, c := &s.Runs[i], job.Summary.UsefulCounts
		r.Cycles, r.Instructions = c.Cycles.Count/c.Cycles.Coverage, c.Instructions.Count/c.Instructions.Coverage
		r.IPC, r.Frequency = r.Instructions/r.Cycles, r.Cycles/r.Useful
	}
	return true
}

func covers(c result.Counted) bool { return c.Count > 0 && c.Coverage >= leastCoverage }

// Counted reports whether the runs have cycles and instructions.
func (s *Study) Counted() bool { return s.Runs[0].Cycles > 0 }
