package format

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/source/files"
	"longpole/internal/trace"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// enterScene makes the working directory one with a trace in "runs/a", and all that is mistaken for one.
func enterScene(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, dir := range []string{"runs/a", "runs/b", "one/down", "no-events"} {
		a, err := otf2write.Create(dir, otf2write.Options{Processes: make([]trace.Process, 2)})
		check(t, err)
		check(t, a.Close())
	}
	anchor, err := os.ReadFile("runs/a/traces.otf2")
	check(t, err)
	for path, content := range map[string]string{
		"runs/a/._traces.otf2": "attributes", "runs/a/profile.cubex": "", "runs/a/renamed": string(anchor),
		"two/x.otf2": "", "two/y.otf2": "", "profiled/profile.cubex": "", "killed/traces/0.evt": "\x03B", "plain/notes.txt": "text",
		"page/traces.otf2": "<!DOCTYPE HTML>", "zero/traces.otf2": "", "plain/run.tgz": "\x1f\x8b\x08", "plain/noise": "\x00\xff",
		"plain/wide":        "\xff\xfe#\x00P\x00",
		"sion/traces/0.evt": "sion",
	} {
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, []byte(content), 0o644))
	}
	check(t, os.RemoveAll("no-events/traces"))
	check(t, os.Mkdir("piped", 0o755))
	check(t, syscall.Mkfifo("piped/traces.otf2", 0o600))
}

func TestOpenTakesAnAnchorOrItsDirectory(t *testing.T) {
	enterScene(t)
	for _, path := range []string{"runs/a", "runs/a/", "runs/a/traces.otf2"} {
		tr, err := Open(path)
		check(t, err)
		if d := tr.Definitions(); d.Path != "runs/a/traces.otf2" || len(d.Processes) != 2 {
			t.Errorf("%s opens %s, with %d ranks", path, d.Path, len(d.Processes))
		}
	}
}

func TestOpenExplainsWhatIsNotATrace(t *testing.T) {
	enterScene(t)
	for path, want := range map[string]string{
		"":                       "path of the trace is empty",
		"nowhere":                "does not exist; give an OTF2 anchor file",
		"plain":                  "holds no trace: give an OTF2 anchor file",
		"plain/notes.txt/x":      "cannot be read: not a directory",
		"two":                    "holds 2 traces: give one of two/x.otf2, two/y.otf2",
		"one":                    "a level down: give one/down/traces.otf2",
		"runs":                   "give one of runs/a/traces.otf2, runs/b/traces.otf2",
		"runs/a/traces":          "give its anchor file, runs/a/traces.otf2",
		"runs/a/traces.def":      "give its anchor file, runs/a/traces.otf2",
		"runs/a/traces/1.evt":    "give its anchor file, runs/a/traces.otf2",
		"runs/a/profile.cubex":   "Cube profile, not a trace: give the trace beside it, runs/a/traces.otf2",
		"runs/a/renamed":         "call it NAME.otf2",
		"profiled":               "SCOREP_ENABLE_TRACING=true",
		"profiled/profile.cubex": "SCOREP_ENABLE_TRACING=true",
		"killed":                 "no anchor file",
		"killed/traces/0.evt":    "only one part of an OTF2 archive",
		"no-events":              "no-events/traces is missing",
		"sion":                   "killed before it wrote its definitions",
		"sion/traces":            "nothing can be recovered",
		"sion/traces/0.evt":      "nothing can be recovered",
		"page":                   "page/traces.otf2 is not a trace, but a web page",
		"zero":                   "an empty file",
		"plain/notes.txt":        "a text file",
		"plain/run.tgz":          "a gzip file",
		"plain/wide":             "iconv -f UTF-16",
		"plain/noise":            "unknown format",
		"piped":                  "piped/traces.otf2 is a pipe",
		os.DevNull:               "is a device",
	} {
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), path) {
			t.Errorf("%q: got %v, want the path and %q", path, err, want)
		}
	}
	if _, err := Open("nowhere"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v is not fs.ErrNotExist", err)
	}
}

func TestNamesInUTF16AreNotTakenForMissing(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.WriteFile("run.pcf", []byte("\xff\xfeS\x00"), 0o644))
	if _, err := openBeside(files.Local{}, "run.pcf"); err == nil || !strings.Contains(err.Error(), "iconv") {
		t.Errorf("got %v, want advice to convert the file", err)
	}
}
