// Package nsight reads the SQLite export of NVIDIA's Nsight Systems: CUDA, NVTX, NCCL and MPI.
//
// A file holds one or many processes of one host, in tables that have no order. So it is split in three steps:
//
//  1. Read every table once, into sorters, and take stock of the processes.
//  2. Plan the run: its ranks, clock and communicators. For several files, Parts has done so from the stock of all.
//  3. Join calls with the GPU's work by correlation id, sort both into lanes, and write their events.
//
// An export also holds the environment of its processes. Of its strings, only the names of calls, ranges, kernels,
// threads and the host are read.
package nsight

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"longpole/internal/format/split"
	"longpole/internal/source/files"
	"longpole/internal/table"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// Parts plans a run of several files, each of which is a part. open gives a file's content, decompressed.
func Parts(ctx context.Context, in split.Input, open func(path string) (io.ReadCloser, error)) ([]split.Part, error) {
	paths := slices.SortedFunc(slices.Values(in.Paths), compareNames)
	if len(paths) == 1 {
		return []split.Part{{Path: paths[0]}}, nil
	}
	stocks, faults := make([]stock, len(paths)), make([]error, len(paths))
	var group errgroup.Group
	group.SetLimit(int(max(1, min(int64(in.Room.Workers), in.Room.Memory/engineMemory))))
	for i, path := range paths {
		group.Go(func() error {
			stocks[i], faults[i] = takeStock(ctx, in, path, open)
			return faults[i]
		})
	}
	if group.Wait() != nil {
		return nil, faults[slices.IndexFunc(faults, func(err error) bool { return err != nil })]
	}
	plans, err := makePlans(paths, stocks)
	if err != nil {
		return nil, err
	}
	plans[0].Caveats = append(plans[0].Caveats, unexported(in)...)
	parts := make([]split.Part, len(paths))
	for i := range plans {
		var encoded bytes.Buffer
		if err := gob.NewEncoder(&encoded).Encode(&plans[i]); err != nil {
			return nil, err
		}
		parts[i] = split.Part{Path: paths[i], Plan: encoded.Bytes()}
	}
	return parts, nil
}

// unexported is a caveat, if the directory has more reports than exports.
func unexported(in split.Input) []string {
	entries, _ := in.Files.List(files.Dir(in.Path)) // It only words a caveat.
	reports := len(slices.DeleteFunc(entries, func(e files.Entry) bool { return !IsReport(e.Name) }))
	if reports <= len(in.Paths) {
		return nil
	}
	return []string{fmt.Sprintf("The directory has %s but only %s, so ranks may be missing.", text.Plural(reports, "report"), text.Plural(len(in.Paths), "export"))}
}

func takeStock(ctx context.Context, in split.Input, path string, open func(string) (io.ReadCloser, error)) (s stock, err error) {
	file, err := open(path)
	if err != nil {
		return s, err
	}
	defer func() { _ = file.Close() }()
	c, err := openContent(ctx, in.Files, path, file, in.Room.TempDir)
	if err != nil {
		return s, err
	}
	err = withDatabase(ctx, path, c, func(db *database) {
		x := newExport(db)
		x.read(nil)
		s = x.stock
	})
	return s, errors.Join(err, c.Close())
}

// Split writes the events of a file's ranks.
func Split(job *split.Job) (defs *trace.Definitions, err error) {
	err = job.Alone(func(ctx context.Context) error {
		c, err := openContent(ctx, job.Files, job.Path, job.Binary, job.Room.TempDir)
		if err != nil {
			return err
		}
		defer func() { _ = c.Close() }() // It was only read.
		return job.InWorkspace(func(ws *table.Workspace) error {
			return withDatabase(ctx, job.Path, c, func(db *database) {
				x := newExport(db)
				x.read(&records{table.NewSorter[span](ws), table.NewSorter[work](ws), table.NewSorter[detail](ws), table.NewSpill[mpiCall](ws)})
				p, err := planOf(job, x.stock)
				table.Check(err)
				job.Ranks = p.Ranks
				defs = translate(job, ws, x, p)
			})
		})
	})
	return defs, err
}

func planOf(job *split.Job, alone stock) (*plan, error) {
	if len(job.Plan) == 0 {
		plans, err := makePlans([]string{job.Path}, []stock{alone})
		if err != nil {
			return nil, err
		}
		return &plans[0], nil
	}
	var p plan
	if err := gob.NewDecoder(bytes.NewReader(job.Plan)).Decode(&p); err != nil {
		return nil, fmt.Errorf("reading the plan for %s: %w", job.Path, err)
	}
	return &p, nil
}
