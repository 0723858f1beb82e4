package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Disk is a small file system that can be filled. It needs no privileges: a process of the rig holds it
// in a user namespace, and others reach it through that process's root in /proc.
type Disk struct {
	Path string
}

// StoreOnSmallDisk puts the rig's store on a new Disk of so many bytes, which lasts until the rig is closed.
func (r *Rig) StoreOnSmallDisk(ctx context.Context, size int64) (*Disk, error) {
	point := filepath.Join(r.Dir, "disk")
	r.diskHolder = &Process{Name: "disk", dir: r.Dir, Args: []string{
		"unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o "size=$0" tmpfs "$1" && echo mounted && exec sleep infinity`, fmt.Sprint(size), point,
	}}
	p := r.diskHolder
	if err := errors.Join(os.Mkdir(point, 0o700), p.Start()); err != nil {
		return nil, err
	}
	if err := p.Await(ctx, "mount", func() bool { return strings.Contains(p.Output(), "mounted") }); err != nil {
		return nil, err
	}
	d := &Disk{Path: fmt.Sprintf("/proc/%d/root%s", p.cmd.Process.Pid, point)}
	return d, os.Symlink(d.Path, r.Store())
}

func (d *Disk) fillerPath() string { return filepath.Join(d.Path, "filler") }

// Fill takes all the space that is free.
func (d *Disk) Fill() error {
	file, err := os.OpenFile(d.fillerPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	for zeros := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(zeros)
	}
	if errors.Is(err, syscall.ENOSPC) {
		err = nil
	}
	return errors.Join(err, file.Close())
}

// Free undoes Fill.
func (d *Disk) Free() error { return os.Remove(d.fillerPath()) }
