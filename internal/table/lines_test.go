package table

import (
	"bytes"
	"testing"
)

// countedBlob counts the reads of it.
type countedBlob struct {
	*bytes.Reader
	reads int
}

func (b *countedBlob) ReadAt(into []byte, offset int64) (int, error) {
	b.reads++
	return b.Reader.ReadAt(into, offset)
}

func (*countedBlob) Close() error { return nil }

func TestSmallBlocksThatLieTogetherAreReadTogether(t *testing.T) {
	const topic, senders, readers = Topic[int64]("pairs"), 50, 1000
	err := Run(t.Context(), t.TempDir(), 1, func(ws *Workspace) error {
		var written bytes.Buffer
		out := NewOutbox(ws, &written, Topics{topic})
		for from := range int64(senders) {
			w := topic.Writer(out, Address{From: from})
			for to := range int64(readers) {
				w.Start(to)
				*w.Add() = from*readers + to
			}
			w.Start(0)
		}
		sections, _ := out.Finish()
		blob := &countedBlob{Reader: bytes.NewReader(written.Bytes())}
		in := NewInbox(ws, func(string) (Blob, error) { return blob, nil }, []Part{{Offset: sections[0].Offset, Length: sections[0].Length}}, Topics{topic})
		for to := range int64(readers) {
			want := to
			topic.Each(in, to, func(got *int64) {
				if *got != want {
					t.Fatalf("reader %d has %d, want %d", to, *got, want)
				}
				want += readers
			})
		}
		if blob.reads > senders*readers/5 {
			t.Errorf("%d blocks took %d reads", senders*readers, blob.reads)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
