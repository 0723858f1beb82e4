package cli

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"

	"longpole/internal/format"
	"longpole/internal/job"
	"longpole/internal/service/api"
	"longpole/internal/source"
	"longpole/internal/source/files"
)

// send submits a job. It uploads the trace if told to, or if the trace is here and the service cannot read it.
func send(ctx context.Context, client *api.Client, s job.Submission, upload bool) (job.Status, error) {
	if s.WhatIf != nil {
		changes := *s.WhatIf
		changes.Identity = job.Identity{}
		s.Request = job.Request{Trace: changes.Trace, WhatIf: &changes, Shards: s.Shards} // The service knows the rest.
	}
	if err := s.Check(); err != nil {
		return job.Status{}, err
	}
	if !upload {
		status, err := client.Submit(ctx, s)
		if !api.IsUnreadable(err) || !filepath.IsAbs(s.Trace) {
			return status, err
		}
		if _, missing := os.Stat(s.Trace); missing != nil {
			return status, fmt.Errorf("%w\nIt cannot be uploaded either: %w", err, missing)
		}
	}
	archive, err := archiveOf(ctx, s.Trace)
	if err != nil {
		return job.Status{}, err
	}
	var digest string
	if s.IdempotencyKey != "" {
		if digest, err = digestOf(ctx, s.Trace); err != nil {
			return job.Status{}, err
		}
	}
	s.Trace = filepath.Base(s.Trace)
	return client.UploadKnown(ctx, s, archive, digest)
}

func digestOf(ctx context.Context, path string) (string, error) {
	opener, err := source.New(source.Config{Anywhere: true})
	if err != nil {
		return "", err
	}
	return opener.Digest(ctx, path)
}

// archiveOf gives an archive as it is, and packs a trace on the fly, without what else is in its directory.
func archiveOf(ctx context.Context, path string) (api.Archive, error) {
	f, anchor, err := format.Identify(files.Local{}, path)
	var paths []string
	switch packed, isPacked := errors.AsType[*format.Packed](err); {
	case err != nil && !isPacked:
	case isPacked && f != nil && f.Confirms != nil && packed.Directory != "":
		paths, err = packed.Members(ctx, files.Local{})
	case isPacked && (f == nil || !format.IsPart(anchor)): // In an archive, only its name would tell a trace.
		return func() (io.ReadCloser, int64, error) { return openSized(anchor) }, nil
	default:
		paths, err = f.Files(files.Local{}, anchor)
	}
	if err != nil {
		return nil, err
	}
	return func() (io.ReadCloser, int64, error) {
		r, w := io.Pipe()
		go func() { w.CloseWithError(pack(w, paths)) }()
		return r, -1, nil
	}, nil
}

func openSized(path string) (io.ReadCloser, int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	file, err := os.Open(path)
	return file, info.Size(), err
}

// pack writes a .tar.zst file that holds a trace's files in a directory named like that of the first.
func pack(to io.Writer, paths []string) error {
	packed, err := zstd.NewWriter(to, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	archive, top := tar.NewWriter(packed), filepath.Dir(filepath.Dir(paths[0]))
	for _, path := range paths {
		if err := packFile(archive, path, strings.TrimPrefix(strings.TrimPrefix(path, top), "/")); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), packed.Close())
}

// packFile follows links. It leaves out a file that is missing, for the analysis to report.
func packFile(archive *tar.Writer, path, name string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if info, err = file.Stat(); err != nil {
		return err
	}
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: info.Size(), Mode: 0o600}); err != nil {
		return err
	}
	if _, err := io.CopyN(archive, file, info.Size()); err != nil {
		return fmt.Errorf("uploading %s: %w", path, err)
	}
	return nil
}
