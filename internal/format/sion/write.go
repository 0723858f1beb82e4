package sion

import (
	"encoding/binary"
	"io"
)

// An Entry announces a key's value.
type Entry struct {
	Key  uint64
	Size int64
}

// Frame writes all of one container but its values, and returns the offsets at which those belong, in order.
// tasks has the entries of each task that the spread gives the container. Each task gets one chunk, just large enough.
func (s Spread) Frame(out io.WriterAt, number int, tasks [][]Entry, bigEndian bool) (offsets []int64, _ error) {
	const unit, version, patch = 512, 1007, 6
	var order interface {
		binary.ByteOrder
		binary.AppendByteOrder
	} = binary.LittleEndian
	first := append(make([]byte, 0, firstSize(int64(len(tasks)))), magic...)[:fixedSize]
	if bigEndian {
		order = binary.BigEndian
		order.PutUint32(first[atOrder:], 0x01010101)
	}
	for at, field := range map[int]int{
		atVersion: version, atPatch: patch, atFormat: keyedFormat, atBlockSize: unit, atTasks: len(tasks), atCount: s.Containers, atNumber: number,
	} {
		order.PutUint32(first[at:], uint32(field))
	}
	order.PutUint64(first[atMode:], inlineKeys<<32)
	var second []byte
	for t := range tasks {
		first, second = order.AppendUint64(first, uint64(s.First(number)+t)), order.AppendUint64(second, 1)
	}
	end := roundUp(firstSize(int64(len(tasks))), unit)
	for _, entries := range tasks {
		var used int64
		for _, e := range entries {
			if _, err := out.WriteAt(order.AppendUint64(order.AppendUint64(nil, e.Key), uint64(e.Size)), end+used); err != nil {
				return nil, err
			}
			offsets = append(offsets, end+used+recordHeaderSize)
			used += recordHeaderSize + e.Size
		}
		chunk := roundUp(max(used, 1), unit)
		first, second, end = order.AppendUint64(first, uint64(chunk)), order.AppendUint64(second, uint64(used)), end+chunk
	}
	if number == 0 && s.Containers > 1 {
		second = order.AppendUint32(second, uint32(s.Tasks))
		for rank := range s.Tasks {
			container, task := s.Place(rank)
			second = order.AppendUint32(order.AppendUint32(second, uint32(container)), uint32(task))
		}
	}
	if _, err := out.WriteAt(order.AppendUint64(order.AppendUint32(first, 1), uint64(end)), 0); err != nil {
		return nil, err
	}
	_, err := out.WriteAt(second, end)
	return offsets, err
}
