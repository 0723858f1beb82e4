package format

import (
	"bytes"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"longpole/internal/format/nsight"
	"longpole/internal/format/otf2"
	"longpole/internal/format/sion"
	"longpole/internal/source/files"
)

const profileAdvice = "which has totals but no events: record again with SCOREP_ENABLE_TRACING=true"

func describeMode(mode fs.FileMode) string {
	switch {
	case mode&fs.ModeNamedPipe != 0:
		return "a pipe"
	case mode&fs.ModeSocket != 0:
		return "a socket"
	case mode&fs.ModeDevice != 0:
		return "a device"
	}
	return "a directory or a special file"
}

// explainFile says what a file is, given that it is not a trace.
func explainFile(system files.System, path string, head []byte) error {
	if nsight.IsReport(path) {
		return fmt.Errorf("%s is a report of Nsight Systems, which only that can read. %s", path, nsight.ExportAdvice([]string{path}))
	}
	switch extension := filepath.Ext(path); extension {
	case ".cubex", ".cube":
		if anchor, err := findAnchor(system, files.Dir(path)); err == nil {
			return fmt.Errorf("%s is a Cube profile, not a trace: give the trace beside it, %s", path, anchor)
		}
		return fmt.Errorf("%s is a Cube profile, %s", path, profileAdvice)
	case ".def", ".evt", otf2.RankMapExtension:
		for _, name := range []string{strings.TrimSuffix(path, extension), files.Dir(path)} {
			if anchor, ok := anchorOf(system, name); ok {
				return fmt.Errorf("%s is only one part of an OTF2 archive: give its anchor file, %s", path, anchor)
			}
		}
		if sion.Recognises(head) {
			return fmt.Errorf("%s is a SION container of an OTF2 archive that has no anchor file: %s", path, otf2.NothingToRecover)
		}
		if bytes.HasPrefix(head, []byte{3}) {
			return fmt.Errorf("%s is only one part of an OTF2 archive: %s", path, whatToGive)
		}
	case ".pcf", ".row":
		return fmt.Errorf("%s has only the names for a Paraver trace: give the .prv file that it belongs to", path)
	case ".mpit", ".mpits":
		return fmt.Errorf("%s is an intermediate file of Extrae: merge them with mpi2prv -f TRACE.mpits -o run.prv, and give run.prv", path)
	case ".otf":
		return fmt.Errorf("%s is in the first Open Trace Format, which is not supported: record again in OTF2", path)
	}
	what, advice := describeContent(head)
	return fmt.Errorf("%s is not a trace, but %s: %s", path, what, advice)
}

// signatures are the files most often mistaken for a trace, by how they start.
var signatures = []struct {
	magic, what, advice string
}{
	{"\xfd7zXZ", "an xz file", unpackAdvice},
	{"7z\xbc\xaf\x27\x1c", "a 7-Zip file", unpackAdvice},
	{"\x7fELF", "a program", "run it under a recorder, such as Score-P, and give the trace that this writes"},
	{"version https://git-lfs", "a Git LFS pointer", "fetch its content with git lfs pull"},
}

var unpackAdvice = "unpack it, and " + whatToGive

const (
	utf16Text   = "UTF-16 text, as PowerShell writes"
	utf16Advice = "convert it with iconv -f UTF-16 -t UTF-8"
)

func isUTF16(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff"))
}

func describeContent(head []byte) (what, advice string) {
	for _, s := range signatures {
		if bytes.HasPrefix(head, []byte(s.magic)) {
			return s.what, s.advice
		}
	}
	switch lower := bytes.ToLower(head); {
	case len(head) == 0:
		return "an empty file", "if it was copied, copy it again; if the run was killed, record again"
	case isUTF16(head):
		return utf16Text, utf16Advice
	case bytes.Contains(lower, []byte("<html")), bytes.Contains(lower, []byte("<!doctype html")):
		return "a web page", "if it was downloaded, the download failed"
	case utf8.Valid(head) && !bytes.ContainsAny(head, "\x00\x03"):
		return "a text file", whatToGive
	}
	return "a file in an unknown format", whatToGive
}
