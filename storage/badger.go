package storage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/ristretto/v2/z"
	"go.uber.org/zap"
)

// options are for reading a database, without caches. The store's own lock stands in for Badger's.
func (s *Store) options(path string) badger.Options {
	return badger.DefaultOptions(path).
		WithLogger(badgerLogger{s.log.Named("badger").Sugar()}).
		WithReadOnly(true).
		WithBypassLockGuard(true).
		WithMetricsEnabled(false).
		WithDetectConflicts(false).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithVerifyValueChecksum(true)
}

// checkTables verifies the table files that a database's manifest names. It must come
// before Badger opens them, as it may panic over a damaged one on a goroutine of its own.
func checkTables(opt badger.Options) error {
	file, err := os.Open(filepath.Join(opt.Dir, badger.ManifestFilename))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	manifest, _, err := badger.ReplayManifestFile(file, opt.ExternalMagicVersion, opt)
	if err != nil {
		return fmt.Errorf("%s is damaged: %w", file.Name(), err)
	}
	// Badger deletes the tables that the manifest leaves out, even when it only reads.
	entries, err := os.ReadDir(opt.Dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		id, isTable := table.ParseFileID(entry.Name())
		if _, listed := manifest.Tables[id]; isTable && !listed {
			return fmt.Errorf("%s is damaged: it leaves out %s", file.Name(), entry.Name())
		}
	}
	for id := range manifest.Tables {
		path := table.NewFilename(id, opt.Dir)
		if err := checkTable(path); err != nil {
			return fmt.Errorf("%s is damaged: %w", path, err)
		}
	}
	return nil
}

func checkTable(path string) (err error) {
	file, err := z.OpenMmapFile(path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer func() {
		if recover() != nil {
			err = errors.Join(errors.New("its index is unreadable"), file.Close(-1))
		}
	}()
	// OpenTable closes the file if it fails.
	t, err := table.OpenTable(file, table.Options{ReadOnly: true, BlockSize: 4 << 10, ChkMode: options.OnTableRead})
	if err != nil {
		return err
	}
	return t.Close(-1)
}

// badgerLogger demotes Badger's running commentary.
type badgerLogger struct{ *zap.SugaredLogger }

func (l badgerLogger) Infof(format string, args ...any)    { l.Debugf(format, args...) }
func (l badgerLogger) Warningf(format string, args ...any) { l.Warnf(format, args...) }
