package storage

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/zstd"

	"longpole/internal/job"
	"longpole/internal/result"
)

const (
	backupVersion = 2
	backupLine    = "longpole backup format %d\n"
	// backupWindow bounds the memory that restoring takes.
	backupWindow = 8 << 20
)

// A backup is backupLine, and then a zstd stream of records in gob: for each job its
// pages and then its summary, and last of all a record that names no job.
type record struct {
	Job       string
	Table     string
	Key, Page []byte
	// Summary is JSON, and ends a job. Lost ends one that could not be read to its end, and says why.
	Summary []byte
	Lost    string
}

// Backup writes the jobs that the store has when it starts. The store may be in use meanwhile.
// A job that cannot be read is left out, which CheckBackup and Restore report.
func (s *Store) Backup(ctx context.Context, to io.Writer) error {
	ids, err := s.ids("")
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(to, backupLine, backupVersion); err != nil {
		return err
	}
	packed, err := zstd.NewWriter(to, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	encoder := gob.NewEncoder(packed)
	var failed error
	write := func(r record) error {
		if failed = ctx.Err(); failed == nil {
			failed = encoder.Encode(r)
		}
		return failed
	}
	for _, id := range ids {
		switch err := s.backUpJob(id, write); {
		case failed != nil, err == nil:
		case errors.Is(err, errClosed):
			return err
		case errors.Is(err, ErrNotFound):
			_ = write(record{Job: id, Lost: removedMeanwhile})
		default:
			_ = write(record{Job: id, Lost: err.Error()})
		}
		if failed != nil {
			return failed
		}
	}
	if err := write(record{}); err != nil {
		return err
	}
	return packed.Close()
}

const removedMeanwhile = "removed"

func (s *Store) backUpJob(id string, write func(record) error) error {
	summary, err := s.Summary(id)
	if err != nil {
		return err
	}
	text, err := json.Marshal(summary)
	if err != nil {
		return err
	}
	tables := pageReader{s, id}
	names, err := tables.TableNames()
	if err != nil {
		return err
	}
	for _, name := range names {
		err := tables.Pages(name, func(key, page []byte) error {
			return write(record{Job: id, Table: name, Key: key, Page: page})
		})
		if err != nil {
			return err
		}
	}
	return write(record{Job: id, Summary: text})
}

// BackupContents says what a backup holds.
type BackupContents struct {
	Jobs []string
	// Lost says, by id, why each job that was left out could not be read.
	Lost map[string]string
}

// CheckBackup reads a backup to its end, and refuses one that is cut short or damaged.
func CheckBackup(from io.Reader) (BackupContents, error) {
	return readBackup(from, func(record) error { return nil })
}

func readBackup(from io.Reader, visit func(record) error) (contents BackupContents, err error) {
	if err := CheckBackupFormat(from); err != nil {
		return contents, err
	}
	packed, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(backupWindow))
	if err != nil {
		return contents, err
	}
	defer packed.Close()
	decoder := gob.NewDecoder(packed)
	contents.Lost = map[string]string{}
	for {
		var r record
		if err := decoder.Decode(&r); err != nil {
			return contents, damagedBackup(err)
		}
		switch {
		case r.Job == "":
			// The checksum comes last.
			if err := decoder.Decode(&r); !errors.Is(err, io.EOF) {
				return contents, damagedBackup(errors.Join(errors.New("its end is wrong"), err))
			}
			return contents, nil
		case job.CheckID(r.Job) != nil:
			return contents, damagedBackup(job.CheckID(r.Job))
		case r.Summary != nil:
			contents.Jobs = append(contents.Jobs, r.Job)
		case r.Lost != "" && r.Lost != removedMeanwhile:
			contents.Lost[r.Job] = r.Lost
		}
		if err := visit(r); err != nil {
			return contents, err
		}
	}
}

// CheckBackupFormat reads only the first line, and refuses what is not a backup that this longpole can read.
func CheckBackupFormat(from io.Reader) error {
	line := make([]byte, len(fmt.Sprintf(backupLine, backupVersion)))
	if _, err := io.ReadFull(from, line); err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	var version int
	if _, err := fmt.Sscanf(string(line), strings.TrimSpace(backupLine), &version); err != nil || version < 1 {
		return errors.New("it is not a longpole backup")
	}
	if version > backupVersion {
		return fmt.Errorf("the backup has format %d, and this longpole reads only up to %d; use a newer longpole", version, backupVersion)
	}
	return nil
}

func damagedBackup(cause error) error {
	return fmt.Errorf("the backup is cut short or damaged (%w)", cause)
}

// Restored says what Restore has done.
type Restored struct {
	BackupContents
	// Written counts the jobs that were added or repaired.
	Written  int
	Repaired []string
}

// Restore adds a backup's jobs to the store. A job that the store already has is kept as it is, if all
// of it can be read. Nothing changes before the whole backup has been read and found sound.
func (s *Store) Restore(ctx context.Context, from io.Reader) (done Restored, err error) {
	if s.unwritable != nil {
		return done, s.explain(s.unwritable)
	}
	// writers holds nil for a job that is kept.
	writers := map[string]*pageWriter{}
	defer func() {
		for _, w := range writers {
			if w != nil {
				w.discard()
			}
		}
	}()
	done.BackupContents, err = readBackup(from, func(r record) error {
		w, seen := writers[r.Job]
		if !seen {
			if s.backUpJob(r.Job, func(record) error { return ctx.Err() }) != nil {
				w = s.newWriter(ctx, r.Job)
			}
			writers[r.Job] = w
		}
		if w == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		return w.restore(r)
	})
	if err != nil {
		return done, err
	}
	for _, id := range done.Jobs {
		if writers[id] == nil {
			continue
		}
		if err := s.Remove(id); err == nil {
			done.Repaired = append(done.Repaired, id)
		} else if !errors.Is(err, ErrNotFound) {
			return done, err
		}
		if err := writers[id].publish(); err != nil {
			return done, err
		}
		done.Written++
	}
	return done, nil
}

func (w *pageWriter) restore(r record) error {
	switch {
	case r.Summary != nil:
		summary := new(result.Summary)
		if err := json.Unmarshal(r.Summary, summary); err != nil {
			return damagedBackup(err)
		}
		return w.finish(summary)
	case r.Lost != "":
		w.discard()
		return nil
	}
	return w.PutPage(r.Table, r.Key, r.Page)
}
