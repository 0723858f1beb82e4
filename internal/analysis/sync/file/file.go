// Package file is the unit of I/O. It only asks the reader for the events of files: the scan
// counts their bytes, and package collective combines those that are collective.
package file

import (
	"longpole/internal/analysis/scan"
	"longpole/internal/trace"
)

// Kind is what the scan does with files.
var Kind = scan.Kind{New: func(e *scan.Env) scan.Unit {
	trace.WithFiles(e.Reader)
	return nil
}}
