package local_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/zap"

	"longpole/internal/cluster/local"
	"longpole/internal/cluster/machine"
	"longpole/internal/cluster/scratch"
	"longpole/internal/job"
	"longpole/internal/source"
	"longpole/storage"
)

func TestTrimUploadsSparesThoseOfAQueue(t *testing.T) {
	dir, archive := t.TempDir(), pack(t, simulate(t, 2))
	save := func(config source.Config) string {
		opener, err := source.New(config)
		check(t, err)
		file, err := os.Open(archive)
		check(t, err)
		ref, err := opener.SaveUpload(t.Context(), "run.tgz", file)
		check(t, err)
		check(t, file.Close())
		return ref
	}
	blobs := scratch.LazyDir(source.UploadDir(dir))
	analysed, abandoned, queued := save(source.Config{Store: dir}), save(source.Config{Store: dir}), save(source.Config{Scratch: blobs})
	_, err := local.Run(t.Context(), local.Options{Store: dir}, job.Request{Trace: analysed})
	check(t, err)
	check(t, filepath.WalkDir(source.UploadDir(dir), func(path string, _ os.DirEntry, _ error) error {
		return os.Chtimes(path, time.Time{}, time.Now().Add(-48*time.Hour))
	}))
	store, err := storage.Open(t.Context(), dir, zap.NewNop())
	check(t, err)
	defer func() { check(t, store.Close()) }()
	free, err := machine.FreeDisk(dir)
	check(t, err)
	opener, err := source.New(source.Config{Store: dir})
	check(t, err)
	for _, needed := range []int64{0, 2 * free} {
		check(t, local.TrimUploads(store, dir, needed))
		for ref, want := range map[string]bool{analysed: needed == 0, abandoned: false, queued: true} {
			if err := opener.Check(t.Context(), ref); (err == nil) != want {
				t.Errorf("with %d bytes needed, %s: %v", needed, ref, err)
			}
		}
	}
}
