package scratch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"longpole/internal/cluster/machine"
	"longpole/internal/job"
)

const (
	maxNameLength = 200
	// jobPrefix keeps a job id from naming somebody else's folder.
	jobPrefix = "longpole-job-"
)

var namePattern = regexp.MustCompile(`^[\w-][\w.-]*$`)

// dir is a Store with a folder for each job and a file for each blob.
type dir struct{ path string }

// NewDir keeps blobs under path, which it creates if need be.
func NewDir(path string) (Store, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, unusable(path, err)
	}
	return dir{path}, nil
}

// LazyDir is NewDir for a directory that is not to be made until it gets a blob.
func LazyDir(path string) Store { return dir{path} }

func (d dir) Create(id, name string) (Writer, error) {
	path, err := d.blobPath(id, name)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, unusable(d.path, err)
	}
	// No blob's name starts with a dot.
	file, err := os.CreateTemp(filepath.Dir(path), "."+name+"-")
	if err != nil {
		return nil, unusable(d.path, err)
	}
	return &fileWriter{root: d.path, path: path, file: file}, nil
}

func (d dir) Open(id, name string) (Blob, error) {
	path, err := d.blobPath(id, name)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading scratch data: %w", err)
	}
	return file, nil
}

func (d dir) Remove(id string) error {
	if err := job.CheckID(id); err != nil {
		return err
	}
	return os.RemoveAll(d.jobPath(id))
}

func (d dir) Jobs() ([]Job, error) {
	folders, err := os.ReadDir(d.path)
	if err != nil {
		return nil, fmt.Errorf("listing scratch data: %w", err)
	}
	var jobs []Job
	for _, folder := range folders {
		id, ok := strings.CutPrefix(folder.Name(), jobPrefix)
		if !ok || !folder.IsDir() || job.CheckID(id) != nil {
			continue
		}
		found := Job{ID: id}
		blobs, _ := os.ReadDir(d.jobPath(id)) // The job may be ending just now.
		for _, entry := range append(blobs, folder) {
			if info, err := entry.Info(); err == nil && info.ModTime().After(found.Written) {
				found.Written = info.ModTime()
			}
		}
		jobs = append(jobs, found)
	}
	return jobs, nil
}

func (d dir) Free() (int64, error) { return machine.FreeDisk(d.path) }

func (d dir) jobPath(id string) string { return filepath.Join(d.path, jobPrefix+id) }

func (d dir) blobPath(id, name string) (string, error) {
	return filepath.Join(d.jobPath(id), name), checkNames(id, name)
}

func checkNames(id, name string) error {
	if len(name) > maxNameLength || !namePattern.MatchString(name) {
		return fmt.Errorf("%q is not the name of a scratch blob", name)
	}
	return job.CheckID(id)
}

type fileWriter struct {
	root, path string
	file       *os.File
	// err is the first failed write, after which the blob has a gap.
	err error
}

func (w *fileWriter) Write(p []byte) (int, error) {
	if w.err != nil {
		return 0, w.err
	}
	n, err := w.file.Write(p)
	if err != nil {
		w.err = unusable(w.root, err)
	}
	return n, w.err
}

func (w *fileWriter) Commit() error {
	if w.err != nil {
		w.Abort()
		return w.err
	}
	// A network file system may report a full disk only now.
	err := w.file.Close()
	if err == nil {
		err = os.Rename(w.file.Name(), w.path)
	}
	if err != nil {
		w.Abort()
		return unusable(w.root, err)
	}
	return nil
}

func (w *fileWriter) Abort() {
	// What cannot be removed here goes with the job.
	_ = w.file.Close()
	_ = os.Remove(w.file.Name())
}

// unusable explains a failure to write under the scratch directory.
func unusable(path string, err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG) {
		return fmt.Errorf("the scratch directory %s is full (%w); use --scratch to name one with more room", path, err)
	}
	return fmt.Errorf("cannot write to the scratch directory %s (%w); use --scratch to name another", path, err)
}
