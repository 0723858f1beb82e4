package nsight

import (
	"bytes"
	"io"
	"slices"
	"strings"

	"longpole/internal/source/files"
	"longpole/internal/text"
)

// Extension is an export's usual one.
const Extension = ".sqlite"

const magic = "SQLite format 3\x00"

// Recognises reports whether a file starts as an SQLite database.
func Recognises(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }

// Confirms tells an export from other databases by the name of its first table. A cut file passes, to be refused as such.
func Confirms(content io.Reader) (is bool, instead string) {
	const piece, farthest = 64 << 10, 256 << 20
	buffer := make([]byte, len(stringTable)+piece)
	var declared, size int64
	for size < farthest {
		n, err := io.ReadFull(content, buffer[len(stringTable):])
		if size == 0 {
			declared = declaredSize(buffer[len(stringTable):])
		}
		if size += int64(n); bytes.Contains(buffer, []byte(stringTable)) || err != nil && size < declared {
			return true, ""
		} else if err != nil {
			break
		}
		copy(buffer, buffer[piece:])
	}
	return false, "an SQLite database that is no export of Nsight Systems: give what nsys export --type sqlite writes"
}

// IsReport reports whether a file has the name of a report, as nsys profile writes one. Older versions use the second extension.
func IsReport(path string) bool {
	return strings.HasSuffix(path, ".nsys-rep") || strings.HasSuffix(path, ".qdrep")
}

// Reports returns those among some files.
func Reports(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !IsReport(path) })
}

// ExportAdvice ends in the shell's command that exports the reports in a directory, or the only one.
func ExportAdvice(reports []string) string {
	stem := reports[0][:strings.LastIndexByte(reports[0], '.')]
	if len(reports) == 1 {
		return "Export it, and give the result: " + text.Command([]string{"nsys", "export", "--type", "sqlite", "--output", stem + Extension, reports[0]})
	}
	pattern := text.Command([]string{files.Dir(stem)}) + "/*" + reports[0][len(stem):]
	return "Export them, and give the directory: for f in " + pattern + `; do nsys export --type sqlite --output "${f%.*}` + Extension + `" "$f"; done`
}
