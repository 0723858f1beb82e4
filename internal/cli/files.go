package cli

import (
	"context"
	"errors"
	"os"
	"slices"

	"longpole/internal/result"
	"longpole/internal/result/jobfile"
)

// withJobs is withLibrary for commands that only read jobs, any of which may be a job file.
// If all are, it opens no store and asks no server.
func (a *app) withJobs(ctx context.Context, refs []string, use func(library) error) (err error) {
	files := fileLibrary{byRef: map[string]*jobfile.File{}, byID: map[string]*jobfile.File{}}
	defer func() {
		for _, file := range files.byRef {
			err = errors.Join(err, file.Close())
		}
	}()
	others := false
	for _, ref := range refs {
		if !jobfile.Is(ref) || a.isName(ctx, ref) {
			others = true
		} else if files.byRef[ref] == nil {
			file, err := jobfile.Open(ref)
			if err != nil {
				return err
			}
			files.byRef[ref], files.byID[file.Summary.Job] = file, file
		}
	}
	if !others {
		return use(files)
	}
	return a.withLibrary(ctx, func(rest library) error {
		files.library = rest
		return use(files)
	})
}

// isName reports whether ref is no file, but the name of a job. That may look like a path, as a branch's name does.
func (a *app) isName(ctx context.Context, ref string) bool {
	if _, err := os.Stat(ref); err == nil {
		return false
	}
	jobs, _ := a.list(ctx) // Without a list, the caller says that the file is missing.
	return slices.ContainsFunc(jobs, func(s *result.Summary) bool { return s.GivenName() == ref })
}

// fileLibrary puts job files in front of a library, which is nil if only they are asked for.
type fileLibrary struct {
	library
	byRef, byID map[string]*jobfile.File
}

func (l fileLibrary) Find(ref string) (string, error) {
	if file := l.byRef[ref]; file != nil {
		return file.Summary.Job, nil
	}
	return l.library.Find(ref)
}

func (l fileLibrary) Summary(id string) (*result.Summary, error) {
	if file := l.byID[id]; file != nil {
		return file.Summary, nil
	}
	return l.library.Summary(id)
}

func (l fileLibrary) Tables(id string) result.PageReader {
	if file := l.byID[id]; file != nil {
		return file
	}
	return l.library.Tables(id)
}
