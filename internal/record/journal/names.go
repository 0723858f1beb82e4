package journal

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"longpole/internal/record/symbols"
	"longpole/internal/trace"
)

// A language's library is a runtime too where it is compiled into the program.
func isRuntimeFunction(f symbols.Function) bool {
	file := f.Begins.File
	return f.Name == "_start" || strings.HasPrefix(f.Name, "std::") || strings.HasPrefix(f.Name, "__gnu_cxx::") ||
		strings.HasPrefix(f.Name, "longpole::") || path.Base(file) == "longpole.h" ||
		strings.Contains(file, "/include/c++/") || strings.Contains(file, "/bits/") || strings.Contains(file, "/lib/gcc/")
}

// names resolves addresses to call paths.
type names struct {
	defs *definitions
	// excluded has patterns, and hidden has names.
	excluded, hidden []string
	debugDirs        []string
	warn             func(format string, args ...any)
	openProgram      func(path string) (*os.File, error)
	modules          map[string]*module
	places           map[place]*place
	root             *callPath
	// spentAt is the time at each line of the program's own regions.
	spentAt map[regionLine]trace.Ticks
}

func newNames(f *Follower, excluded, debugDirs []string) *names {
	return &names{
		defs: &f.defs, excluded: excluded, debugDirs: debugDirs, warn: f.warn, openProgram: f.openProgram,
		modules: map[string]*module{}, places: map[place]*place{}, spentAt: map[regionLine]trace.Ticks{}, root: &callPath{region: noRegion},
	}
}

const noRegion trace.RegionID = -1

// A place is a line, or without one a File like "app+0x1f40". Equal places are the same pointer.
type place struct {
	symbols.Position
	// module is nil for Python.
	module *module
}

func (n *names) place(at symbols.Position, m *module) *place {
	key := place{at, m}
	if n.places[key] == nil {
		n.places[key] = &key
	}
	return n.places[key]
}

// A frame is a function on a stack. The body of an OpenMP construct has a place but no region.
type frame struct {
	region trace.RegionID
	at     *place
	// library is as in trace.Code. unnamed is set for a function that is known only by its address.
	library string
	unnamed bool
}

// A stack is a call path, with the place that the innermost of the program's own functions has got to. That may be nil.
type stack struct {
	path *callPath
	site *place
}

func (n *names) isExcluded(name string) bool {
	return slices.Contains(n.hidden, name) || slices.ContainsFunc(n.excluded, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // record has checked the patterns.
		return matches
	})
}

// fileTags are what a file's name says of its version and platform.
var fileTags = regexp.MustCompile(`(\.so)(\.\d+)+$|\.(?:cpython-|abi3)[^/]*$`)

func (m *module) shortName() string { return fileTags.ReplaceAllString(path.Base(m.path), "$1") }

func offsetName(m *module, address uint64) string {
	return fmt.Sprintf("%s+%#x", m.shortName(), address)
}

// functionsAt lists the function at an address of a module, and those inlined there. One without a symbol is named by its start.
func (n *names) functionsAt(m *module, address uint64) (found []symbols.Function, unnamed bool) {
	name := "[" + path.Base(m.path) + "]"
	if file := n.symbolsOf(m); file != nil {
		if file.IsGlue(address) {
			return nil, false
		}
		if found = file.Lookup(address); len(found) > 0 {
			return found, false
		}
		if start, known := file.Start(address); known && start == m.main {
			return []symbols.Function{{Name: "main"}}, false
		} else if known {
			name = offsetName(m, start)
		}
	}
	return []symbols.Function{{Name: name}}, true
}

func (n *names) regionOf(f symbols.Function, library string) trace.RegionID {
	source := cmp.Or(f.Begins, f.At)
	return n.defs.region(trace.Region{Name: f.Name, File: source.File, Line: source.Line, Code: trace.Code{Library: library, Sampled: true}})
}

