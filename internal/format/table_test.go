package format

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"longpole/internal/source/files"
)

// samples has, for each format, the start of its first file, and the names of a trace's files.
var samples = map[string]struct {
	head  string
	names []string
}{
	"an OTF2 archive":       {"\x03BOTF2\x00", []string{"run.otf2", "run.def", "run/0.def", "run/0.evt"}},
	"a Paraver trace":       {"#Paraver (01/01/2020 at 10:00):9_ns:1(1):1:1(1:1)\n", []string{"run.prv", "run.pcf", "run.row.gz"}},
	"a PVM trace":           {"SDDFA\n", []string{"run.sddf"}},
	"a recording's journal": {"LPJRNL01", []string{"journal/0-of-2", "journal/1-of-2", "journal/exclude"}},
	// found_test.go has the tests of a format that is found by content.
	"a PyTorch profiler trace":    {`{"schemaVersion": 1`, nil},
	"an export of Nsight Systems": {"SQLite format 3\x00", nil},
}

func TestEveryRowIsComplete(t *testing.T) {
	for _, f := range formats {
		if f.Give == "" || f.Recognises == nil || (f.Open == nil) == (f.Split == nil) || f.Parts != nil && f.Split == nil || f.PerRank && f.Parts == nil {
			t.Errorf("%s lacks a field, or has two that exclude each other: %+v", f.Name, *f)
		}
		for _, pattern := range append([]string{f.Anchor}, f.Companions...) {
			if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
				t.Errorf("%s has the pattern %q: %v", f.Name, pattern, err)
			}
		}
		for _, other := range formats {
			if other.Recognises([]byte(samples[f.Name].head)) != (other == f) {
				t.Errorf("the sample of %s is missing, or %s is wrong about it", f.Name, other.Name)
			}
		}
	}
}

func TestEveryFormatIsFoundInADirectoryAndInAnArchive(t *testing.T) {
	for _, f := range formats {
		if f.Confirms != nil {
			continue
		}
		t.Chdir(t.TempDir())
		sample := samples[f.Name]
		all := append([]string{"notes.txt", "other.def", "run.log", "run/core", "journal/exited", "._run.otf2"}, sample.names...)
		for _, name := range all {
			check(t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(sample.head), 0o600)))
		}
		found, anchor, _ := Identify(files.Local{}, ".")
		paths, err := f.Files(files.Local{}, anchor)
		if found != f || err != nil || !slices.Equal(paths, sample.names) {
			t.Errorf("%s is found as %+v, with %v (%v)", f.Name, found, paths, err)
		}
		if byContent, _, _ := Identify(files.Local{}, "notes.txt"); byContent != f {
			t.Errorf("under another name, %s is %+v", f.Name, byContent)
		}
		// An archive may have been packed from inside the trace's own directory.
		for _, top := range []string{"", "journal/"} {
			var names, want []string
			for _, name := range all {
				if names = append(names, strings.TrimPrefix(name, top)); slices.Contains(sample.names, name) {
					want = append(want, names[len(names)-1])
				}
			}
			_, members, err := Choose("x.tar", names, nil)
			if err != nil || !slices.Equal(members, want) || slices.ContainsFunc(members, func(name string) bool { return !IsPart(name) }) {
				t.Errorf("of %s an archive keeps %v (%v), want %v", f.Name, members, err, want)
			}
		}
	}
}
