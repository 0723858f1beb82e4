package table

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"
	"unsafe"
)

// A block is its row count, its column count, and then each column: the first value, a byte
// width, and the differences between neighbours, plus half the range of that width. Loops over
// one column have no branch and no chain of dependent loads, unlike varints.

// MaxBlockRows bounds what a damaged block can make Decode allocate.
const MaxBlockRows = 1 << 16

// sampleRows is how many rows the guess of a column's width looks at.
const sampleRows = 48

// slack lets every value be moved as a whole word.
const slack = 8

var errCorrupt = errors.New("a block of rows is corrupt")

func columns[T any]() int {
	var row T
	return int(unsafe.Sizeof(row) / 8)
}

func words[T any](rows []T) []int64 {
	return unsafe.Slice((*int64)(unsafe.Pointer(unsafe.SliceData(rows))), len(rows)*columns[T]())
}

// Key is a row's first column, by which rows are sorted and searched.
func Key[T any](row *T) int64 { return *(*int64)(unsafe.Pointer(row)) }

// Encode appends a block of 1 to MaxBlockRows rows to dst.
func Encode[T any](dst []byte, rows []T) []byte {
	checkRow[T]()
	return encode(dst, words(rows), columns[T]())
}

// Columns is the number of columns that a block says it has, or 0.
func Columns(block []byte) int {
	if _, n := binary.Uvarint(block); n > 0 && n < len(block) {
		return int(block[n])
	}
	return 0
}

// Decode returns the rows of a block, reusing the space of rows.
func Decode[T any](rows []T, block []byte) ([]T, error) {
	checkRow[T]()
	count, n := binary.Uvarint(block)
	if n <= 0 || count == 0 || count > MaxBlockRows || len(block) == n || int(block[n]) != columns[T]() {
		return rows[:0], errCorrupt
	}
	rows = slices.Grow(rows[:0], int(count))[:count]
	return rows, decode(words(rows), columns[T](), block[n+1:])
}

func encode(dst []byte, values []int64, stride int) []byte {
	count := len(values) / stride
	dst = append(binary.AppendUvarint(dst, uint64(count)), byte(stride))
	for c := range stride {
		column := values[c:]
		dst = slices.Grow(binary.AppendVarint(dst, column[0]), 1+8*count+slack)
		at := len(dst) + 1
		// Guessing the width from the first rows usually saves a pass.
		width := columnWidth(column[:min(len(column), sampleRows*stride)], stride)
		if !pack(dst[at:cap(dst)], column, count, stride, width) {
			width = columnWidth(column, stride)
			pack(dst[at:cap(dst)], column, count, stride, width)
		}
		dst = append(dst, byte(width))[:at+(count-1)*width]
	}
	return append(dst, make([]byte, slack)...)
}

// columnWidth is the number of bytes that hold every difference, with its sign.
func columnWidth(column []int64, stride int) int {
	var magnitudes, nonZero int64
	previous := column[0]
	for i := uint(stride); i < uint(len(column)); i += uint(stride) {
		d := column[i] - previous
		magnitudes, nonZero, previous = magnitudes|(d^d>>63), nonZero|d, column[i]
	}
	if nonZero == 0 {
		return 0
	}
	return bits.Len64(uint64(magnitudes))/8 + 1
}

// limits gives the mask of a width, and the bias that makes its differences positive.
func limits(width int) (mask uint64, bias int64) {
	mask = ^uint64(0) >> (64 - 8*width)
	return mask, int64(mask - mask>>1)
}

// The loops below are unrolled and use pointers, as bounds checks and loop control would cost as
// much as the work. See BenchmarkCodec.

func valueAt(p unsafe.Pointer, offset int) *int64 { return (*int64)(unsafe.Add(p, offset)) }

func wordAt(p unsafe.Pointer, offset int) []byte { return (*[8]byte)(unsafe.Add(p, offset))[:] }

// pack reports whether all differences fit the width.
func pack(dst []byte, column []int64, count, stride, width int) bool {
	mask, bias := limits(width)
	to, from, step := unsafe.Pointer(&dst[0]), unsafe.Pointer(&column[0]), 8*stride
	var all uint64
	previous := column[0]
	for ; width == 0 && count > 4; count -= 4 {
		all |= uint64((*valueAt(from, step) ^ previous) | (*valueAt(from, 2*step) ^ previous) | (*valueAt(from, 3*step) ^ previous) | (*valueAt(from, 4*step) ^ previous))
		from = unsafe.Add(from, 4*step)
	}
	for ; count > 4; count -= 4 {
		a, b, c, d := *valueAt(from, step), *valueAt(from, 2*step), *valueAt(from, 3*step), *valueAt(from, 4*step)
		w, x, y, z := uint64(a-previous+bias), uint64(b-a+bias), uint64(c-b+bias), uint64(d-c+bias)
		binary.LittleEndian.PutUint64(wordAt(to, 0), w)
		binary.LittleEndian.PutUint64(wordAt(to, width), x)
		to = unsafe.Add(to, 2*width)
		binary.LittleEndian.PutUint64(wordAt(to, 0), y)
		binary.LittleEndian.PutUint64(wordAt(to, width), z)
		all, previous, to, from = all|w|x|y|z, d, unsafe.Add(to, 2*width), unsafe.Add(from, 4*step)
	}
	for ; count > 1; count-- {
		from = unsafe.Add(from, step)
		w := uint64(*valueAt(from, 0) - previous + bias)
		binary.LittleEndian.PutUint64(wordAt(to, 0), w)
		all, previous, to = all|w, *valueAt(from, 0), unsafe.Add(to, width)
	}
	return all <= mask
}

func decode(values []int64, stride int, src []byte) error {
	count := len(values) / stride
	for c := range stride {
		first, n := binary.Varint(src)
		if n <= 0 || len(src) == n {
			return errCorrupt
		}
		width := int(src[n])
		src = src[n+1:]
		size := (count - 1) * width
		if width > 8 || len(src) < size+slack {
			return errCorrupt
		}
		values[c] = first
		unpack(unsafe.Pointer(&values[c]), unsafe.Pointer(&src[0]), count, 8*stride, width)
		src = src[size:]
	}
	return nil
}

func unpack(to, from unsafe.Pointer, count, step, width int) {
	mask, bias := limits(width)
	value := *valueAt(to, 0)
	for ; width == 0 && count > 4; count -= 4 {
		*valueAt(to, step), *valueAt(to, 2*step), *valueAt(to, 3*step), *valueAt(to, 4*step) = value, value, value, value
		to = unsafe.Add(to, 4*step)
	}
	for ; count > 4; count -= 4 {
		value += int64(binary.LittleEndian.Uint64(wordAt(from, 0))&mask) - bias
		*valueAt(to, step) = value
		value += int64(binary.LittleEndian.Uint64(wordAt(from, width))&mask) - bias
		to, from = unsafe.Add(to, 2*step), unsafe.Add(from, 2*width)
		*valueAt(to, 0) = value
		value += int64(binary.LittleEndian.Uint64(wordAt(from, 0))&mask) - bias
		*valueAt(to, step) = value
		value += int64(binary.LittleEndian.Uint64(wordAt(from, width))&mask) - bias
		to, from = unsafe.Add(to, 2*step), unsafe.Add(from, 2*width)
		*valueAt(to, 0) = value
	}
	for ; count > 1; count-- {
		value += int64(binary.LittleEndian.Uint64(wordAt(from, 0))&mask) - bias
		to, from = unsafe.Add(to, step), unsafe.Add(from, width)
		*valueAt(to, 0) = value
	}
}
