package journal

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"longpole/internal/record/symbols"
	"longpole/internal/trace"
)

// A stack ends where it enters MPI, a binding of MPI, or the recorder. The shim is a runtime, as it calls the program back.
var mpiLibrary = regexp.MustCompile(
	`^(lib(longpole-\w*|mpi|mpi_(mpifh|usempi|cxx|cray|gnu|intel|ibm|mt)\w*|f?mpich\w*|mpifort\w*|mpicxx)\.so|MPI\..*so$)`)

// The time of a language's runtime belongs to the function that called it.
var runtimeLibrary = regexp.MustCompile(
	`^(ld-|ld64\.|(lib)?python\d|_ctypes\.|lib(longpole|ffi|c|m|mvec|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+|gfortran|quadmath|ifcore\w*|imf|svml|[atl]san)[-.](so|\d))`)

// Python's packages bring copies of these, with a hash in their names.
var openMPLibrary = regexp.MustCompile(`^lib(gomp|omp|iomp5)(-\w+)?[-.](so|\d)`)

// A language's library is a runtime too where it is compiled into the program.
func isRuntimeFunction(f symbols.Function) bool {
	return f.Name == "_start" || strings.HasPrefix(f.Name, "std::") || strings.HasPrefix(f.Name, "__gnu_cxx::") ||
		strings.HasPrefix(f.Name, "longpole::") || path.Base(f.File) == "longpole.h" ||
		strings.Contains(f.File, "/include/c++/") || strings.Contains(f.File, "/bits/") || strings.Contains(f.File, "/lib/gcc/")
}

// A mapping is where a rank has loaded a module's code.
type mapping struct {
	bias, start, end uint64
	module           *module
}

// A module is a program or a shared library.
type module struct {
	path                       string
	size, time                 int64
	isMPI, isRuntime, isOpenMP bool

	// symbols is nil until functions is set, and also then if the file cannot be used.
	symbols    *symbols.File
	functions  map[uint64][]trace.RegionID
	directives map[directiveAt]trace.RegionID
}

// names resolves addresses to call paths.
type names struct {
	defs *definitions
	// excluded has patterns, and hidden has names.
	excluded, hidden []string
	warn             func(format string, args ...any)
	openProgram      func(path string) (*os.File, error)
	modules          map[string]*module
	root             *callPath
}

func newNames(f *Follower, excluded []string) *names {
	return &names{defs: &f.defs, excluded: excluded, warn: f.warn, openProgram: f.openProgram, modules: map[string]*module{}, root: &callPath{region: -1}}
}

func (n *names) module(file string, size, time int64) *module {
	if n.modules[file] == nil {
		base := path.Base(file)
		n.modules[file] = &module{
			path: file, size: size, time: time,
			isMPI: mpiLibrary.MatchString(base), isOpenMP: openMPLibrary.MatchString(base),
			isRuntime: runtimeLibrary.MatchString(base) || openMPLibrary.MatchString(base),
		}
	}
	return n.modules[file]
}

func (n *names) open(m *module) {
	m.functions, m.directives = map[uint64][]trace.RegionID{}, map[directiveAt]trace.RegionID{}
	file, err := n.openProgram(m.path)
	if err != nil {
		n.warn("the functions of %s have no names: %v", m.path, err)
		return
	}
	defer file.Close() //nolint:errcheck // It was only read.
	info, err := file.Stat()
	if err == nil && (info.Size() != m.size || info.ModTime().Unix() != m.time || !info.Mode().IsRegular()) {
		n.warn("%s has changed since the run, so its functions have no names", m.path)
		return
	}
	if m.symbols, err = symbols.Read(file); err != nil {
		n.warn("the functions of %s have no names: %v", m.path, err)
	}
}

func (n *names) isExcluded(name string) bool {
	return slices.Contains(n.hidden, name) || slices.ContainsFunc(n.excluded, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // record has checked the patterns.
		return matches
	})
}

