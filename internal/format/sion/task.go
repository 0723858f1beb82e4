package sion

import (
	"bytes"
	"cmp"
	"io"
	"slices"

	"longpole/internal/source/files"
)

// maxRecords bounds the memory for one task. At OTF2's 4 MiB a record, it allows 4 TiB.
const maxRecords = 1 << 20

var errUnclosed = &Damage{Truncated: true, Reason: "its SION container is cut short or was never closed, as when a run is killed"}

// A Task lists the records of one writer.
type Task struct {
	// Damage, unless it is nil, says why there may have been more records.
	Damage *Damage

	container *Container
	index     int
	// records is sorted by key, and then by offset.
	records []record
	// unsure is the offset of a record that may claim bytes that were never written, or 0.
	unsure int64
}

type record struct {
	key uint64
	// offset counts in the task's joined chunks, and before in the key's value.
	offset, before, size int64
}

// Task walks the headers of a task's records, as there is no index of them. It reads only that task's chunks.
func (c *Container) Task(file files.File, index int) (*Task, error) {
	t := &Task{container: c, index: index}
	if err := t.walk(file); err != nil {
		return nil, err
	}
	if n := len(t.records); n > 0 && t.Damage != nil && t.Damage.Truncated {
		t.unsure = t.records[n-1].offset
	}
	slices.SortStableFunc(t.records, func(a, b record) int { return cmp.Compare(a.key, b.key) })
	for i := 1; i < len(t.records); i++ {
		if last := t.records[i-1]; last.key == t.records[i].key {
			t.records[i].before = last.before + last.size
		}
	}
	return t, nil
}

func (t *Task) walk(file files.File) error {
	end, closed := t.container.Used(t.index)
	if !closed {
		end = maxOffset
	}
	var header [recordHeaderSize]byte
	// A small task comes whole with its first header.
	for at, ahead, count := int64(0), int64(firstRead), 0; at < end; ahead, count = recordHeaderSize, count+1 {
		n, err := t.readFull(file, header[:], at, min(at+ahead, end))
		if err != nil {
			return err
		}
		key, size := t.container.order.Uint64(header[:]), t.container.order.Uint64(header[8:])
		switch {
		case !closed && (n < len(header) || key == 0 && size == 0):
			t.Damage = errUnclosed
		case n < len(header) || size > uint64(min(end-at-recordHeaderSize, maxChunk)):
			t.Damage = corrupt("the SION record at byte %d of task %d runs past the end of the task's data", at, t.index)
		case count == maxRecords:
			t.Damage = corrupt("task %d of its SION container has more than %d records", t.index, maxRecords)
		}
		if t.Damage != nil {
			break
		}
		if at += recordHeaderSize; size > 0 {
			t.records = append(t.records, record{key: key, offset: at, size: int64(size)})
		}
		at += int64(size)
	}
	return nil
}

// readSome reads the task's joined chunks, and has nothing from end on fetched.
func (t *Task) readSome(file files.File, p []byte, at, end int64) (int, error) {
	c := t.container
	size := c.chunkSize(t.index)
	block, within := at/size, at%size
	if block > maxOffset/c.blockSize() {
		return 0, nil
	}
	offset := c.data + block*c.blockSize() + c.starts[t.index] + within
	return files.ReadWithin(file, p, offset, offset+min(end-at, size-within))
}

// readFull fills less than p only at end, or at the end of the file.
func (t *Task) readFull(file files.File, p []byte, at, end int64) (n int, err error) {
	for got := 1; n < len(p) && got > 0 && err == nil; n += got {
		got, err = t.readSome(file, p[n:], at+int64(n), end)
	}
	return n, err
}

// Keys lists those that have a value, in order.
func (t *Task) Keys() (keys []uint64) {
	for _, r := range t.records {
		if r.before == 0 {
			keys = append(keys, r.key)
		}
	}
	return keys
}

func (t *Task) recordsOf(key uint64) []record {
	first, _ := slices.BinarySearchFunc(t.records, key, func(r record, key uint64) int { return cmp.Compare(r.key, key) })
	end := first
	for end < len(t.records) && t.records[end].key == key {
		end++
	}
	return t.records[first:end]
}

// Size returns the size that a key's records claim. It is 0 if there are none.
func (t *Task) Size(key uint64) (size int64) {
	for _, r := range t.recordsOf(key) {
		size += r.size
	}
	return size
}

// Value returns a key's value as a file, which takes over the container's. Reading past its end gives the task's Damage.
func (t *Task) Value(file files.File, key uint64) files.File {
	return &value{Closer: file, file: file, task: t, records: t.recordsOf(key)}
}

type value struct {
	io.Closer
	file    files.File
	task    *Task
	records []record
}

func (v *value) ReadSome(p []byte, offset int64) (n int, err error) {
	i, _ := slices.BinarySearchFunc(v.records, offset, func(r record, offset int64) int { return cmp.Compare(r.before+r.size-1, offset) })
	if i < len(v.records) {
		r := v.records[i]
		at, end := r.offset+offset-r.before, r.offset+r.size
		// The ranges grow, so that a look at the start costs little and reading it all takes few requests.
		n, err = v.task.readSome(v.file, p, at, min(end, at+max(firstRead, 8*min(offset, maxChunk))))
		if n > 0 && err == nil && r.offset == v.task.unsure {
			n, err = v.written(p[:n], at, end)
		}
	}
	if n == 0 && err == nil && v.task.Damage != nil {
		err = v.task.Damage
	}
	return n, err
}

// written returns how much of p, which was read at an offset of the unsure record, is known to have been written.
// A hole reads as zeros, so zeros count only if something else follows soon.
func (v *value) written(p []byte, at, end int64) (int, error) {
	if n := len(bytes.TrimRight(p, "\x00")); n > 0 {
		return n, nil
	}
	after := make([]byte, firstRead)
	at += int64(len(p))
	n, err := v.task.readFull(v.file, after, at, min(end, at+firstRead))
	if err != nil || len(bytes.TrimRight(after[:n], "\x00")) == 0 {
		return 0, err
	}
	return len(p), nil
}

// Sample returns up to size bytes from the start of each of the first few tasks, as they lie in the file.
func (c *Container) Sample(file files.File, tasks int, size int64) ([]byte, error) {
	var sample []byte
	piece := make([]byte, size)
	for index := range min(tasks, c.Tasks()) {
		end := size
		if used, known := c.Used(index); known {
			end = min(end, used)
		}
		n, err := (&Task{container: c, index: index}).readFull(file, piece, 0, end)
		if err != nil {
			return nil, err
		}
		sample = append(sample, piece[:n]...)
	}
	return sample, nil
}
