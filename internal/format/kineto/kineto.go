// Package kineto reads the JSON that PyTorch's profiler writes: a file for each rank, or one into which they were merged.
// docs/inputs.md says what becomes of each record.
//
// The records come in no order, so a file is converted in passes over tables:
//
//  1. load makes a span of each record, and link joins the calls of the GPU's runtime with their work by correlation.
//  2. layOut sorts the spans by lane and time, and makes those of each thread nest.
//  3. For each rank, a survey of its threads finds what the profiler leaves unsaid: which collective each of NCCL's
//     kernels is, and where a thread hands work to the backward pass or to gloo and waits for it.
//  4. The spans are written as events, with those handovers in their gaps.
package kineto

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"longpole/internal/format/split"
	"longpole/internal/table"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// file is what the passes over a file share.
type file struct {
	job *split.Job
	ws  *table.Workspace
	plan
	header
	defs *trace.Definitions

	meanings []meaning
	names    [categories]map[string]int32
	lanes    []*lane
	laneIDs  map[laneKey]int32
	// processes is by the rank that the records of a merged file name. That of any other is at NoRank.
	processes map[trace.Rank]*process
	merged    bool
	groups    groups

	byCorrelation, byLane *table.Sorter[span]
	// spans holds each lane's in order, one lane after another.
	spans   *table.Spill[span]
	details *table.Spill[detail]

	// earliest is the first start, and firstPositive the first after 0. zero becomes tick 0.
	earliest, firstPositive, zero trace.Ticks
	// numbered is set if NCCL's collectives have their numbers.
	numbered bool
	// unusable counts the records that lack a time or a rank, or have an impossible one.
	unusable int64
	polls    uint8
}

// Split is a split.Format.
func Split(j *split.Job) (*trace.Definitions, error) {
	f := &file{
		job: j, laneIDs: map[laneKey]int32{}, processes: map[trace.Rank]*process{}, earliest: maxNumber, firstPositive: maxNumber,
		defs: &trace.Definitions{Format: "PyTorch profiler", TicksPerSecond: 1e9, Excerpt: true},
	}
	if j.Plan != nil {
		if err := json.Unmarshal(j.Plan, &f.plan); err != nil {
			return nil, err
		}
	}
	return f.defs, j.InWorkspace(f.convert)
}

func (f *file) convert(ws *table.Workspace) error {
	f.ws, f.spans, f.details = ws, table.NewSpill[span](ws), table.NewSpill[detail](ws)
	f.byCorrelation, f.byLane = table.NewSorter[span](ws), table.NewSorter[span](ws)
	s := &scanner{from: f.job.Text}
	s.scan(f.load)
	f.header = s.header
	if err := f.check(s); err != nil {
		return err
	}
	if err := f.countRanks(); err != nil {
		return err
	}
	f.chooseOrigin(s.truncated)
	f.link()
	f.layOut()
	c := newConverter(f)
	for _, rank := range slices.Sorted(maps.Keys(f.processes)) {
		c.convert(f.processes[rank])
	}
	f.defs.Nodes, f.defs.Groups = []string{cmp.Or(f.host, "unknown")}, f.groups.ids.All
	f.reportDamage(s)
	return nil
}

func (f *file) check(s *scanner) error {
	switch path := f.job.Path; {
	case errors.Is(s.err, errHopeless):
		return fmt.Errorf("%s is damaged: %w", path, s.err)
	case s.err != nil:
		return s.err
	case len(f.processes) > 0, f.HasOthers: // The other ranks are of use without this one.
		return nil
	case s.truncated:
		return fmt.Errorf("%s is truncated before its first record: copy it again, or record again and let the export finish", path)
	default:
		return fmt.Errorf("%s has no operators, calls or kernels: record with torch.profiler.profile, "+
			"and with a schedule, call its step() until the active steps have passed", path)
	}
}

// countRanks gives the processes their ranks, and the run as many as the file knows of.
func (f *file) countRanks() error {
	if !f.merged {
		p := f.process(trace.NoRank)
		if p.rank = f.Rank; f.statedRank != nil {
			p.rank = *f.statedRank
		}
	}
	ranks := f.ranks
	if ranks <= 0 {
		ranks = max(f.Ranks, f.groups.reach())
	}
	for _, p := range f.processes {
		ranks = max(ranks, int64(p.rank)+1)
	}
	if ranks > trace.MaxRanks {
		return tooManyRanks(f.job.Path)
	}
	f.defs.Processes, f.job.Ranks = make([]trace.Process, ranks), int(ranks)
	return nil
}

// chooseOrigin leaves out the records at time 0, which the profiler writes where it has lost the true one.
func (f *file) chooseOrigin(truncated bool) {
	const hour = 3600e9
	if f.zero = f.earliest; f.firstPositive > hour && f.firstPositive != maxNumber {
		f.zero = f.firstPositive
	}
	// The base may have followed the records. All ranks nearly always have the same.
	const unixTime = 1e18
	f.job.SetBase(f.base, truncated && !f.hasBase && f.zero < unixTime)
	if f.zero != maxNumber {
		f.job.SetOrigin(f.base + int64(f.zero))
	}
}

func (f *file) reportDamage(s *scanner) {
	damage := func(kind, format string, args ...any) {
		f.defs.Damage = append(f.defs.Damage, trace.Damage{Kind: kind, Message: f.job.Path + fmt.Sprintf(format, args...)})
	}
	if s.truncated {
		damage("truncated-file", " is truncated after %s; it was read up to the cut", text.Plural(f.job.Records, "record"))
	} else if f.spans.Len() == 0 {
		damage("corrupt-file", " has no operators, calls or kernels")
	}
	if s.skipped > 0 {
		damage("corrupt-file", " is not valid JSON in %s, which had to be left out", text.Plural(s.skipped, "record"))
	}
	if f.unusable > 0 {
		damage("corrupt-file", " lacks a possible time or rank in %s, which had to be left out", text.Plural(f.unusable, "record"))
	}
}

func (f *file) caveat(sentence string) {
	if !slices.Contains(f.defs.Caveats, sentence) {
		f.defs.Caveats = append(f.defs.Caveats, sentence)
	}
}

// poll ends a task that has been cancelled, if it is called for each record.
func (f *file) poll() {
	if f.polls++; f.polls == 0 {
		f.ws.Poll()
	}
}
