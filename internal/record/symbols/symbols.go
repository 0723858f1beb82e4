// Package symbols turns addresses in ELF files into functions, with their files and lines.
package symbols

import (
	"cmp"
	"debug/elf"
	"io"
	"slices"
	"sort"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// Function is named as its source spells it. File and Line say where it begins, if that is known.
type Function struct {
	Name, File string
	Line       int
}

// File is an executable or a shared library. It holds no descriptor, and is not safe for concurrent use.
type File struct {
	symbols           []elf.Symbol
	debug             *debugInfo
	fortran, stripped bool
}

// Read reads a file's symbols, and its debugging information if it has any.
func Read(file io.ReaderAt) (*File, error) {
	image, err := elf.NewFile(file)
	if err != nil {
		return nil, err
	}

	// Each of these tables may be absent, and names come from whichever there are.
	all, _ := image.Symbols()
	dynamic, _ := image.DynamicSymbols()
	libraries, _ := image.ImportedLibraries()
	f := &File{fortran: slices.ContainsFunc(libraries, func(name string) bool { return strings.Contains(name, "fortran") })}
	f.stripped = len(all) == 0
	f.symbols = slices.DeleteFunc(append(all, dynamic...), func(s elf.Symbol) bool {
		return elf.ST_TYPE(s.Info) != elf.STT_FUNC || s.Size == 0 || s.Section == elf.SHN_UNDEF
	})
	slices.SortFunc(f.symbols, func(a, b elf.Symbol) int { return cmp.Or(cmp.Compare(a.Value, b.Value), cmp.Compare(a.Name, b.Name)) })
	if data, err := image.DWARF(); err == nil {
		f.debug = indexUnits(data)
	}
	return f, nil
}

// IsStripped reports whether only the file's exported functions have names.
func (f *File) IsStripped() bool { return f.stripped }

// Lookup returns the function that holds an address, followed by those inlined into it there.
func (f *File) Lookup(address uint64) []Function {
	var found []Function
	if f.debug != nil {
		found = f.debug.lookup(address)
	}
	if symbol := f.symbolAt(address); len(found) == 0 && symbol != "" {
		found = []Function{{Name: symbol}}
	} else if strings.HasPrefix(symbol, "_Z") {
		// A static C++ function has its namespaces only in its symbol.
		found[0].Name = symbol
	}
	// The body of an OpenMP construct is no function in the source.
	found = slices.DeleteFunc(found, func(f Function) bool {
		return strings.Contains(f.Name, "._omp_fn.") || strings.Contains(f.Name, ".omp_outlined")
	})
	for i := range found {
		found[i].Name = f.sourceName(found[i].Name)
	}
	return slices.DeleteFunc(found, func(f Function) bool { return f.Name == "" })
}

// Line returns the place in the source of the code at an address, or nothing.
func (f *File) Line(address uint64) (file string, line int) {
	if f.debug == nil {
		return "", 0
	}
	return f.debug.line(address)
}

func (f *File) symbolAt(address uint64) string {
	i := sort.Search(len(f.symbols), func(i int) bool { return f.symbols[i].Value > address }) - 1
	if i < 0 || address-f.symbols[i].Value >= f.symbols[i].Size {
		return ""
	}
	return f.symbols[i].Name
}

// sourceName undoes mangling, and drops the suffixes of a compiler's copies, such as .constprop.0.
func (f *File) sourceName(symbol string) string {
	name, _, _ := strings.Cut(symbol, ".")
	if strings.HasPrefix(name, "_Z") {
		return demangle.Filter(name, demangle.NoParams, demangle.NoTemplateParams, demangle.NoEnclosingParams)
	}
	if _, procedure, inModule := strings.Cut(name, "_MOD_"); inModule && strings.HasPrefix(name, "__") {
		return procedure
	}
	if f.fortran {
		return strings.TrimRight(name, "_")
	}
	return name
}
