package analysis

import (
	"encoding/binary"
	"errors"

	"longpole/internal/result"
	"longpole/internal/table"
)

// StoredPages is central, by shard. It has pages as the store will hold them, each as its table, key and content after their lengths.
const StoredPages table.Bytes = "stored pages"

// pageBatch is how many bytes of pages share a block, and so a read.
const pageBatch = 128 << 10

// PageWriter is a task's result.PageWriter.
type PageWriter struct {
	shard *Shard
	batch []byte
}

// NewPageWriter returns a writer of StoredPages. Flush it at the end.
func NewPageWriter(s *Shard) *PageWriter { return &PageWriter{shard: s} }

// PutPage implements result.PageWriter.
func (w *PageWriter) PutPage(name string, key, page []byte) error {
	for _, field := range [][]byte{[]byte(name), key, page} {
		w.batch = append(binary.AppendUvarint(w.batch, uint64(len(field))), field...)
	}
	if len(w.batch) >= pageBatch {
		w.Flush()
	}
	return nil
}

// Flush writes out the pages so far.
func (w *PageWriter) Flush() {
	table.WriteBytes(w.shard.Out, StoredPages, w.shard.ToCentral(), w.batch)
	w.batch = w.batch[:0]
}

// CopyPages passes on the StoredPages of all shards.
func CopyPages(s *Shard, to result.PageWriter) {
	for shard := range s.Count {
		table.ReadBytes(s.In, StoredPages, int64(shard)).EachBlock(func(batch []byte) {
			next := func() (field []byte) {
				size, n := binary.Uvarint(batch)
				if n <= 0 || size > uint64(len(batch)-n) {
					table.Check(errors.New("a batch of pages in scratch is corrupt"))
				}
				field, batch = batch[n:][:size], batch[n:][size:]
				return field
			}
			for len(batch) > 0 {
				table.Check(to.PutPage(string(next()), next(), next()))
			}
		})
	}
}

// maxPackers lets the coordinator keep all their blobs open. More would gain nothing, as it copies what they write.
const maxPackers = 64

// packed is the number of ranks for each packer. It is a whole number of the overview's rows.
func (l *Layout) packed() int {
	ranks, row := len(l.ShardOf), result.RanksInRow(len(l.ShardOf))
	inRound := row * min(l.Count, maxPackers)
	return row * ((ranks + inRound - 1) / inRound)
}

// Packer is the task that gathers a rank's cells and pixels. A shard's ranks may be scattered, but the
// store has those in the order of all ranks, so each of the first tasks takes a range.
func (l *Layout) Packer(rank int64) int { return int(rank) / l.packed() }

// Packed is the range of ranks whose Packer is this task, without its end. It may be empty.
func (s *Shard) Packed() (first, end int64) {
	return int64(min(s.Index*s.packed(), len(s.ShardOf))), int64(min((s.Index+1)*s.packed(), len(s.ShardOf)))
}
