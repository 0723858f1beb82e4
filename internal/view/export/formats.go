package export

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"longpole/internal/result"
	"longpole/internal/result/jobfile"
	"longpole/internal/view/timeline"
)

// Job is a finished analysis: in a store, on a server or in a file.
type Job struct {
	Summary *result.Summary
	// Tables must be a result.Lister for the format "longpole".
	Tables result.PageReader
	// Trace reads single calls for the format "perfetto". If nil, the trace is opened where the analysis found it.
	Trace timeline.Source
}

// Format is one way to write a job.
type Format struct {
	// Extension starts with its dot.
	Name, Extension, ContentType string
	// Binary is set if the output is no text.
	Binary bool
	// Options names the entries of AllOptions that apply.
	Options []string
	// ReadsTrace is set if the format needs Job.Trace.
	ReadsTrace bool
	write      func(context.Context, *bufio.Writer, Job, Options) error
	// readsWaits is set if the format needs the table of waits, which can be far larger than all the others.
	readsWaits bool
}

var (
	cellOptions  = []string{"metric", "ranks"}
	graphOptions = []string{"near-critical", "nodes"}
)

// Formats lists every format. The first is the default.
var Formats = []Format{
	{Name: "json", Extension: ".json", ContentType: "application/json", write: writeJSON},
	{Name: "longpole", Extension: jobfile.Extension, ContentType: "application/zip", Binary: true, write: writeJobFile, readsWaits: true},
	{Name: "html", Extension: ".html", ContentType: "text/html; charset=utf-8", write: writeHTML},
	{Name: "dot", Extension: ".dot", ContentType: "text/vnd.graphviz; charset=utf-8", Options: graphOptions, write: writeDOT, readsWaits: true},
	{Name: "gml", Extension: ".gml", ContentType: "text/plain; charset=us-ascii", Options: graphOptions, write: writeGML, readsWaits: true},
	{
		Name: "perfetto", Extension: ".perfetto.json", ContentType: "application/json", Options: []string{"ranks", "window"},
		ReadsTrace: true, write: writePerfetto, readsWaits: true,
	},
	{Name: "pprof", Extension: ".pprof", ContentType: "application/gzip", Binary: true, Options: cellOptions, write: writePprof},
	{Name: "cube", Extension: ".cubex", ContentType: "application/x-tar", Binary: true, write: writeCube},
	{Name: "csv", Extension: ".csv", ContentType: "text/csv; charset=utf-8", Options: cellOptions, write: writeCSV},
	{Name: "parquet", Extension: ".parquet", ContentType: "application/vnd.apache.parquet", Binary: true, Options: cellOptions, write: writeParquet},
}

// otherExtensions are also in common use for a format.
var otherExtensions = map[string]string{".gv": "dot", ".htm": "html", ".perfetto": "perfetto", ".pb.gz": "pprof"}

// Names lists the formats' names.
func Names() []string {
	names := make([]string, len(Formats))
	for i, f := range Formats {
		names[i] = f.Name
	}
	return names
}

// ByName finds a format.
func ByName(name string) (Format, error) {
	if i := slices.Index(Names(), name); i >= 0 {
		return Formats[i], nil
	}
	return Format{}, fmt.Errorf("the formats are %s", strings.Join(Names(), ", "))
}

// ForFile finds the format with the longest extension that ends a file's name.
func ForFile(path string) (found Format, ok bool) {
	name := strings.ToLower(filepath.Base(path))
	for _, f := range Formats {
		if strings.HasSuffix(name, f.Extension) && len(f.Extension) > len(found.Extension) {
			found, ok = f, true
		}
	}
	for extension, format := range otherExtensions {
		if strings.HasSuffix(name, extension) {
			return Formats[slices.Index(Names(), format)], true
		}
	}
	return found, ok
}

// ErrRefused is matched by the error for an export that the job cannot give with these options,
// such as one past a limit. Nothing has been written then.
var ErrRefused = errors.New("the export was refused")

type refusal struct{ error }

func (r refusal) Unwrap() []error { return []error{ErrRefused, r.error} }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// Write streams a job, and stops soon after ctx ends.
func (f Format) Write(ctx context.Context, to io.Writer, job Job, options Options) error {
	w := bufio.NewWriterSize(to, 1<<18)
	job.Tables = cancellable{ctx, job.Tables}
	if err := f.write(ctx, w, job, options); err != nil {
		return err
	}
	return w.Flush()
}

func writeJobFile(_ context.Context, w *bufio.Writer, job Job, _ Options) error {
	return jobfile.Write(w, job.Summary, job.Tables)
}

// cancellable is a job's tables until a context ends.
type cancellable struct {
	ctx    context.Context
	tables result.PageReader
}

func (c cancellable) checked(visit func(key, page []byte) error) func(key, page []byte) error {
	return func(key, page []byte) error {
		if err := c.ctx.Err(); err != nil {
			return err
		}
		return visit(key, page)
	}
}

func (c cancellable) Pages(table string, visit func(key, page []byte) error) error {
	return c.tables.Pages(table, c.checked(visit))
}

func (c cancellable) PagesFrom(table string, key []byte, visit func(key, page []byte) error) error {
	return result.PagesFrom(c.tables, table, key, c.checked(visit))
}

func (c cancellable) TableNames() ([]string, error) { return tableNames(c.tables) }

func tableNames(tables result.PageReader) ([]string, error) {
	if lister, ok := tables.(result.Lister); ok {
		return lister.TableNames()
	}
	return nil, errors.New("the job's tables cannot be listed")
}
