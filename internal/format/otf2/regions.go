package otf2

import (
	"encoding/json"
	"hash/maphash"
	"math"
	"slices"
	"strings"
	"sync"

	"longpole/internal/format/gpu"
	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// The names of regions that records imply.
const (
	flushName   = "TRACE BUFFER FLUSH"
	offName     = "MEASUREMENT OFF"
	unknownName = "(undefined region)"
)

// impliedRegions counts those, and the one for regions without names.
const impliedRegions = 4

// regions numbers region names. First come the defined and the implied regions.
// A program that is not named like one of those, or only like an MPI call, has the id len(list) + i, where
// i is the index of the first string that gives its name.
type regions struct {
	list     []trace.Region
	byKey    flatmap.Index
	seed     maphash.Seed
	byID     table[trace.RegionID]
	contexts table[uint32]
	texts    texts
	// programs gives the id that each string would have as a program.
	programs func() map[string]trace.RegionID

	flush, off, unknown trace.RegionID
	hasCalls            bool
}

// newRegions without named keeps only the names of MPI calls.
func newRegions(g *globals, named bool) *regions {
	rs := &regions{
		list:     make([]trace.Region, 0, len(g.regions)+impliedRegions),
		seed:     maphash.MakeSeed(),
		byID:     make(table[trace.RegionID], len(g.regions)),
		contexts: g.contextRegions,
		texts:    g.texts,
	}
	text := g.texts.get
	for i, r := range g.regions {
		region := classify(text(r.value.name), r.value.paradigm, r.value.role)
		rs.hasCalls = rs.hasCalls || region.Traits != 0 && !region.Traits.Has(trace.Init|trace.Finalize)
		file := text(r.value.file)
		if named && isKernel(r.value, region.Name, file) {
			region = gpu.Kernel(region.Name)
		}
		if !named && region.Traits == 0 {
			region = trace.Region{Name: unnamedName}
		} else if isSourceFile(file) && (r.value.line > 0 || region.Traits == 0) {
			region.File = file
			if r.value.line <= math.MaxInt32 {
				region.Line = int(r.value.line)
			}
		}
		if named {
			addCode(&region, text(r.value.description))
		}
		rs.byID[i] = row[trace.RegionID]{r.id, rs.add(region)}
	}
	implied := func(name string) trace.RegionID { return rs.add(classify(name, paradigmUnknown, 0)) }
	rs.flush, rs.off, rs.unknown = implied(flushName), implied(offName), implied(unknownName)
	if !named {
		rs.unknown, rs.texts = implied(unnamedName), texts{}
	}
	rs.programs = sync.OnceValue(rs.numberPrograms)
	return rs
}

// addCode reads the description that `longpole record` gives a region. Any other is ignored.
func addCode(r *trace.Region, description string) {
	var d otf2write.Description
	if encoded, ours := strings.CutPrefix(description, otf2write.DescriptionPrefix); !ours || json.Unmarshal([]byte(encoded), &d) != nil {
		return
	}
	if r.Code = d.Code; d.CallSite {
		r.File, r.Line = string(d.File), max(0, d.Line)
	}
}

// isSourceFile tells a path from the likes of "MPI" and "<unknown source file>".
func isSourceFile(file string) bool {
	return strings.ContainsAny(file, "./") && file[0] != '<'
}

func (rs *regions) find(key trace.RegionKey) (trace.RegionID, bool) {
	id := rs.byKey.Find(maphash.Comparable(rs.seed, key), func(id int) bool { return rs.list[id].Key() == key })
	return trace.RegionID(id), id >= 0
}

// add merges a region with any other of its key.
func (rs *regions) add(r trace.Region) trace.RegionID {
	id, ok := rs.find(r.Key())
	if !ok {
		id = trace.RegionID(rs.byKey.Add(maphash.Comparable(rs.seed, r.Key())))
		rs.list = append(rs.list, r)
	}
	merged := &rs.list[id]
	merged.Traits |= r.Traits
	if merged.Paradigm == trace.Ordinary || r.Paradigm == trace.Kernel {
		merged.Paradigm, merged.Construct = r.Paradigm, r.Construct
	}
	if merged.File == "" {
		merged.File, merged.Line = r.File, r.Line
	}
	return id
}

func (rs *regions) programName(s span) string {
	path := rs.texts.text(s)
	return path[strings.LastIndexByte(path, '/')+1:]
}

func (rs *regions) numberPrograms() map[string]trace.RegionID {
	ids := make(map[string]trace.RegionID, len(rs.texts.spans))
	for i, r := range slices.Backward(rs.texts.spans) {
		ids[rs.programName(r.value)] = trace.RegionID(len(rs.list) + i)
	}
	return ids
}

// program returns the region for the path in a String definition.
func (rs *regions) program(text uint32) trace.RegionID {
	s, ok := rs.texts.spans.get(text)
	if !ok {
		return rs.unknown
	}
	name := rs.programName(s)
	if id, ok := rs.find(trace.RegionKey{Name: name}); ok && rs.list[id].Traits == 0 {
		return id
	}
	return rs.programs()[name]
}

func (rs *regions) describe(id trace.RegionID) trace.Region {
	switch text := int(id) - len(rs.list); {
	case id < 0 || text >= len(rs.texts.spans):
		return rs.list[rs.unknown]
	case text >= 0:
		return trace.Region{Name: rs.programName(rs.texts.spans[text].value)}
	}
	return rs.list[id]
}
