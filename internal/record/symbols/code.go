package symbols

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"strings"
)

// Start is where the function that holds an address begins, by the unwind tables.
func (f *File) Start(address uint64) (start uint64, found bool) {
	e, found := f.frames().find(address)
	return e.start, found
}

// IsGlue reports whether an address is in the program's entry, or in a stub that leads to another file's function.
func (f *File) IsGlue(address uint64) bool {
	if start, found := f.Start(address); found && start == f.image.Entry && f.image.Section(".interp") != nil {
		return true
	}
	section := f.sectionAt(address)
	return section != nil && strings.HasPrefix(section.Name, ".plt")
}

func (f *File) sectionAt(address uint64) *elf.Section {
	for _, s := range f.image.Sections {
		if s.Flags&elf.SHF_EXECINSTR != 0 && address-s.Addr < s.Size {
			return s
		}
	}
	return nil
}

// code is empty unless the bytes are all there, and are instructions of x86-64.
func (f *File) code(address uint64, length int) []byte {
	section, code := f.sectionAt(address), make([]byte, length)
	if section == nil || section.ReaderAt == nil || f.image.Machine != elf.EM_X86_64 {
		return nil
	}
	if _, err := section.ReadAt(code, int64(address-section.Addr)); err != nil {
		return nil
	}
	return code
}

// Main is the address that a program's entry hands to the C library, or 0.
func (f *File) Main() uint64 {
	const longestEntry, instruction = 40, 7
	code := f.code(f.image.Entry, longestEntry)
	for i := 0; i+instruction <= len(code); i++ {
		operand := uint64(int32(binary.LittleEndian.Uint32(code[i+3:])))
		if bytes.HasPrefix(code[i:], []byte{0x48, 0x8d, 0x3d}) { // lea operand(%rip), %rdi
			return f.image.Entry + uint64(i+instruction) + operand
		} else if bytes.HasPrefix(code[i:], []byte{0x48, 0xc7, 0xc7}) { // mov $operand, %rdi
			return operand
		}
	}
	return 0
}

// CallBefore reports whether a call returns to an address. Its target is 0 unless it goes straight to a function of this file.
func (f *File) CallBefore(address uint64) (target uint64, isCall bool) {
	const longest, direct, indirect = 7, 0xe8, 0xff
	code := f.code(address-longest, longest)
	if code == nil {
		return 0, false
	}
	if target = address + uint64(int32(binary.LittleEndian.Uint32(code[3:]))); code[2] == direct && f.sectionAt(target) != nil {
		if f.IsGlue(target) {
			target = 0
		}
		return target, true
	}
	for start := range longest - 1 {
		if operand := code[start+1]; code[start] == indirect && operand>>3&7 == 2 && 1+operandLength(operand) == longest-start {
			return 0, true
		}
	}
	return 0, false
}

// operandLength counts a ModRM byte, and the index and displacement that it calls for.
func operandLength(modRM byte) int {
	mode, register := modRM>>6, modRM&7
	length := 1 + [4]int{0, 1, 4, 0}[mode]
	switch {
	case mode != 3 && register == 4:
		length++
	case mode == 0 && register == 5:
		length += 4
	}
	return length
}
