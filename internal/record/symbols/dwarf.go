package symbols

import (
	"cmp"
	"debug/dwarf"
	"slices"
	"sort"
	"strings"
)

// debugInfo reads a compilation unit only when an address falls into it. Whatever
// cannot be parsed is skipped, which leaves the symbol table to name the function.
type debugInfo struct {
	data *dwarf.Data
	// units is in the order of the file.
	units     []*unit
	byAddress spans[*unit]
}

type unit struct {
	entry     *dwarf.Entry
	parsed    bool
	functions spans[*instance]
	files     []*dwarf.LineFile
}

// An instance is a function's code, on its own or inlined.
type instance struct {
	offset  dwarf.Offset
	inlined spans[*instance]
}

type span[T any] struct {
	start, end uint64
	value      T
}

// spans do not overlap, and are sorted on first use.
type spans[T any] struct {
	all    []span[T]
	sorted bool
}

func (s *spans[T]) add(data *dwarf.Data, entry *dwarf.Entry, value T) {
	ranges, _ := data.Ranges(entry)
	for _, r := range ranges {
		// The linker moves the code that it discards to address 0.
		if r[0] > 1 && r[1] > r[0] {
			s.all = append(s.all, span[T]{r[0], r[1], value})
		}
	}
}

func (s *spans[T]) find(address uint64) (value T) {
	if !s.sorted {
		slices.SortStableFunc(s.all, func(a, b span[T]) int { return cmp.Compare(a.start, b.start) })
		s.sorted = true
	}
	if i := sort.Search(len(s.all), func(i int) bool { return s.all[i].start > address }) - 1; i >= 0 && address < s.all[i].end {
		return s.all[i].value
	}
	return value
}

func indexUnits(data *dwarf.Data) *debugInfo {
	d := &debugInfo{data: data}
	for r := data.Reader(); ; r.SkipChildren() {
		entry, err := r.Next()
		if entry == nil || err != nil {
			return d
		}
		u := &unit{entry: entry}
		d.units = append(d.units, u)
		d.byAddress.add(data, entry, u)
	}
}

func (d *debugInfo) lookup(address uint64) (found []Function) {
	u := d.byAddress.find(address)
	if u == nil {
		return nil
	}
	if !u.parsed {
		d.parse(u)
	}
	for i := u.functions.find(address); i != nil; i = i.inlined.find(address) {
		found = append(found, d.describe(i.offset))
	}
	return found
}

// line takes the first of the rows for an address. At a function's entry the later ones are those of its statements.
func (d *debugInfo) line(address uint64) (file string, line int) {
	u := d.byAddress.find(address)
	if u == nil {
		return "", 0
	}
	lines, err := d.data.LineReader(u.entry)
	if err != nil || lines == nil {
		return "", 0
	}
	for row, last := (dwarf.LineEntry{}), (dwarf.LineEntry{EndSequence: true}); lines.Next(&row) == nil; last = row {
		if !last.EndSequence && last.File != nil && last.Address <= address && (address < row.Address || address == last.Address) {
			return last.File.Name, last.Line
		}
	}
	return "", 0
}

func (d *debugInfo) parse(u *unit) {
	u.parsed = true
	r := d.data.Reader()
	r.Seek(u.entry.Offset)
	// enclosing has the innermost instance for each open level of entries.
	for enclosing := []*instance{nil}; ; {
		entry, err := r.Next()
		if entry == nil || err != nil {
			return
		}
		current := enclosing[len(enclosing)-1]
		switch {
		case entry.Tag == 0:
			enclosing = enclosing[:len(enclosing)-1]
		case entry.Tag == dwarf.TagSubprogram:
			current = &instance{offset: entry.Offset}
			u.functions.add(d.data, entry, current)
		case entry.Tag == dwarf.TagInlinedSubroutine && current != nil:
			inlined := &instance{offset: entry.Offset}
			current.inlined.add(d.data, entry, inlined)
			current = inlined
		}
		if entry.Children {
			enclosing = append(enclosing, current)
		}
		if len(enclosing) <= 1 {
			return
		}
	}
}

// describe gathers a function's attributes from its entry and from those that it refers to.
func (d *debugInfo) describe(offset dwarf.Offset) (f Function) {
	const longestChain = 8
	r := d.data.Reader()
	for range longestChain {
		r.Seek(offset)
		entry, err := r.Next()
		if entry == nil || err != nil {
			break
		}
		name, _ := entry.Val(dwarf.AttrName).(string)
		f.Name = cmp.Or(f.Name, name)
		if mangled, _ := entry.Val(dwarf.AttrLinkageName).(string); strings.HasPrefix(mangled, "_Z") {
			f.Name = mangled
		}
		if line, ok := entry.Val(dwarf.AttrDeclLine).(int64); ok && f.Line == 0 {
			f.Line = int(line)
		}
		if file, ok := entry.Val(dwarf.AttrDeclFile).(int64); ok && f.File == "" {
			f.File = d.fileName(offset, file)
		}
		var more bool
		if offset, more = cmp.Or(entry.Val(dwarf.AttrAbstractOrigin), entry.Val(dwarf.AttrSpecification)).(dwarf.Offset); !more {
			break
		}
	}
	return f
}

// fileName looks in the unit that holds the entry, which after link-time optimisation is not the code's.
func (d *debugInfo) fileName(entry dwarf.Offset, index int64) string {
	u := d.units[max(0, sort.Search(len(d.units), func(i int) bool { return d.units[i].entry.Offset > entry })-1)]
	if u.files == nil {
		if lines, err := d.data.LineReader(u.entry); err == nil && lines != nil {
			u.files = lines.Files()
		}
	}
	if index < 0 || index >= int64(len(u.files)) || u.files[index] == nil {
		return ""
	}
	return u.files[index].Name
}
