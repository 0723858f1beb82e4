package table

import (
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"sync"
)

// Topic names a kind of table, and gives it a type of row.
type Topic[T any] string

// ID stands for the name in a blob's index. The table of stages is tested for two that collide.
func (t Topic[T]) ID() int64 { return int64(crc32.ChecksumIEEE([]byte(t))) }

// Topics lists topics of any type of row.
type Topics []interface{ ID() int64 }

// MaxTopics is the most topics that one task can write.
const MaxTopics = 64

// Mask has bit i set if topic i is among the others.
func (ts Topics) Mask(others Topics) (mask uint64) {
	for i, topic := range ts {
		if slices.Contains(others, topic) {
			mask |= 1 << i
		}
	}
	return mask
}

// With is the list with more topics after it.
func (ts Topics) With(more ...interface{ ID() int64 }) Topics { return slices.Concat(ts, more) }

func (t Topic[T]) numberIn(o *Outbox) int64 {
	for i, topic := range o.topics[:min(len(o.topics), MaxTopics)] {
		if topic == t {
			return int64(i)
		}
	}
	panic("a task writes the table " + string(t) + ", which its stage does not list")
}

var validRows sync.Map

// checkRow panics unless T can be taken for an array of words, as all of this package does.
func checkRow[T any]() {
	row := reflect.TypeFor[T]()
	if _, known := validRows.Load(row); known {
		return
	}
	if !onlyNumbers(row) || row.Align() != 8 || row.Size() == 0 || row.Size() > 8*255 {
		panic(fmt.Sprintf("%v is no row: that is 1 to 255 words of 8 bytes, and holds only numbers", row))
	}
	validRows.Store(row, true)
}

func onlyNumbers(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return onlyNumbers(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !onlyNumbers(field.Type) {
				return false
			}
		}
		return true
	default:
		return t.Kind() <= reflect.Float64
	}
}
