package table

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"
	"unsafe"
)

// A block is its row count, its column count, and then each column: the first value, a byte
// width, and the differences between neighbours, zigzagged and cut to that width. Loops over
// one column have no branch and no chain of dependent loads, unlike varints.

// MaxBlockRows bounds what a damaged block can make Decode allocate.
const MaxBlockRows = 1 << 16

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
func Encode[T any](dst []byte, rows []T) []byte { return encode(dst, words(rows), columns[T]()) }

// Decode returns the rows of a block, reusing the space of rows.
func Decode[T any](rows []T, block []byte) ([]T, error) {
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
		width := columnWidth(column, stride)
		dst = append(binary.AppendVarint(dst, column[0]), byte(width))
		if width > 0 {
			size := (count - 1) * width
			dst = slices.Grow(dst, size+slack)
			pack(dst[len(dst):len(dst)+size+slack], column, stride, width)
			dst = dst[:len(dst)+size]
		}
	}
	return append(dst, make([]byte, slack)...)
}

func zigzag(d int64) uint64 { return uint64(d<<1 ^ d>>63) }

func columnWidth(column []int64, stride int) int {
	var all uint64
	previous := column[0]
	for i := uint(stride); i < uint(len(column)); i += uint(stride) {
		all |= zigzag(column[i] - previous)
		previous = column[i]
	}
	return (bits.Len64(all) + 7) / 8
}

// wordAt skips the bounds checks, which cost as much as the rest of pack and unpack.
func wordAt(base unsafe.Pointer, offset int) []byte { return (*[8]byte)(unsafe.Add(base, offset))[:] }

func pack(dst []byte, column []int64, stride, width int) {
	base, at, previous := unsafe.Pointer(unsafe.SliceData(dst)), 0, column[0]
	for i := uint(stride); i < uint(len(column)); i += uint(stride) {
		value := column[i]
		binary.LittleEndian.PutUint64(wordAt(base, at), zigzag(value-previous))
		at, previous = at+width, value
	}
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
		unpack(values[c:], stride, first, src, width)
		src = src[size:]
	}
	return nil
}

func unpack(column []int64, stride int, value int64, src []byte, width int) {
	if width == 0 {
		for i := uint(0); i < uint(len(column)); i += uint(stride) {
			column[i] = value
		}
		return
	}
	base, at, mask := unsafe.Pointer(unsafe.SliceData(src)), 0, ^uint64(0)>>(64-8*width)
	column[0] = value
	for i := uint(stride); i < uint(len(column)); i += uint(stride) {
		z := binary.LittleEndian.Uint64(wordAt(base, at)) & mask
		value += int64(z>>1) ^ -int64(z&1)
		column[i] = value
		at += width
	}
}