// framesAt leaves out the functions that are hidden.
func (n *names) framesAt(m *module, address uint64) []frame {
	frames, known := m.frames[address]
	if known {
		return frames
	}
	found, unnamed := n.functionsAt(m, address)
	for _, f := range found {
		if isRuntimeFunction(f) || n.isExcluded(f.Name) {
			continue
		}
		next := frame{region: noRegion, library: m.library, unnamed: unnamed}
		if f.Name != "" {
			next.region = n.regionOf(f, m.library)
		}
		if f.At.Line <= 0 {
			f.At = symbols.Position{File: offsetName(m, address)}
		}
		next.at = n.place(f.At, m)
		frames = append(frames, next)
	}
	m.frames[address] = frames
	return frames
}

// stackBuilder makes a path in which recursion is folded.
type stackBuilder struct {
	defs *definitions
	stack
	// fork is the depth at which a team was forked, or -1. Nothing is folded into that path, as the team's other threads lack it.
	fork int
	// library is that of the last frame, and hasOwn is set once there has been one of the program's.
	library string
	hasOwn  bool
}

func (b *stackBuilder) push(f frame) {
	if b.hasOwn = b.hasOwn || f.library == ""; f.library == "" || !b.hasOwn {
		b.site = f.at
	}
	// The parts of a library's function are of no use without their names.
	if f.region == noRegion || f.unnamed && f.library != "" && f.library == b.library {
		return
	}
	if f.library != "" && b.library == "" && b.hasOwn && b.site.Line > 0 {
		f.region = b.defs.calledAt(b.defs.Regions[f.region], b.site)
	}
	// Recursion would make a new path of each depth.
	earlier := b.path.find(f.region)
	// A decorator stands between many callers and callees, and folding there would lose them. So in Python a call itself must repeat.
	for f.at.module == nil && earlier != nil && earlier != b.path && earlier.parent.region != b.path.region {
		earlier = earlier.parent.find(f.region)
	}
	if earlier != nil && earlier.depth > b.fork {
		b.path = earlier
	} else {
		b.path = b.path.child(f.region)
	}
	b.library = f.library
}

// resolve takes a stack as the journal has it: return addresses from the outermost on, and after a 0 Python's frames.
func (j *rankJournal) resolve(addresses []uint64) stack {
	b := stackBuilder{defs: &j.f.defs, stack: stack{path: j.f.names.root}, fork: -1}
	if at := slices.Index(addresses, 0); at >= 0 {
		outer, inner := j.aroundInterpreter(addresses[:at])
		j.pushNative(&b, outer)
		for _, python := range addresses[at+1:] {
			if f, visible := j.pythonFrame(python); visible {
				b.push(f)
			}
		}
		addresses = inner
	}
	j.pushNative(&b, addresses)
	return b.stack
}

func (j *rankJournal) pushNative(b *stackBuilder, addresses []uint64) {
	for _, address := range addresses {
		m := j.mappingOf(address - 1)
		if m != nil && m.module.isOpenMP && b.fork < 0 {
			b.fork = b.path.depth
		}
		if m == nil || m.module.isRuntime {
			continue
		}
		if m.module.isMPI {
			return
		}
		for _, f := range j.f.names.framesAt(m.module, address-1-m.bias) {
			b.push(f)
		}
	}
}

// function resolves an instrumented function, and fails for one that is hidden.
func (j *rankJournal) function(address uint64) (trace.RegionID, bool) {
	at, n := j.mappingOf(address), j.f.names
	if at == nil || at.module.isRuntime || at.module.isMPI {
		return noRegion, false
	}
	m, address := at.module, address-at.bias
	entry, known := m.entries[address]
	if !known {
		entry.region = noRegion
		found, _ := n.functionsAt(m, address)
		if len(found) > 0 && found[0].Name != "" && !isRuntimeFunction(found[0]) && !n.isExcluded(found[0].Name) {
			entry.region = n.regionOf(found[0], m.library)
			n.defs.Regions[entry.region].Sampled = false
		}
		m.entries[address] = entry
	}
	return entry.region, entry.region != noRegion
}
