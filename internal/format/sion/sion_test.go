package sion

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"longpole/internal/source/files"
)

func inMemory(data []byte) files.File { return files.From(bytes.NewReader(data), io.NopCloser(nil)) }

const (
	chunk, data, blocks = 32, 1120, 4
	second              = data + blocks*2*chunk
)

// values has those of interleaved, by task and key.
var values = []map[uint64]string{{0: "abcdefghijklmno\x00\x00pqrstuvwxyz", 1 << 32: "0123456789"}, {1: strings.Repeat("long", 25)}}

// interleaved is a container of two tasks and four blocks. Task 0 alternates between two keys, and its second header spans two chunks.
func interleaved() []byte {
	le := binary.LittleEndian
	record := func(key uint64, text string) []byte {
		return append(le.AppendUint64(le.AppendUint64(nil, key), uint64(len(text))), text...)
	}
	joined := [][]byte{slices.Concat(record(0, values[0][0][:15]), record(1<<32, values[0][1<<32]), record(0, values[0][0][15:])), record(1, values[1][1])}
	file := make([]byte, second+8*2*(blocks+1))
	copy(file, "sion")
	for at, v := range map[int]uint32{16: 5, 20: chunk, 24: 2, 28: 1, 40: 51, 1084: 1, 1092: chunk, 1100: chunk, 1108: blocks, 1112: second} {
		le.PutUint32(file[at:], v)
	}
	for task, all := range joined {
		for j, piece := range slices.Collect(slices.Chunk(all, chunk)) {
			copy(file[data+(2*j+task)*chunk:], piece)
			file[second+8*task], file[second+16+8*(2*j+task)] = byte(j+1), byte(len(piece))
		}
	}
	return file
}

// readValue returns a value, and the Damage that ends it.
func readValue(t *testing.T, file files.File, c *Container, index int, key uint64) (string, *Damage) {
	task, err := c.Task(file, index)
	if err != nil {
		t.Fatal(err)
	}
	value, err := io.ReadAll(io.NewSectionReader(files.ReaderAt{File: task.Value(file, key)}, 0, 1<<20))
	damage, ok := errors.AsType[*Damage](err)
	if err != nil && !ok {
		t.Fatal(err)
	}
	return string(value), damage
}

// fenced fails the test if anything but task 1's chunks would be fetched.
type fenced struct {
	files.File
	t *testing.T
}

func (f fenced) Fetch(p []byte, offset, end int64) (int, error) {
	if first := (offset - data) / chunk; first%2 != 1 || (end-1-data)/chunk != first {
		f.t.Errorf("bytes %d to %d are another task's", offset, end)
	}
	return f.ReadSome(p, offset)
}

func TestValuesAreJoinedFromTheirOwnChunks(t *testing.T) {
	file := inMemory(interleaved())
	c, err := Read(file)
	if err != nil {
		t.Fatal(err)
	}
	for task, from := range []files.File{file, fenced{file, t}} {
		for key, want := range values[task] {
			if got, damage := readValue(t, from, c, task, key); got != want || damage != nil {
				t.Errorf("key %d has %q (%v), want %q", key, got, damage, want)
			}
		}
	}
}

func TestCutsAndKillsGiveOnlyWhatWasWritten(t *testing.T) {
	whole := interleaved()
	for size := range len(whole) {
		// Another task's later write leaves a hole where a cut leaves nothing.
		killed := append(slices.Clone(whole[:min(size, second)]), make([]byte, 2000)...)
		clear(killed[1108:data])
		for _, file := range []files.File{inMemory(whole[:size]), inMemory(killed)} {
			c, err := Read(file)
			if _, damaged := errors.AsType[*Damage](err); damaged && size < 1108 {
				continue
			} else if err != nil {
				t.Fatalf("at %d bytes: %v", size, err)
			}
			for task := range values {
				for key, want := range values[task] {
					got, damage := readValue(t, file, c, task, key)
					if !strings.HasPrefix(want, got) || got != want && (size >= second || damage == nil || !damage.Truncated) {
						t.Fatalf("at %d bytes, key %d has %q (%v)", size, key, got, damage)
					}
				}
			}
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	for at, want := range map[int]string{
		0: "not a SION container", 16: "format 5", 40: "inline keys", 27: "tasks", 32: "container 127 of 1", 1092: "chunks of 127 bytes", data + 9: "runs past the end",
	} {
		content := interleaved()
		content[at] = 127
		c, err := Read(inMemory(content))
		if err == nil {
			if _, damage := readValue(t, inMemory(content), c, 0, 0); damage != nil {
				err = damage
			}
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with byte %d wrong: got %v, want %q", at, err, want)
		}
	}
}

func TestSpreadPutsLargerGroupsFirst(t *testing.T) {
	s, rank := Spread{Tasks: 16, Containers: 3}, 0
	for container, size := range []int{6, 5, 5} {
		for task := range size {
			if c, at := s.Place(rank); c != container || at != task {
				t.Errorf("rank %d is task %d of container %d", rank, at, c)
			}
			rank++
		}
	}
}

func FuzzContainer(f *testing.F) {
	f.Add(interleaved()[:52], interleaved()[fixedSize:])
	f.Add(interleaved()[:52], interleaved()[fixedSize:second])
	// The path in the header is never read, so no effort goes into it.
	f.Fuzz(func(t *testing.T, head, rest []byte) {
		content := append(make([]byte, fixedSize), rest...)
		copy(content[:fixedSize], head)
		file := inMemory(content)
		c, err := Read(file)
		if _, damaged := errors.AsType[*Damage](err); damaged {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		total := 0
		for index := range c.Tasks() {
			task, err := c.Task(file, index)
			if err != nil {
				t.Fatal(err)
			}
			for _, key := range task.Keys() {
				value, _ := readValue(t, file, c, index, key)
				total += len(value)
			}
		}
		if _, err := c.Sample(file, 8, 64); err != nil || total > len(content) {
			t.Errorf("%d bytes hold values of %d (%v)", len(content), total, err)
		}
	})
}
