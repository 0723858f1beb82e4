package result

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"slices"

	"longpole/internal/table"
	"longpole/internal/trace"
)

// PageWriter receives the tables of a job. The slices are valid only during the call.
type PageWriter interface {
	PutPage(table string, key, page []byte) error
}

// PageReader gives back the tables of a stored job.
type PageReader interface {
	// Pages visits a table in key order. An unknown table is empty. The slices are valid only during the call.
	Pages(table string, visit func(key, page []byte) error) error
}

// CallPath is a node of the call tree. Node 0 is the empty path, and parents come before their children.
type CallPath struct {
	Parent int
	// Region is never nil. Other paths, and the trace's definitions, may share it.
	*trace.Region
	// Operates marks a communication call that has records of what it did. It is not stored.
	Operates bool
}

// CallTree lists a job's call paths.
type CallTree []CallPath

// NewCallTree has only the empty path.
func NewCallTree() CallTree { return CallTree{{Region: &trace.Region{}}} }

// Names spells out a call path, outermost region first.
func (t CallTree) Names(path int) []string {
	names := []string{}
	for ; path > 0; path = t[path].Parent {
		names = append(names, t[path].Name)
	}
	slices.Reverse(names)
	return names
}

// InCommunication marks the call paths that pass through a communication call.
func (t CallTree) InCommunication() []bool {
	marked := make([]bool, len(t))
	for path := 1; path < len(t); path++ {
		marked[path] = marked[t[path].Parent] || t[path].Traits.Has(trace.Communication)
	}
	return marked
}

// Cell is a metric's value at one call path, rank and thread, in the metric's unit.
type Cell struct {
	Rank, Thread, Path int64
	Value              float64
}

// Total sums up a metric at one call path.
type Total struct {
	Path int64
	Sum  float64
	// Max is the greatest sum on one rank, and MaxRank the lowest rank that has it.
	Max     float64
	MaxRank int64
}

const (
	callTreeTable    = "callpaths"
	callPathsPerPage = 4096
)

// CellTable names the table of a metric's cells, which is ordered by rank, then thread, then call path.
func CellTable(metric string) string { return "cells/" + metric }

// TotalTable names the table of a metric's totals, which is ordered by call path.
func TotalTable(metric string) string { return "totals/" + metric }

// storedPath is a CallPath as it is stored. Gob matches fields by name, so these names must stay.
type storedPath struct {
	Parent int
	Region storedRegion
}

type storedRegion struct {
	Name, File string
	Line       int
	Traits     trace.Traits
	Blind      trace.Paradigm
	Construct  trace.Construct
	Code       trace.Code
}

// WriteCallTree stores the call paths.
func WriteCallTree(w PageWriter, tree CallTree) error {
	for first := 0; first < len(tree); first += callPathsPerPage {
		var stored []storedPath
		for _, p := range tree[first:min(len(tree), first+callPathsPerPage)] {
			stored = append(stored, storedPath{p.Parent, storedRegion{p.Name, p.File, p.Line, p.Traits, p.Paradigm, p.Construct, p.Code}})
		}
		var page bytes.Buffer
		// Not JSON, which would alter names that are not UTF-8.
		if err := gob.NewEncoder(&page).Encode(stored); err != nil {
			return err
		}
		if err := w.PutPage(callTreeTable, binary.BigEndian.AppendUint64(nil, uint64(first)), page.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

// ReadCallTree loads the call paths.
func ReadCallTree(r PageReader) (CallTree, error) {
	var tree CallTree
	err := r.Pages(callTreeTable, func(_, page []byte) error {
		var stored []storedPath
		err := gob.NewDecoder(bytes.NewReader(page)).Decode(&stored)
		for _, p := range stored {
			r := p.Region
			if r.Blind >= trace.Paradigms {
				return fmt.Errorf("the stored job is damaged: call path %d has the paradigm %d", len(tree), r.Blind)
			}
			tree = append(tree, CallPath{Parent: p.Parent, Region: &trace.Region{Name: r.Name, File: r.File, Line: r.Line, Traits: r.Traits, Paradigm: r.Blind, Construct: r.Construct, Code: r.Code}})
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the call paths: %w", err)
	}
	for path := 1; path < len(tree); path++ {
		if parent := tree[path].Parent; parent < 0 || parent >= path {
			return nil, fmt.Errorf("the stored job is damaged: call path %d has the parent %d", path, parent)
		}
	}
	return tree, nil
}

// PageKey is the key of a page of rows: the first column of its first row, then the page's number among those of its writer.
func PageKey(first int64, number uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, uint64(first)), number)
}

// RowWriter cuts a table of rows into pages.
type RowWriter[T any] struct {
	to    PageWriter
	name  string
	rows  []T
	page  []byte
	pages uint32
	err   error
	// written, if set, sees each page.
	written func(number uint32, rows []T)
}

const rowsPerPage = 4096

// NewRowWriter starts a table whose rows will come in the order of their first column, which is not negative.
func NewRowWriter[T any](to PageWriter, name string) *RowWriter[T] {
	return &RowWriter[T]{to: to, name: name}
}

// Add appends a row.
func (w *RowWriter[T]) Add(row T) {
	if w.rows = append(w.rows, row); len(w.rows) == rowsPerPage {
		w.flush()
	}
}

// Close writes the last page and returns the first error.
func (w *RowWriter[T]) Close() error {
	w.flush()
	return w.err
}

func (w *RowWriter[T]) flush() {
	if len(w.rows) > 0 && w.err == nil {
		w.page = table.Encode(w.page[:0], w.rows)
		w.err = w.to.PutPage(w.name, PageKey(table.Key(&w.rows[0]), w.pages), w.page)
		if w.written != nil {
			w.written(w.pages, w.rows)
		}
		w.pages++
	}
	w.rows = w.rows[:0]
}

// ReadRows visits the rows of a table in order, holding one page at a time.
func ReadRows[T any](r PageReader, name string, visit func(T) error) error {
	var rows []T
	return r.Pages(name, func(_, page []byte) (err error) {
		if rows, err = DecodePage(rows, page); err != nil {
			return fmt.Errorf("reading table %s: %w", name, err)
		}
		for _, row := range rows {
			if err := visit(row); err != nil {
				return err
			}
		}
		return nil
	})
}
