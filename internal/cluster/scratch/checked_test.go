package scratch

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func writeChecked(t *testing.T, id string, data []byte, step int) (blob Blob, path string) {
	t.Helper()
	root := t.TempDir()
	store := Checked(LazyDir(root))
	w, err := store.Create(id, "blob")
	if err != nil {
		t.Fatal(err)
	}
	for piece := range slices.Chunk(data, step) {
		_, _ = w.Write(piece) // Commit repeats the error.
	}
	if err = w.Commit(); err == nil {
		blob, err = store.Open(id, "blob")
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = blob.Close() })
	return blob, filepath.Join(root, jobPrefix+id, "blob")
}

func TestCheckedBlobsReadAsWritten(t *testing.T) {
	for _, size := range []int{0, 1, frameData - 1, frameData, frameData + 1, framesAtOnce * frameData, 600_000} {
		data := noise(size)
		for _, step := range []int{1000, 1 << 20} {
			blob, _ := writeChecked(t, "job_attempt", data, step)
			for range 50 {
				offset, length := rand.N(size+3), 1+rand.N(size+3)
				got, want := make([]byte, length), make([]byte, length)
				n, err := blob.ReadAt(got, int64(offset))
				if wantN, wantErr := bytes.NewReader(data).ReadAt(want, int64(offset)); n != wantN || !errors.Is(err, wantErr) || !bytes.Equal(got, want) {
					t.Fatalf("%d bytes at %d of %d: got %d, %v; want %d, %v", length, offset, size, n, err, wantN, wantErr)
				}
			}
		}
	}
}

func TestCheckedBlobsShowDamage(t *testing.T) {
	data := noise(3 * frameSize)
	for name, damage := range map[string]func([]byte) []byte{
		"a flipped bit":  func(kept []byte) []byte { kept[frameSize+7] ^= 1; return kept },
		"zeros":          func(kept []byte) []byte { clear(kept); return kept },
		"cut short":      func(kept []byte) []byte { return kept[:len(kept)-1] },
		"cut to a stump": func(kept []byte) []byte { return kept[:frameSize+2] },
		"a frame lost":   func(kept []byte) []byte { return kept[frameSize:] },
	} {
		blob, path := writeChecked(t, "job_attempt", data, len(data))
		kept, err := os.ReadFile(path)
		if err != nil || os.WriteFile(path, damage(kept), 0o600) != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadAll(io.NewSectionReader(blob, 0, int64(len(data)))); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s gives %v", name, err)
		}
	}
}

func TestUploadsStayAsEarlierReleasesStoredThem(t *testing.T) {
	_, path := writeChecked(t, "upload-key", []byte("archive"), 3)
	if kept, err := os.ReadFile(path); string(kept) != "archive" {
		t.Errorf("got %q, %v", kept, err)
	}
}
