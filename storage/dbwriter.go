package storage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"google.golang.org/protobuf/proto"
)

// What Badger's file format 8 fixes and its packages do not export.
const (
	manifestHeader = "Bdgr\x00\x00\x00\x08"
	// A value log starts with an encryption key's number and a nonce, which are zero for plain text.
	valueLogHeader = 20
	// inValueLog marks a table's entry that points into a value log.
	inValueLog = 1 << 1
	maxKey     = 65000
)

// dbWriter makes the files of a Badger database with plain writes. Badger itself writes to mappings of sparse files,
// on goroutines of its own, so a disk that fills meanwhile would kill the process with SIGBUS.
//
// Each value log of about maxMapped bytes has one table, of the same number, that points into it.
type dbWriter struct {
	options  badger.Options
	manifest pb.ManifestChangeSet
	// version numbers the entries, so that the last with a key counts.
	version uint64

	// valueLog is nil until there is something to write to it.
	valueLog *os.File
	buffer   bulkWriter
	offset   uint32
	entries  []tableEntry
}

type tableEntry struct {
	key   []byte
	value y.ValueStruct
}

func (w *dbWriter) fileNumber() uint64 { return uint64(len(w.manifest.Changes) + 1) }

func (w *dbWriter) put(key, page []byte) error {
	if len(key) > maxKey {
		return fmt.Errorf("a page has a key of %d bytes; the limit is %d", len(key), maxKey)
	}
	if w.valueLog == nil {
		if err := w.startValueLog(); err != nil {
			return err
		}
	}
	w.version++
	entry := tableEntry{key: y.KeyWithTs(key, w.version)}
	if len(page) > 0 {
		pointer, err := w.appendValue(entry.key, page)
		if err != nil {
			return err
		}
		entry.value = y.ValueStruct{Meta: inValueLog, UserMeta: hasContent, Value: pointer}
	}
	w.entries = append(w.entries, entry)
	if int(w.offset)+len(w.entries)*entryOverhead >= maxMapped {
		return w.endValueLog()
	}
	return nil
}

func (w *dbWriter) startValueLog() (err error) {
	if err := os.MkdirAll(w.options.Dir, 0o700); err != nil {
		return err
	}
	if w.valueLog, err = create(filepath.Join(w.options.Dir, fmt.Sprintf("%06d.vlog", w.fileNumber()))); err != nil {
		return err
	}
	w.buffer.start(w.valueLog)
	w.offset = valueLogHeader
	return w.buffer.write(make([]byte, valueLogHeader))
}

// appendValue writes a record as Badger's encodeEntry does, and returns its valuePointer.
func (w *dbWriter) appendValue(key, page []byte) (pointer []byte, err error) {
	const neverExpires = 0
	head := []byte{0, hasContent}
	for _, number := range []int{len(key), len(page), neverExpires} {
		head = binary.AppendUvarint(head, uint64(number))
	}
	head = append(head, key...)
	checksum := crc32.Update(crc32.Checksum(head, y.CastagnoliCrcTable), y.CastagnoliCrcTable, page)
	start := w.offset
	for _, part := range [][]byte{head, page, binary.BigEndian.AppendUint32(nil, checksum)} {
		if err := w.buffer.write(part); err != nil {
			return nil, err
		}
		w.offset += uint32(len(part))
	}
	return binary.Append(nil, binary.NativeEndian, [...]uint32{uint32(w.fileNumber()), w.offset - start, start})
}

func (w *dbWriter) endValueLog() error {
	file := w.valueLog
	if file == nil {
		return nil
	}
	err := errors.Join(w.buffer.flush(), file.Sync(), file.Close())
	if w.valueLog = nil; err != nil {
		return err
	}
	builder := table.NewTableBuilder(table.Options{BlockSize: w.options.BlockSize, BloomFalsePositive: w.options.BloomFalsePositive})
	defer builder.Close()
	slices.SortFunc(w.entries, func(a, b tableEntry) int { return y.CompareKeys(a.key, b.key) })
	for _, entry := range w.entries {
		builder.Add(entry.key, entry.value, 0)
	}
	number := w.fileNumber()
	w.entries, w.manifest.Changes = nil, append(w.manifest.Changes, &pb.ManifestChange{Id: number, Op: pb.ManifestChange_CREATE})
	return writeSynced(table.NewFilename(number, w.options.Dir), builder.Finish())
}

// finish makes the database whole and durable.
func (w *dbWriter) finish() error {
	if err := w.endValueLog(); err != nil {
		return err
	}
	changes, err := proto.Marshal(&w.manifest)
	if err != nil {
		return err
	}
	manifest := binary.BigEndian.AppendUint32([]byte(manifestHeader), uint32(len(changes)))
	manifest = binary.BigEndian.AppendUint32(manifest, crc32.Checksum(changes, y.CastagnoliCrcTable))
	if err := writeSynced(filepath.Join(w.options.Dir, badger.ManifestFilename), append(manifest, changes...)); err != nil {
		return err
	}
	return syncDir(w.options.Dir)
}

// abandon closes what is open, and leaves the files to the caller.
func (w *dbWriter) abandon() {
	if w.valueLog != nil {
		_ = w.valueLog.Close() // Nothing will read it.
	}
}

func create(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func writeSynced(path string, data []byte) error {
	file, err := create(path)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}