// functionsAt lists the function at an address of a module and those inlined there, but for the hidden ones.
func (n *names) functionsAt(m *module, address uint64, withInlined bool) []trace.RegionID {
	if m.functions == nil {
		n.open(m)
	}
	key := address << 1
	if withInlined {
		key++
	}
	regions, known := m.functions[key]
	if known {
		return regions
	}
	var found []symbols.Function
	if m.symbols != nil {
		found = m.symbols.Lookup(address)
	}
	if !withInlined {
		found = found[:min(len(found), 1)]
	} else if len(found) == 0 && (m.symbols == nil || m.symbols.IsStripped()) {
		found = []symbols.Function{{Name: "[" + path.Base(m.path) + "]"}}
	}
	for _, f := range found {
		if !isRuntimeFunction(f) && !n.isExcluded(f.Name) {
			regions = append(regions, n.defs.region(trace.Region{Name: f.Name, File: f.File, Line: f.Line}))
		}
	}
	m.functions[key] = regions
	return regions
}

// mappingOf prefers the later of two modules that have had the same place.
func (j *rankJournal) mappingOf(address uint64) *mapping {
	if len(j.modules) > 0 && j.modules[0].start <= address && address < j.modules[0].end {
		return &j.modules[0]
	}
	for i := len(j.modules) - 1; i > 0; i-- {
		if m := &j.modules[i]; m.start <= address && address < m.end {
			return m
		}
	}
	return nil
}

// resolve turns return addresses, from the outermost on, into a path in which no function repeats.
func (j *rankJournal) resolve(addresses []uint64) *callPath {
	// Nothing is folded into the path of a fork, as the team's other threads do not have that on their stacks.
	at, fork := j.f.names.root, -1
	for _, address := range addresses {
		m := j.mappingOf(address - 1)
		if m != nil && m.module.isOpenMP && fork < 0 {
			fork = at.depth
		}
		if m == nil || m.module.isRuntime {
			continue
		}
		if m.module.isMPI {
			break
		}
		for _, region := range j.f.names.functionsAt(m.module, address-1-m.bias, true) {
			// Recursion would make a new path of each depth.
			if earlier := at.find(region); earlier != nil && earlier.depth > fork {
				at = earlier
			} else {
				at = at.child(region)
			}
		}
	}
	return at
}

// function resolves an instrumented function, and fails for one that is hidden.
func (j *rankJournal) function(address uint64) (trace.RegionID, bool) {
	if m := j.mappingOf(address); m != nil && !m.module.isRuntime && !m.module.isMPI {
		if regions := j.f.names.functionsAt(m.module, address-m.bias, false); len(regions) > 0 {
			return regions[0], true
		}
	}
	return 0, false
}

// A callPath is a node of the tree of all paths, so equal paths are the same pointer.
type callPath struct {
	parent   *callPath
	region   trace.RegionID
	depth    int
	children map[trace.RegionID]*callPath
	// blocked and samples are what all threads have spent with exactly this stack.
	blocked trace.Ticks
	samples int64
	// startsThread is set for a function that a thread was created to run, once it has slept.
	startsThread bool
}

func (p *callPath) child(region trace.RegionID) *callPath {
	c := p.children[region]
	if c == nil {
		if p.children == nil {
			p.children = map[trace.RegionID]*callPath{}
		}
		c = &callPath{parent: p, region: region, depth: p.depth + 1}
		p.children[region] = c
	}
	return c
}

// find returns the longest beginning of the path that ends in a region, or nil.
func (p *callPath) find(region trace.RegionID) *callPath {
	for p != nil && p.region != region {
		p = p.parent
	}
	return p
}

// common returns the longest beginning that two paths share.
func (p *callPath) common(q *callPath) *callPath {
	for p != q {
		if p.depth > q.depth {
			p = p.parent
		} else {
			q = q.parent
		}
	}
	return p
}

// graft appends the part of tail that comes after its beginning from.
func (p *callPath) graft(tail, from *callPath) *callPath {
	if tail == from {
		return p
	}
	return p.graft(tail.parent, from).child(tail.region)
}

func (p *callPath) regions() []trace.RegionID {
	regions := make([]trace.RegionID, p.depth)
	for ; p.depth > 0; p = p.parent {
		regions[p.depth-1] = p.region
	}
	return regions
}
