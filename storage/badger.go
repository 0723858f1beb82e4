package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/ristretto/v2/z"
	"go.uber.org/zap"
)

// options keeps a database to a few MiB of memory. The store's own lock stands in for Badger's.
func (s *Store) options(path string) badger.Options {
	return badger.DefaultOptions(path).
		WithLogger(badgerLogger{s.log.Named("badger").Sugar()}).
		WithBypassLockGuard(true).
		WithMetricsEnabled(false).
		WithDetectConflicts(false).
		WithMemTableSize(1 << 20).
		WithNumMemtables(2).
		WithBaseTableSize(1 << 20).
		WithValueLogFileSize(2 * maxMapped).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithVerifyValueChecksum(true)
}

func openBadger(opt badger.Options) (*badger.DB, error) {
	db, err := badger.Open(opt)
	if err != nil {
		return nil, err // db may be half open, and must not be closed
	}
	return db, nil
}

// tableFiles lists the table files that a database's manifest names.
func tableFiles(opt badger.Options) ([]string, error) {
	file, err := os.Open(filepath.Join(opt.Dir, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	manifest, _, err := badger.ReplayManifestFile(file, opt.ExternalMagicVersion, opt)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", file.Name(), err)
	}
	var paths []string
	for id := range manifest.Tables {
		paths = append(paths, table.NewFilename(id, opt.Dir))
	}
	return paths, nil
}

// checkTables verifies table files and sums their sizes. It must come before
// Badger opens them, as it may panic over a damaged one on a goroutine of its own.
func checkTables(paths []string) (size int64, err error) {
	for _, path := range paths {
		n, err := checkTable(path)
		if err != nil {
			return 0, fmt.Errorf("%s is damaged: %w", path, err)
		}
		size += n
	}
	return size, nil
}

func checkTable(path string) (size int64, err error) {
	file, err := z.OpenMmapFile(path, os.O_RDONLY, 0)
	if err != nil {
		return 0, err
	}
	defer func() {
		if recover() != nil {
			err = errors.Join(errors.New("its index is unreadable"), file.Close(-1))
		}
	}()
	// OpenTable closes the file if it fails.
	t, err := table.OpenTable(file, table.Options{ReadOnly: true, BlockSize: 4 << 10, ChkMode: options.OnTableRead})
	if err != nil {
		return 0, err
	}
	return t.Size(), t.Close(-1)
}

// badgerLogger demotes Badger's running commentary.
type badgerLogger struct{ *zap.SugaredLogger }

func (l badgerLogger) Infof(format string, args ...any)    { l.Debugf(format, args...) }
func (l badgerLogger) Warningf(format string, args ...any) { l.Warnf(format, args...) }
