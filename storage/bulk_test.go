package storage

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

func TestBulkWriterKeepsEveryByte(t *testing.T) {
	data := make([]byte, 2*bulkSize+77)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	// Most file systems refuse to write directly from the second buffer, which is not aligned.
	for _, w := range []bulkWriter{{}, {buffer: make([]byte, bulkSize+1)[1:1]}} {
		for _, size := range []int{5, bulkSize, len(data)} {
			file, err := create(filepath.Join(t.TempDir(), "log"))
			if err != nil {
				t.Fatal(err)
			}
			w.start(file)
			err = errors.Join(w.write(data[:3]), w.write(data[3:size]), w.flush(), file.Close())
			if got, _ := os.ReadFile(file.Name()); err != nil || !bytes.Equal(got, data[:size]) {
				t.Errorf("wrote %d bytes, and read %d or others: %v", size, len(got), err)
			}
		}
	}
}
