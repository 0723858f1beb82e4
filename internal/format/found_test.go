package format

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"

	"longpole/internal/format/split"
	"longpole/internal/source/files"
)

const (
	anOperator     = `{"ph": "X", "cat": "cpu_op", "name": "a", "pid": 1, "tid": 1, "ts": 0, "dur": 1}`
	executionTrace = `{"schema": "1.0.1", "pid": 1, "nodes": [{"id": 1}]}`
)

func profileOf(rank string) string {
	return `{"mine": "` + strings.Repeat("x", 4*headSize) + `", "distributedInfo": {"rank": ` + rank + `}, "traceEvents": [` + anOperator + `]}`
}

func gzipped(t *testing.T, text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write([]byte(text))
	check(t, errors.Join(err, w.Close()))
	return out.String()
}

func enterProfiles(t *testing.T) map[string]string {
	t.Chdir(t.TempDir())
	whole := gzipped(t, profileOf("0"))
	contents := map[string]string{
		"run/a.json.gz": gzipped(t, profileOf("0")), "run/b.json": profileOf("1"), "run/third": profileOf("2"),
		"run/case.json": `{"runtime": 1}`, "run/et.pt.trace.json": executionTrace, "run/notes.txt": "text",
		"odd/trace_0": `{"traceEvents": [` + anOperator + `]}`, "et/0.json.gz": gzipped(t, executionTrace),
		"viewer/x.json": `{"traceEvents": [{"ph": "X", "cat": "v8", "ts": 0, "dur": 1}]}`, "deep/run/0.json": profileOf("0"),
		"cut/0.json.gz": whole[:len(whole)-12], "cut/1.json.gz": "",
		"mixed/run.sddf": "SDDFA\n", "mixed/export.json": profileOf("0"),
	}
	for name, content := range contents {
		check(t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(content), 0o600)))
	}
	return contents
}

func TestProfilesAreFoundByContent(t *testing.T) {
	enterProfiles(t)
	for given, want := range map[string]string{
		"run": "run: run/a.json.gz run/b.json run/third", "run/a.json.gz": "run/a.json.gz: run/a.json.gz", "run/third": "run/third: run/third",
		"odd": "odd: odd/trace_0", "cut": "cut: cut/0.json.gz", "mixed": "mixed/run.sddf: mixed/run.sddf",
	} {
		_, err := Find(files.Local{}, given)
		packed, ok := errors.AsType[*Packed](err)
		if !ok {
			t.Fatalf("%s: %v", given, err)
		}
		parts, err := packed.Parts(t.Context(), split.Input{Files: files.Local{}})
		check(t, err)
		got := packed.Name() + ":"
		for _, part := range parts {
			got += " " + part.Path
		}
		if got != want {
			t.Errorf("%s is %q, want %q", given, got, want)
		}
	}
}

func TestOtherJSONIsExplained(t *testing.T) {
	enterProfiles(t)
	for given, want := range map[string]string{
		"run/et.pt.trace.json": "is not a trace, but an execution trace (Chakra)", "et": "et/0.json.gz is not a trace, but an execution trace (Chakra)",
		"viewer": "that PyTorch's profiler did not write", "run/case.json": "a text file", "deep": "a level down: give deep/run",
	} {
		if _, err := Open(given); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", given, err, want)
		}
	}
}

func TestProfilesAreChosenInAnArchive(t *testing.T) {
	contents, found := enterProfiles(t), map[string]Finding{}
	for name, content := range contents {
		found[name] = Examine(name, strings.NewReader(content))
	}
	for dirs, want := range map[string]string{
		"run et viewer": "run/a.json.gz run/b.json run/third", "run odd": "x.tar holds 2 traces, in odd, run", "et": "x.tar holds no trace: et/0.json.gz is not",
	} {
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(contents)), func(name string) bool { return !slices.Contains(strings.Fields(dirs), files.Dir(name)) })
		_, members, err := Choose("x.tar", names, found)
		if got := strings.Join(members, " "); got != want && (err == nil || !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("of %s an archive keeps %q (%v), want %q", dirs, got, err, want)
		}
	}
}
