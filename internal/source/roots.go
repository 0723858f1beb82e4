package source

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"longpole/internal/source/files"
)

type forbidden struct{}

func (forbidden) Error() string { return "it is not under the service's trace roots" }

func (forbidden) Is(target error) bool { return target == fs.ErrPermission }

// confined is the file system under some directories. Every access goes through an
// os.Root, so a link that changes after it was looked at still leads nowhere else.
type confined []root

type root struct {
	*os.Root
	// paths are the directory as it was named and with its links resolved, each with a final slash.
	paths [2]string
}

func (c *confined) add(dir string) error {
	if dir == "" {
		return errors.New("its name is empty")
	}
	named, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	resolved, err := filepath.EvalSymlinks(named)
	if err != nil {
		return err
	}
	opened, err := os.OpenRoot(resolved)
	if err == nil {
		*c = append(*c, root{opened, [2]string{files.Join(named, ""), files.Join(resolved, "")}})
	}
	return err
}

func (c confined) close() {
	for _, r := range c {
		_ = r.Close() // It was only read.
	}
}

// within calls access with the root that path leads into. An os.Root follows only relative
// links that stay inside it, so for others the path is resolved first.
func within[T any](c confined, path string, access func(*os.Root, string) (T, error)) (T, error) {
	result, err := directly(c, path, access)
	if errors.Is(err, ErrForbidden) && len(c) > 0 {
		return directly(c, resolveLinks(path), access)
	}
	return result, err
}

func directly[T any](c confined, path string, access func(*os.Root, string) (T, error)) (none T, _ error) {
	for _, r := range c {
		for _, dir := range r.paths {
			name, ok := strings.CutPrefix(files.Join(path, ""), dir)
			if !ok {
				continue
			}
			// The error for a path that escapes has no name, but is not the system's.
			result, err := access(r.Root, filepath.Clean(name))
			if err == nil || errors.As(err, new(syscall.Errno)) || errors.Is(err, fs.ErrClosed) {
				return result, err
			}
			break
		}
	}
	return none, &fs.PathError{Op: "open", Path: path, Err: ErrForbidden}
}

// resolveLinks resolves as much of the start of a path as exists. Why the rest fails is not for a job to learn.
func resolveLinks(path string) string {
	if len(path) > maxPath {
		return path
	}
	for dir := path; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			return filepath.Join(resolved, path[len(dir):])
		}
	}
	return path
}

func (c confined) open(path string) (*os.File, error) {
	return within(c, path, func(r *os.Root, name string) (*os.File, error) { return r.OpenFile(name, files.ReadFlags, 0) })
}

func (c confined) Open(path string) (files.File, error) {
	file, err := c.open(path)
	if err != nil {
		return nil, err
	}
	return files.From(file, file), nil
}

func (c confined) Type(path string) (fs.FileMode, error) {
	info, err := within(c, path, (*os.Root).Stat)
	if err != nil {
		return 0, err
	}
	return info.Mode().Type(), nil
}

// Target names nothing outside the roots. Reading it is confined like any other access.
func (c confined) Target(path string) string {
	target := files.Local{}.Target(path)
	if _, err := directly(c, target, (*os.Root).Stat); err != nil {
		return path
	}
	return target
}

func (c confined) Size(path string) int64 {
	info, err := within(c, path, (*os.Root).Stat)
	if err != nil {
		return 0
	}
	return info.Size()
}

func (c confined) List(path string) ([]files.Entry, error) {
	dir, err := c.open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	found, err := dir.ReadDir(-1)
	slices.SortFunc(found, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return files.Entries(found), err
}
