package journal

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"longpole/internal/record/symbols"
)

// codeBits is the width of a function's number in a Python frame. The line lies above it.
const codeBits = 16

// pythonCode is a Python function, or the body of a module.
type pythonCode struct {
	symbols.Function
	library string
}

var (
	inSitePackages = regexp.MustCompile(`/(?:site|dist)-packages/([^/.]+)`)
	generated      = regexp.MustCompile(`^<(frozen |shim>|__array_function__)`)
	inStandard     = regexp.MustCompile(`/lib(?:64)?/python\d[^/]*/(?:lib-dynload/)?([^/.]+)`)
)

// pythonPackage names the installed package that a file belongs to, if any.
func pythonPackage(file string) string {
	for _, where := range []*regexp.Regexp{inSitePackages, inStandard} {
		if match := where.FindStringSubmatch(file); match != nil {
			return strings.TrimLeft(match[1], "_")
		}
	}
	return ""
}

// newPythonCode takes the name and the file as the recorder joins them. Regions go by name, so one that many files have gets a prefix.
func newPythonCode(text string, line int) pythonCode {
	name, file, _ := strings.Cut(text, "\n")
	code := pythonCode{symbols.Function{Begins: symbols.Position{File: file, Line: line}}, pythonPackage(file)}
	base, last := path.Base(file), name[strings.LastIndexByte(name, '.')+1:]
	if strings.HasPrefix(base, "__") {
		base = path.Base(path.Dir(file)) + "/" + base
	}
	switch {
	case strings.HasSuffix(last, "comp>") || last == "<genexpr>":
		// These are lines of the function around them, and from 3.12 on have no frame anyway.
	case name == "<module>":
		code.Name = base
	case code.library != "":
		code.Name = code.library + "." + name
	case strings.HasPrefix(name, "__") || name == "<lambda>":
		code.Name = strings.TrimSuffix(path.Base(file), ".py") + "." + name
	default:
		code.Name = name
	}
	code.Name = strings.ReplaceAll(code.Name, ".<locals>", "")
	return code
}

// pythonFrame hides the machinery of imports and of MPI's binding, like any runtime.
func (j *rankJournal) pythonFrame(encoded uint64) (f frame, visible bool) {
	if f, known := j.pythonFrames[encoded]; known {
		return f, f.at != nil
	}
	code, known := j.codes[encoded&(1<<codeBits-1)]
	if !known {
		return f, false
	}
	n, file := j.f.names, code.Begins.File
	if !generated.MatchString(file) && !slices.Contains([]string{"mpi4py", "runpy", "importlib", "threading"}, code.library) && !n.isExcluded(code.Name) {
		f = frame{region: noRegion, library: code.library, at: n.place(symbols.Position{File: file, Line: int(encoded >> codeBits)}, nil)}
		if code.Name != "" {
			f.region = n.regionOf(code.Function, code.library)
		}
	}
	j.pythonFrames[encoded] = f
	return f, f.at != nil
}

// aroundInterpreter returns the native frames before Python's first and after its last. Those between cannot be placed among Python's.
func (j *rankJournal) aroundInterpreter(addresses []uint64) (outer, inner []uint64) {
	evaluates := func(address uint64) bool {
		m := j.mappingOf(address - 1)
		if m == nil || !m.module.isPython && m != &j.modules[0] {
			return false
		}
		file := j.f.names.symbolsOf(m.module)
		return file != nil && strings.HasPrefix(file.Symbol(address-1-m.bias), "_PyEval_EvalFrame")
	}
	first := slices.IndexFunc(addresses, evaluates)
	if first < 0 {
		return nil, addresses
	}
	last := len(addresses) - 1
	for !evaluates(addresses[last]) {
		last--
	}
	return addresses[:first], addresses[last+1:]
}
