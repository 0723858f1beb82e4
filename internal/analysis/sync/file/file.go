// Package file is the unit of I/O. It has the scan count time and bytes, and asks the
// reader for the collective calls on files, which package collective then combines.
package file

import "longpole/internal/analysis/scan"

// Kind is what the scan does with files.
var Kind = scan.Kind{New: func(e *scan.Env) scan.Unit {
	e.CountFiles()
	return nil
}}
