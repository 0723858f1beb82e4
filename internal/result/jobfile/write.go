// Package jobfile keeps a whole stored job in one file, which is read with no store or lock.
//
// The file is a zip archive of these entries, in this order:
//
//	longpole          the version of this layout, as a decimal number, not compressed
//	summary.json      the summary
//	tables/NAME/@KEY  one for each page, by table and then by key; KEY is in hexadecimal
//	checksum          the SHA-256 of the names of all entries before it, in hexadecimal
//
// Zip checks each entry's content, and the last entry what zip does not: that none was lost or renamed.
package jobfile

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash"
	"io"
	"strconv"

	"github.com/klauspost/compress/zip"

	"longpole/internal/result"
)

// Extension ends the name of a job file.
const Extension = ".longpole"

// version must rise with any change, here or to a stored table, that an older program would misread.
const version = 2

const (
	versionEntry  = "longpole"
	summaryEntry  = "summary.json"
	tablePrefix   = "tables/"
	keyMark       = "/@"
	checksumEntry = "checksum"
)

// Write streams a job. Its tables must be a result.Lister.
func Write(to io.Writer, summary *result.Summary, tables result.PageReader) error {
	lister, ok := tables.(result.Lister)
	if !ok {
		return errors.New("the job's tables cannot be listed")
	}
	names, err := lister.TableNames()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(summary)
	if err != nil {
		return err
	}
	w := writer{zip.NewWriter(to), sha256.New()}
	if err := w.add(versionEntry, zip.Store, []byte(strconv.Itoa(version))); err != nil {
		return err
	}
	if err := w.add(summaryEntry, zip.Deflate, encoded); err != nil {
		return err
	}
	for _, name := range names {
		err := tables.Pages(name, func(key, page []byte) error {
			return w.add(tablePrefix+name+keyMark+hex.EncodeToString(key), methodFor(page), page)
		})
		if err != nil {
			return err
		}
	}
	if err := w.add(checksumEntry, zip.Store, hex.AppendEncode(nil, w.names.Sum(nil))); err != nil {
		return err
	}
	return w.archive.Close()
}

func methodFor(page []byte) uint16 {
	const worthCompressing = 256
	if len(page) < worthCompressing {
		return zip.Store
	}
	return zip.Deflate
}

type writer struct {
	archive *zip.Writer
	names   hash.Hash
}

func (w writer) add(name string, method uint16, content []byte) error {
	addName(w.names, name)
	// No date of the day, so that the same job gives the same bytes. This one is zip's earliest.
	const january1st1980 = 1<<5 | 1
	entry, err := w.archive.CreateHeader(&zip.FileHeader{Name: name, Method: method, ModifiedDate: january1st1980})
	if err == nil {
		_, err = entry.Write(content)
	}
	return err
}

func addName(sum hash.Hash, name string) { sum.Write(append([]byte(name), 0)) }
