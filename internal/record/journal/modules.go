package journal

import (
	"debug/elf"
	"io"
	"os"
	"path"
	"regexp"
	"strings"

	"longpole/internal/record/symbols"
	"longpole/internal/trace"
)

// A stack ends where it enters MPI, a binding of MPI, or the recorder. The shim is a runtime, as it calls the program back.
var mpiLibrary = regexp.MustCompile(
	`^(lib(longpole-\w*|mpi|mpi_(mpifh|usempi|cxx|cray|gnu|intel|ibm|mt)\w*|f?mpich\w*|mpifort\w*|mpicxx)\.so|MPI\..*so$)`)

// The time of a language's runtime belongs to the function that called it.
var runtimeLibrary = regexp.MustCompile(
	`^(ld-|ld64\.|_ctypes\.|lib(longpole|ffi|c|m|mvec|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+|gfortran|quadmath|ifcore\w*|imf|svml|[atl]san)[-.](so|\d))`)

var pythonInterpreter = regexp.MustCompile(`^(lib)?python\d`)

// Python's packages bring copies of these, with a hash in their names.
var openMPLibrary = regexp.MustCompile(`^lib(gomp|omp|iomp5)(-\w+)?[-.](so|\d)`)

// commonLibrary matches those that are no part of a program, even if they are installed beside it.
var commonLibrary = regexp.MustCompile(`(?i)^lib((z|zstd|bz2|lzma|lz4|sz|aec|gsl|xc|xcf\d+|png\d*|jpeg|xml2|crypto|ssl|curl|numa|tbb|ga|blis|flame)\b|` +
	`\w*(blas|lapack|fftw|hdf5|netcdf|petsc|slepc|hypre|metis|scotch|mumps|superlu|arpack|elpa|adios|mkl_|sci_|armpl|trilinos|boost_|hwloc|cuda|hip64))`)

// A mapping is where a rank has loaded a module's code.
type mapping struct {
	bias, start, end uint64
	module           *module
}

// A module is a program or a shared library.
type module struct {
	path                                 string
	size, time                           int64
	isMPI, isRuntime, isOpenMP, isPython bool
	// library is empty for the program's own code.
	library string

	// symbols is nil until opened is set, and also then if the file cannot be used.
	opened  bool
	symbols *symbols.File
	// main is the address of that function, or 0.
	main uint64

	frames     map[uint64][]frame
	entries    map[uint64]frame
	directives map[directiveAt]trace.RegionID
	unwinding  map[uint64]unwindStep
	// spent is the time for which it was the innermost of the program's own.
	spent trace.Ticks
}

// module describes a file that a rank has loaded after its program, which is empty for the first.
func (n *names) module(file, program string, size, time int64) *module {
	if n.modules[file] == nil {
		base := path.Base(file)
		m := &module{
			path: file, size: size, time: time, library: libraryOf(file, program),
			isMPI: mpiLibrary.MatchString(base), isOpenMP: openMPLibrary.MatchString(base), isPython: pythonInterpreter.MatchString(base),
			frames: map[uint64][]frame{}, entries: map[uint64]frame{}, directives: map[directiveAt]trace.RegionID{}, unwinding: map[uint64]unwindStep{},
		}
		m.isRuntime = m.isOpenMP || m.isPython || runtimeLibrary.MatchString(base)
		n.modules[file] = m
	}
	return n.modules[file]
}

var (
	installed   = regexp.MustCompile(`/lib(64)?/`)
	libraryName = regexp.MustCompile(`^[^.]*?(\.|-[0-9a-f]{8}|p?-r\d|$)`)
)

// libraryOf names the library that a file is, unless it is a part of the program. In doubt it is a part: many programs are
// a small launcher and a library, and taking that for someone else's would leave only main to blame.
func libraryOf(file, program string) string {
	base := path.Base(file)
	match := libraryName.FindStringSubmatch(base)
	name := strings.TrimSuffix(match[0], match[1])
	if inPackage := pythonPackage(file); inPackage != "" && !strings.HasPrefix(base, "lib") {
		return inPackage
	}
	switch home := path.Dir(program); {
	case program == "":
		return ""
	case commonLibrary.MatchString(base), pythonInterpreter.MatchString(path.Base(program)) && installed.MatchString(file):
		return name
	case !installed.MatchString(file), strings.HasPrefix(file, path.Dir(home)+"/"):
		return ""
	}
	return name
}

// programFile opens its file for each read, as a Follower has no end at which to close hundreds of them.
type programFile struct {
	open func(path string) (*os.File, error)
	path string
}

func (p programFile) ReadAt(to []byte, offset int64) (int, error) {
	file, err := p.open(p.path)
	if err != nil {
		return 0, err
	}
	defer file.Close() //nolint:errcheck // It was only read.
	return file.ReadAt(to, offset)
}

// symbolsOf returns nil for a file that cannot be used, and warns of it if names are lost.
func (n *names) symbolsOf(m *module) *symbols.File {
	if m.opened {
		return m.symbols
	}
	m.opened = true
	warn := n.warn
	if m.isRuntime || m.isMPI {
		warn = func(string, ...any) {}
	}
	file, err := n.openProgram(m.path)
	if err != nil {
		warn("the functions of %s have no names: %v", m.path, err)
		return nil
	}
	defer file.Close() //nolint:errcheck // It was only read.
	info, err := file.Stat()
	if err == nil && (info.Size() != m.size || info.ModTime().Unix() != m.time || !info.Mode().IsRegular()) {
		warn("%s has changed since the run, so its functions have no names", m.path)
		return nil
	}
	m.symbols, err = symbols.Read(programFile{n.openProgram, m.path}, func(link symbols.DebugLink) *elf.File {
		if m.isRuntime || m.isMPI {
			return nil
		}
		return link.Find(m.path, n.debugDirs, func(path string) io.ReaderAt { return programFile{n.openProgram, path} })
	})
	if err != nil {
		warn("the functions of %s have no names: %v", m.path, err)
		return nil
	}
	m.main = m.symbols.Main()
	return m.symbols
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
