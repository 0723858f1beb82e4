// Package otf2 reads Open Trace Format 2 archives, as Score-P and EZTrace write
// them: versions 1.0 to 3.2, in either byte order, as plain files or in SION containers.
package otf2

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/source/files"
	"longpole/internal/trace"
)

// Extension ends the name of an anchor file.
const Extension = ".otf2"

// archive is the trace.Trace of an OTF2 archive. Nothing in it changes after Open.
type archive struct {
	system files.System
	anchor anchor
	// name is the anchor's path without its extension.
	name             string
	definitions      trace.Definitions
	layout           layout
	regions          *regions
	comms            *communicators
	counters         *counters
	teamSizes        table[uint32]
	objectAttributes table[struct{}]
	handleComms      table[uint32]
	// containers is nil if each location has files of its own.
	containers *containers
	// sizes may be nil.
	sizes *sizeEstimate
	// gpu is nil unless a rank has streams.
	gpu *gpuDefs
	// origin is the corrected timestamp that becomes time 0.
	origin uint64
	// usesLocals says whether the first whole local definition file holds anything, as a lost one then probably did.
	// unmapped is set if they all seem to be lost.
	usesLocals, unmapped bool
}

// Open reads the anchor file NAME.otf2 and the definitions beside it.
func Open(anchorPath string) (trace.Trace, error) { return OpenIn(files.Local{}, anchorPath) }

// OpenIn is Open for any file system.
func OpenIn(system files.System, anchorPath string) (trace.Trace, error) {
	header, err := readAnchor(system, anchorPath)
	if err != nil {
		return nil, err
	}
	name := Stem(anchorPath)
	if !header.lost && !strings.HasSuffix(anchorPath, Extension) {
		return nil, fmt.Errorf("%s is an OTF2 anchor file, but its other files are found by its name: call it NAME%s, beside NAME.def", anchorPath, Extension)
	}
	a := &archive{system: system, anchor: header, name: name}
	a.definitions.Path, a.definitions.Format = anchorPath, header.format()
	g, err := a.readDefinitions()
	if err != nil {
		return nil, err
	}
	if _, err := system.Type(name); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no events, because the directory %s is missing: copy it along with the anchor file", anchorPath, name)
	}
	if header.lost {
		a.definitions.Damage = append(a.definitions.Damage, newFault(missingFile,
			name+Extension+" is missing, as when a run is killed at its very end; the trace was read without it").Damage)
	}
	if header.inContainers {
		if a.containers, err = openContainers(system, name, len(a.layout.processes)); err != nil {
			return nil, err
		}
	}
	a.sizes = a.newSizeEstimate(g)
	if err := a.survey(g); err != nil {
		return nil, err
	}
	return a, nil
}

func (a *archive) readDefinitions() (*globals, error) {
	path, d := a.name+".def", &a.definitions
	g, err := readGlobals(a.system, path, &a.anchor)
	if err != nil {
		// Regions come after locations, and with both there is a profile to give.
		f := asFault(err)
		switch {
		case f == nil:
			return nil, err
		case g.ticksPerSecond == 0 || len(g.regions) == 0 || uint64(len(g.locations)) < max(a.anchor.locations, 1):
			return nil, f.with("the events cannot be read without its definitions, which a recorder writes when the run ends")
		}
		d.Damage = append(d.Damage, f.with("regions and communicators may be lost").Damage)
	}
	if err := g.check(path); err != nil {
		return nil, err
	}
	if a.layout, err = newLayout(path, g, usesQueues(g)); err != nil {
		return nil, err
	}
	a.regions, a.comms = newRegions(g, true), newCommunicators(g, len(a.layout.processes))
	if id := a.comms.unsound; id != nil {
		d.Damage = append(d.Damage, corrupt(path,
			"group %d has a member that is repeated or is not a rank; its collectives are not analysed", *id).Damage)
	}
	a.counters, a.teamSizes, a.objectAttributes = newCounters(g), teamSizes(g), objectAttributes(g)
	a.handleComms = g.handleComms
	if slices.ContainsFunc(a.layout.processes, func(p trace.Process) bool { return len(p.Queues) > 0 }) {
		if a.gpu = newGPUDefs(g, a.regions); !a.gpu.hasLaunches {
			d.Caveats = append(d.Caveats, noLaunches)
		}
	}
	d.Counters, d.Regions = a.counters.list, a.regions.list
	d.TicksPerSecond = int64(g.ticksPerSecond)
	d.Processes, d.Nodes, d.Usage = a.layout.processes, a.layout.nodes, usage(g, &a.layout)
	d.Comms, d.Groups, d.Grids = a.comms.comms, a.comms.groups, grids(g, a.comms)
	d.Command, d.Caveats = notes(g, &a.layout, otf2write.CommandNote), append(d.Caveats, notes(g, &a.layout, otf2write.CaveatNote)...)
	// Only `longpole record` notes usage, and it counts as Score-P does.
	d.CountsPartners = strings.HasPrefix(a.anchor.creator, "Score-P") || d.Usage != nil
	d.Name = cmp.Or(notes(g, &a.layout, otf2write.NameNote)...)
	d.HasWindows = len(a.comms.windows) > 0
	return g, nil
}

