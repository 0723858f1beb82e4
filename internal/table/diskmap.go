package table

import (
	"os"
	"unsafe"
)

// DiskMap keeps records of one size in a temporary file. It takes a few bits of memory for each if their keys lie close together.
type DiskMap struct {
	ws    *Workspace
	words int64
	file  *os.File
	// groups is keyed by key / groupSize. Each has its own stretch of the file, which goes to free once it is empty.
	groups    map[int64]keyGroup
	free      []int64
	stretches int64
	// unwritten holds neighbouring records, which belong at the place unwrittenAt.
	unwritten   []int64
	unwrittenAt int64
}

type keyGroup struct {
	present uint64
	stretch int64
}

const groupSize = 64

// NewDiskMap returns an empty map of records with so many words.
func NewDiskMap(ws *Workspace, words int) *DiskMap {
	return &DiskMap{ws: ws, words: int64(words), groups: map[int64]keyGroup{}}
}

// Add returns a record of zeros for the caller to fill at once. The key must be new, and not negative. Ascending keys cost the fewest writes.
func (m *DiskMap) Add(key int64) []int64 {
	group, known := m.groups[key/groupSize]
	if last := len(m.free) - 1; !known && last >= 0 {
		group.stretch, m.free = m.free[last], m.free[:last]
	} else if !known {
		group.stretch = m.stretches
		m.stretches++
	}
	group.present |= 1 << (key % groupSize)
	m.groups[key/groupSize] = group
	place, held := group.stretch*groupSize+key%groupSize, int64(len(m.unwritten))
	if place != m.unwrittenAt+held/m.words || held >= pageWords {
		m.flush()
		m.unwrittenAt, held = place, 0
	}
	m.unwritten = append(m.unwritten, make([]int64, m.words)...)
	return m.unwritten[held:]
}

// Take moves a record out of the map, and reports whether it was there.
func (m *DiskMap) Take(key int64, into []int64) bool {
	group, bit := m.groups[key/groupSize], uint64(1)<<(key%groupSize)
	if group.present&bit == 0 {
		return false
	}
	m.flush()
	_, err := m.file.ReadAt(wordBytes(into[:m.words]), (group.stretch*groupSize+key%groupSize)*m.words*8)
	m.ws.checkTemp(err)
	if group.present &^= bit; group.present == 0 {
		delete(m.groups, key/groupSize)
		m.free = append(m.free, group.stretch)
	} else {
		m.groups[key/groupSize] = group
	}
	return true
}

func (m *DiskMap) flush() {
	if len(m.unwritten) == 0 {
		return
	}
	if m.ws.Poll(); m.file == nil {
		m.file = m.ws.tempFile()
	}
	_, err := m.file.WriteAt(wordBytes(m.unwritten), m.unwrittenAt*m.words*8)
	m.ws.checkTemp(err)
	m.unwritten = m.unwritten[:0]
}

func wordBytes(words []int64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), 8*len(words))
}
