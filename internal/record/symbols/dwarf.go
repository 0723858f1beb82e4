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
	// rows is ordered by address, and among equals as in the file.
	rows []lineRow
}

// A lineRow holds up to the next. One with no file ends a sequence.
type lineRow struct {
	address uint64
	file    *dwarf.LineFile
	line    int
}

// An instance is a function's code, on its own or inlined.
type instance struct {
	offset dwarf.Offset
	// call is where it is inlined.
	call    Position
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

// unitAt returns nil for code without debugging information.
func (d *debugInfo) unitAt(address uint64) *unit {
	u := d.byAddress.find(address)
	if u != nil && !u.parsed {
		u.parsed = true
		d.parseLines(u)
		d.parseFunctions(u)
	}
	return u
}

func (d *debugInfo) lookup(address uint64) (found []Function) {
	u := d.unitAt(address)
	if u == nil {
		return nil
	}
	for i := u.functions.find(address); i != nil; i = i.inlined.find(address) {
		if len(found) > 0 {
			found[len(found)-1].At = i.call
		}
		found = append(found, d.describe(i.offset))
	}
	if len(found) > 0 {
		found[len(found)-1].At = d.line(address, false)
	}
	return found
}

// line takes the last of the rows for an address, or the first for an entry. There the later ones are those of the statements.
func (d *debugInfo) line(address uint64, entry bool) Position {
	u := d.unitAt(address)
	if u == nil {
		return Position{}
	}
	i := sort.Search(len(u.rows), func(i int) bool { return u.rows[i].address > address }) - 1
	for entry && i > 0 && u.rows[i-1].address == address && u.rows[i-1].file != nil {
		i--
	}
	if i < 0 || u.rows[i].file == nil {
		return Position{}
	}
	return Position{u.rows[i].file.Name, u.rows[i].line}
}

func (d *debugInfo) parseLines(u *unit) {
	lines, err := d.data.LineReader(u.entry)
	if err != nil || lines == nil {
		return
	}
	for row := (dwarf.LineEntry{}); lines.Next(&row) == nil; {
		if !row.EndSequence {
			u.rows = append(u.rows, lineRow{row.Address, row.File, row.Line})
			continue
		}
		// A row at the very end covers nothing, and must not reach into the sequence that starts there.
		for len(u.rows) > 0 && u.rows[len(u.rows)-1].address == row.Address {
			u.rows = u.rows[:len(u.rows)-1]
		}
		u.rows = append(u.rows, lineRow{address: row.Address})
	}
	holds := func(r lineRow) int {
		if r.file == nil {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(u.rows, func(a, b lineRow) int { return cmp.Or(cmp.Compare(a.address, b.address), holds(a)-holds(b)) })
}

func (d *debugInfo) parseFunctions(u *unit) {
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
			d.complete(&inlined.call, entry, dwarf.AttrCallFile, dwarf.AttrCallLine)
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
		d.complete(&f.Begins, entry, dwarf.AttrDeclFile, dwarf.AttrDeclLine)
		var more bool
		if offset, more = cmp.Or(entry.Val(dwarf.AttrAbstractOrigin), entry.Val(dwarf.AttrSpecification)).(dwarf.Offset); !more {
			break
		}
	}
	return f
}

// complete fills in what is missing of a position from two attributes.
func (d *debugInfo) complete(p *Position, entry *dwarf.Entry, file, line dwarf.Attr) {
	if number, ok := entry.Val(line).(int64); ok && p.Line == 0 {
		p.Line = int(number)
	}
	if index, ok := entry.Val(file).(int64); ok && p.File == "" {
		p.File = d.fileName(entry.Offset, index)
	}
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
