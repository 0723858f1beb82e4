package jobfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zip"

	"longpole/internal/result"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tables maps names to keys to pages.
type tables map[string]map[string]string

func (ts tables) TableNames() ([]string, error) { return slices.Sorted(maps.Keys(ts)), nil }

func (ts tables) Pages(table string, visit func(key, page []byte) error) error {
	for _, key := range slices.Sorted(maps.Keys(ts[table])) {
		if err := visit([]byte(key), []byte(ts[table][key])); err != nil {
			return err
		}
	}
	return nil
}

var (
	sampleSummary = &result.Summary{Job: "k3f9", Ranks: 4, Shards: 2}
	sampleTables  = tables{"cells/time": {"b": "first", "d": strings.Repeat("second", 100), "f": ""}, "odd/@00": {"": "third"}}
)

func sample(t testing.TB) []byte {
	var out bytes.Buffer
	check(t, Write(&out, sampleSummary, sampleTables))
	return out.Bytes()
}

// load reads all that a file holds.
func load(t testing.TB, path string, content []byte) (*result.Summary, tables, error) {
	check(t, os.WriteFile(path, content, 0o600))
	defer func() { check(t, os.Remove(path)) }()
	f, err := Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer func() { check(t, f.Close()) }()
	names, err := f.TableNames()
	check(t, err)
	all := tables{}
	for _, name := range names {
		all[name] = map[string]string{}
		err := f.Pages(name, func(key, page []byte) error {
			all[name][string(key)] = string(page)
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
	}
	return f.Summary, all, nil
}

func tempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "run.longpole") }

func TestRoundTripAndSeek(t *testing.T) {
	path := tempPath(t)
	summary, all, err := load(t, path, sample(t))
	if err != nil || !reflect.DeepEqual(summary, sampleSummary) || !reflect.DeepEqual(all, sampleTables) {
		t.Fatalf("got %+v, %v, %v", summary, all, err)
	}
	check(t, os.WriteFile(path, sample(t), 0o600))
	f, err := Open(path)
	check(t, err)
	defer func() { check(t, f.Close()) }()
	for from, want := range map[string]string{"": "bdf", "a": "bdf", "b": "bdf", "c": "bdf", "d": "df", "e": "df", "z": "f"} {
		got := ""
		check(t, result.PagesFrom(f, "cells/time", []byte(from), func(key, _ []byte) error {
			got += string(key)
			return nil
		}))
		if got != want {
			t.Errorf("from %q: got the keys %q, want %q", from, got, want)
		}
	}
}

func TestDamageIsRefusedOrHarmless(t *testing.T) {
	path, whole := tempPath(t), sample(t)
	for at := range whole {
		if _, _, err := load(t, path, whole[:at]); err == nil || !strings.Contains(err.Error(), path) {
			t.Fatalf("cut at %d: %v", at, err)
		}
		for _, bits := range []byte{0x01, 0xff} {
			changed := slices.Clone(whole)
			changed[at] ^= bits
			summary, all, err := load(t, path, changed)
			if err == nil && (!reflect.DeepEqual(summary, sampleSummary) || !reflect.DeepEqual(all, sampleTables)) {
				t.Fatalf("byte %d changed: misread as %+v, %v", at, summary, all)
			} else if err != nil && !strings.Contains(err.Error(), path) {
				t.Fatalf("byte %d changed: %v", at, err)
			}
		}
	}
}

// handMade writes a file with one page, which claims to have a size.
func handMade(t *testing.T, version, summary string, size uint64) []byte {
	var out bytes.Buffer
	w := writer{zip.NewWriter(&out), sha256.New()}
	check(t, w.add(versionEntry, zip.Store, []byte(version)))
	check(t, w.add(summaryEntry, zip.Store, []byte(summary)))
	const name = "tables/t/@00"
	addName(w.names, name)
	_, err := w.archive.CreateRaw(&zip.FileHeader{Name: name, UncompressedSize64: size})
	check(t, err)
	check(t, w.add(checksumEntry, zip.Store, hex.AppendEncode(nil, w.names.Sum(nil))))
	check(t, w.archive.Close())
	return out.Bytes()
}

func TestRefusalsSayWhy(t *testing.T) {
	whole := sample(t)
	for want, content := range map[string][]byte{
		"is not a job file":         []byte(`{"ranks": 8, "events": 41230, "callpaths": []}`),
		"is damaged or cut short":   whole[:len(whole)/2],
		"newer longpole":            handMade(t, fmt.Sprint(version+1), "of another kind", 0),
		"and the limit is":          handMade(t, "1", "{}", 1<<50),
		io.ErrUnexpectedEOF.Error(): handMade(t, "1", "{}", maxPage),
		"impossible counts":         handMade(t, "1", `{"ranks": 9000000000}`, 0),
	} {
		if _, _, err := load(t, tempPath(t), content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := Open(t.TempDir()); err == nil || !strings.Contains(err.Error(), "is not a job file") {
		t.Errorf("a directory: %v", err)
	}
}

// The file was written from examples/hidden-cause-8 by the first version. Never write it again.
func TestFirstVersionStillOpens(t *testing.T) {
	f, err := Open(filepath.Join("testdata", "version1.longpole"))
	check(t, err)
	defer func() { check(t, f.Close()) }()
	tree, err := result.ReadCallTree(f)
	check(t, err)
	var cells []string
	check(t, result.ReadRowsFrom(f, result.CellTable("late_sender"), 4, func(c result.Cell) error {
		cells = append(cells, fmt.Sprintf("%s on %d: %.3f", tree[c.Path].Name, c.Rank, c.Value))
		return nil
	}))
	if want := []string{"MPI_Recv on 4: 4.205", "MPI_Recv on 5: 4.406"}; f.Summary.Events != 1240 || !slices.Equal(cells, want) {
		t.Errorf("got %d events and %q", f.Summary.Events, cells)
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(sample(f))
	path := tempPath(f)
	f.Fuzz(func(t *testing.T, content []byte) {
		if _, _, err := load(t, path, content); err != nil && !strings.Contains(err.Error(), path) {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