func beyondLimit(path string, n int, what string, limit int) error {
	return fmt.Errorf("%s defines %d %s, and the limit is %d", path, n, what, limit)
}

// survey looks at the first few ranks, for what their local definitions hold and
// for the origin. That is the start that the definitions give, unless the events
// are nowhere near it: nothing makes a recorder get it right.
func (a *archive) survey(g *globals) error {
	const ranksToTry, secondsOfMargin = 16, 3600
	reach := min(float64(g.length)+secondsOfMargin*float64(g.ticksPerSecond), float64(trace.MaxTicks/4))
	r := a.newReader()
	defer r.release()
	var firsts []uint64
	a.origin = g.start
	sawLocals, sawStart, needsLocals := false, false, a.anchor.writesLocals()
	for rank := range trace.Rank(min(len(a.layout.processes), ranksToTry)) {
		location := a.layout.streams(rank)[0]
		r.rank = rank
		err := r.readLocals(location)
		if err == nil && !sawLocals {
			sawLocals, a.usesLocals = true, !r.locals.isEmpty()
		}
		if f := asFault(err); f != nil && f.absent {
			if err = nil; !needsLocals {
				needsLocals, err = r.strays(location)
			}
		}
		if err == nil {
			var first uint64
			if first, err = r.firstTime(location); err == nil {
				distance := float64(int64(first - g.start))
				sawStart = sawStart || -reach <= distance && distance <= reach
				firsts = append(firsts, first)
			}
		}
		if err != nil && asFault(err) == nil && !errors.Is(err, errNoTime) {
			return err
		}
		if sawStart && sawLocals {
			break
		}
	}
	if needsLocals && !sawLocals {
		a.forgetNames(g)
	}
	if !sawStart && len(firsts) > 0 {
		slices.Sort(firsts)
		a.origin = firsts[(len(firsts)-1)/2] // The median, as one of them may be corrupt.
	}
	return nil
}

// WithoutStreams is the same archive as the classic analysis defines it, with the records of GPUs only counted.
func (a *archive) WithoutStreams() trace.Trace {
	hosts := *a
	hosts.dropQueues()
	return &hosts
}

// dropQueues makes the streams of GPUs auxiliary.
func (a *archive) dropQueues() {
	if a.gpu == nil {
		return
	}
	processes := slices.Clone(a.layout.processes)
	for rank := range processes {
		p := &processes[rank]
		p.Threads, p.Auxiliary, p.Queues = p.FirstQueue(), p.Auxiliary+len(p.Queues), nil
	}
	a.definitions.Caveats = slices.DeleteFunc(slices.Clone(a.definitions.Caveats), func(c string) bool { return c == noLaunches })
	a.gpu, a.layout.processes, a.definitions.Processes = nil, processes, processes
}

func (a *archive) locationFile(location uint64, extension string) string {
	var digits [20]byte
	return a.name + "/" + string(strconv.AppendUint(digits[:0], location, 10)) + extension
}

func (a *archive) Definitions() *trace.Definitions { return &a.definitions }

func (a *archive) Region(id trace.RegionID) trace.Region { return a.regions.describe(id) }

func (a *archive) NewReader() trace.Reader {
	if a.gpu != nil {
		return &gpuReader{reader: a.newReader(), scanner: a.newReader()}
	}
	return a.newReader()
}

func (a *archive) newReader() *reader { return &reader{archive: a, file: chunkFile{system: a.system}} }
