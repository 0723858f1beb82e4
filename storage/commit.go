package storage

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/dgraph-io/badger/v4"

	"longpole/internal/job"
	"longpole/internal/result"
)

const (
	// maxMapped is how many bytes of pages pass before a job's database is
	// closed and opened again. Badger keeps every file mapped, so each page that
	// it has written or read counts as resident memory until then.
	maxMapped = 16 << 20
	// maxPage is the size of the largest page.
	maxPage = 8 << 20
	// batchSize is how many bytes of pages are written together.
	batchSize = 1 << 20
	// entryOverhead is more than Badger adds to a page and its key.
	entryOverhead = 128
	// spareRoom is left free, so that a store that refused a job can still be opened to remove others.
	spareRoom = 4 << 20

	// summaryTable holds the summary's JSON. No other table can have this name.
	summaryTable = ""
	summaryPage  = 256 << 10
)

// hasContent is a page's Badger metadata unless the page is empty. Badger gives
// an empty value, and no error, for one that it could not read.
const hasContent = 1

// Commit stores a job whole or not at all. It calls fill to write the tables,
// from one goroutine at a time, and then stores the summary as fill left it. If
// the job is already there, Commit only sets summary to the stored one.
func (s *Store) Commit(ctx context.Context, summary *result.Summary, fill func(result.PageWriter) error) error {
	id := summary.Job
	if err := job.CheckID(id); err != nil {
		return err
	}
	release, err := s.exclude(ctx, id)
	if err != nil {
		return err
	}
	defer release()
	if stored, err := s.Summary(id); err == nil {
		*summary = *stored
		return nil
	} else if !errors.Is(err, ErrNotFound) {
		return err
	}

	w := &pageWriter{ctx: ctx, store: s, path: s.jobPath(id)}
	if err = fill(w); err == nil {
		err = w.finish(id, summary)
	}
	if err != nil {
		_ = w.closeDB()
		_ = os.RemoveAll(w.path) // or else the next Open does
	}
	return err
}

// pageWriter fills the database of one job.
type pageWriter struct {
	ctx   context.Context
	store *Store
	path  string
	// db is nil until there is something to write.
	db    *badger.DB
	batch []*badger.Entry
	// batched counts the bytes in batch, and mapped those written since db was opened.
	batched, mapped int64
	err             error
}

func pageKey(table string, key []byte) []byte { return append([]byte(table+"\x00"), key...) }

// PutPage implements result.PageWriter.
func (w *pageWriter) PutPage(table string, key, page []byte) error {
	switch {
	case w.err != nil:
	case table == summaryTable || strings.HasPrefix(table, "!badger!") || strings.Contains(table, "\x00"):
		w.err = fmt.Errorf("%q cannot name a table", table)
	case len(page) > maxPage:
		w.err = fmt.Errorf("table %s has a page of %d bytes; the limit is %d", table, len(page), maxPage)
	default:
		w.put(table, key, page)
	}
	return w.err
}

func (w *pageWriter) put(table string, key, page []byte) {
	if w.err == nil {
		w.err = w.ctx.Err()
	}
	if w.err != nil {
		return
	}
	entry := badger.NewEntry(pageKey(table, key), page)
	if len(page) > 0 {
		entry.UserMeta = hasContent
	}
	w.batch = append(w.batch, entry)
	if w.batched += int64(len(entry.Key) + len(page) + entryOverhead); w.batched >= batchSize {
		w.err = w.store.explain(w.flush())
	}
}

func (w *pageWriter) flush() error {
	if err := w.store.checkRoom(w.batched + spareRoom); err != nil {
		return err
	}
	if w.db == nil {
		if err := w.openDB(); err != nil {
			return err
		}
	}
	batch := w.db.NewWriteBatch()
	defer batch.Cancel()
	for _, entry := range w.batch {
		if err := batch.SetEntry(entry); err != nil {
			return err
		}
	}
	if err := batch.Flush(); err != nil {
		return err
	}
	w.mapped += w.batched
	w.batch, w.batched = nil, 0
	if w.mapped >= maxMapped {
		return w.closeDB()
	}
	return nil
}

// jobOptions puts pages in the value log, which leaves too few keys to be worth compacting.
func (s *Store) jobOptions(path string) badger.Options {
	return s.options(path).WithValueThreshold(64).WithNumCompactors(0).WithNumLevelZeroTablesStall(math.MaxInt32)
}

func (w *pageWriter) openDB() (err error) {
	w.db, err = openBadger(w.store.jobOptions(w.path))
	return err
}

// closeDB syncs all that was written.
func (w *pageWriter) closeDB() error {
	db := w.db
	if db == nil {
		return nil
	}
	w.db, w.mapped = nil, 0
	return db.Close()
}

// finish writes the summary, syncs, and marks the job as whole.
func (w *pageWriter) finish(id string, summary *result.Summary) error {
	if summary.Job != id {
		return fmt.Errorf("job %s became %q while it was stored", id, summary.Job)
	}
	text, err := json.Marshal(summary)
	if err != nil {
		return fmt.Errorf("storing the summary: %w", err)
	}
	for at := 0; at < len(text); at += summaryPage {
		w.put(summaryTable, binary.BigEndian.AppendUint64(nil, uint64(at)), text[at:min(len(text), at+summaryPage)])
	}
	if w.err != nil {
		return w.err
	}
	if err := errors.Join(w.flush(), w.closeDB()); err != nil {
		return w.store.explain(err)
	}
	if err := syncDir(filepath.Dir(w.path)); err != nil {
		return w.store.explain(err)
	}
	tables, err := tableFiles(w.store.jobOptions(w.path))
	if err != nil {
		return w.store.explain(err)
	}
	if err := w.ctx.Err(); err != nil {
		return err
	}
	return w.store.explain(w.store.mark(marker{Headline: headline(summary), Tables: len(tables)}))
}
