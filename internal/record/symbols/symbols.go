// Package symbols turns addresses in ELF files into functions, with their files and lines.
package symbols

import (
	"cmp"
	"debug/elf"
	"io"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/ianlancetaylor/demangle"
)

// Function is named as its source spells it. The body of an OpenMP construct has no name.
type Function struct {
	Name string
	// Begins is where it does, and At the line that it is executing or calling from. Either may be unknown.
	Begins, At Position
}

// Position is a line of a source file.
type Position struct {
	File string
	Line int
}

// File is an executable or a shared library. It reads each table on first use, and is not safe for concurrent use.
type File struct {
	image *elf.File
	// detailed is the separate debugging file, or else image.
	detailed *elf.File
	fortran  bool
	symbols  func() []elf.Symbol
	debug    func() *debugInfo
	frames   func() *frameTable
}

// Read keeps the reader. separate is asked for the debugging file of one that has no lines, and may return nil.
func Read(file io.ReaderAt, separate func(DebugLink) *elf.File) (*File, error) {
	image, err := elf.NewFile(file)
	if err != nil {
		return nil, err
	}
	libraries, _ := image.ImportedLibraries() // A static program has none.
	f := &File{image: image, detailed: image, fortran: slices.ContainsFunc(libraries, func(name string) bool { return strings.Contains(name, "fortran") })}
	if !f.HasLines() {
		f.detailed = cmp.Or(separate(linkOf(image)), image)
	}
	f.symbols = sync.OnceValue(f.readSymbols)
	f.frames = sync.OnceValue(func() *frameTable { return readFrameTable(image) })
	f.debug = sync.OnceValue(func() *debugInfo {
		data, err := f.detailed.DWARF()
		if err != nil {
			return &debugInfo{}
		}
		return indexUnits(data)
	})
	return f, nil
}

// readSymbols takes names from whichever tables there are.
func (f *File) readSymbols() []elf.Symbol {
	all, _ := f.detailed.Symbols()
	if len(all) == 0 {
		all, _ = f.image.Symbols()
	}
	dynamic, _ := f.image.DynamicSymbols()
	all = slices.DeleteFunc(append(all, dynamic...), func(s elf.Symbol) bool {
		return elf.ST_TYPE(s.Info) != elf.STT_FUNC || s.Size == 0 || s.Section == elf.SHN_UNDEF
	})
	slices.SortFunc(all, func(a, b elf.Symbol) int { return cmp.Or(cmp.Compare(a.Value, b.Value), cmp.Compare(a.Name, b.Name)) })
	return all
}

// IsStripped reports whether only the file's exported functions have names.
func (f *File) IsStripped() bool {
	return f.image.SectionByType(elf.SHT_SYMTAB) == nil && f.detailed.SectionByType(elf.SHT_SYMTAB) == nil
}

// HasLines reports whether any of the file's code has a place in the source.
func (f *File) HasLines() bool {
	return f.detailed.Section(".debug_line") != nil || f.detailed.Section(".zdebug_line") != nil
}

// Lookup returns the function that holds an address, followed by those inlined into it there.
func (f *File) Lookup(address uint64) []Function {
	found, symbol := f.debug().lookup(address), f.Symbol(address)
	switch {
	case len(found) == 0 && symbol == "":
		return nil
	case len(found) == 0:
		found = []Function{{Name: symbol}}
	case strings.HasPrefix(symbol, "_Z") || found[0].Name == "":
		// A static C++ function has its namespaces only in its symbol, and dwz moves names to yet another file.
		found[0].Name = symbol
	}
	// What is inlined without a name stays a line of its caller.
	found = append(found[:1], slices.DeleteFunc(found[1:], func(f Function) bool { return f.Name == "" })...)
	for i := range found {
		found[i].Name = f.sourceName(found[i].Name)
	}
	return found
}

// EntryLine returns the line of the function or the directive whose code starts at an address.
func (f *File) EntryLine(address uint64) Position { return f.debug().line(address, true) }

// Symbol is the linker's name for the function that holds an address, or empty.
func (f *File) Symbol(address uint64) string {
	symbols := f.symbols()
	i := sort.Search(len(symbols), func(i int) bool { return symbols[i].Value > address }) - 1
	if i < 0 || address-symbols[i].Value >= symbols[i].Size {
		return ""
	}
	return symbols[i].Name
}

// sourceName undoes mangling, and drops the suffixes of a compiler's copies, such as .constprop.0.
func (f *File) sourceName(symbol string) string {
	if strings.Contains(symbol, "._omp_fn.") || strings.Contains(symbol, ".omp_outlined") {
		return ""
	}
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
