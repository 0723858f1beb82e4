// Package format opens a trace in whichever format it has, and explains a path that is not one.
package format

import (
	"errors"
	"fmt"
	"io/fs"

	"longpole/internal/format/otf2"
	"longpole/internal/source/files"
	"longpole/internal/trace"
)

// headSize is enough of a file to tell its format.
const headSize = 512

// Open opens the trace at path, which is an anchor file or a directory that holds exactly one.
func Open(path string) (trace.Trace, error) { return OpenIn(files.Local{}, path) }

// OpenIn is Open for any file system. For an archive or a trace that must be split, it returns a *Packed.
func OpenIn(system files.System, path string) (trace.Trace, error) {
	format, path, err := Identify(system, path)
	if err != nil {
		return nil, err
	}
	return format.Open(system, path)
}

// Find returns the file that OpenIn would start from, having read only its first bytes.
func Find(system files.System, path string) (string, error) {
	_, path, err := Identify(system, path)
	return path, err
}

// Identify is Find with the file's format. It returns both along with a *Packed, too.
func Identify(system files.System, path string) (*Format, string, error) {
	var directory string
	mode, err := typeOf(system, path)
	if err == nil && mode.IsDir() {
		directory = path
		if path, err = findAnchor(system, path); err == nil {
			mode, err = typeOf(system, path)
		}
	}
	if err != nil {
		return nil, "", err
	}
	if !mode.IsRegular() {
		return nil, "", fmt.Errorf("%s is %s, not a trace file: %s", path, describeMode(mode), whatToGive)
	}
	if otf2.StandsForAnchor(system, path) {
		return otf2Format, path, nil
	}
	head, err := files.Head(system, path, headSize)
	if err != nil {
		return nil, "", cannotRead(path, err)
	}
	packing := packingOf(path, head)
	format := formatOf(system, path, packing, head)
	if format != nil && format.Confirms != nil {
		found := examineFile(system, path)
		if format = found.Format; found.Instead != "" {
			return nil, "", found.refusal(path)
		}
	}
	switch {
	case format != nil:
		if path = format.follow(system, path); format.Open != nil {
			return format, path, nil
		}
	case packing == "":
		return nil, "", explainFile(system, path, head)
	}
	return format, path, &Packed{Path: path, Packing: packing, Format: format, Directory: directory}
}

// follow returns the target of a link if the trace's other files lie there. They lie beside the link if each has one of its own.
func (f *Format) follow(system files.System, path string) string {
	links, ok := system.(files.Links)
	if !ok {
		return path
	}
	if target := links.Target(path); target != path {
		// Whatever cannot be listed shows when the trace is read.
		here, _ := f.Files(system, path)
		if there, _ := f.Files(system, target); len(there) > len(here) {
			return target
		}
	}
	return path
}

func typeOf(system files.System, path string) (fs.FileMode, error) {
	mode, err := system.Type(path)
	switch {
	case path == "":
		return 0, errors.New("the path of the trace is empty: " + whatToGive)
	case errors.Is(err, fs.ErrNotExist):
		return 0, fmt.Errorf("%s: %w; %s", path, fs.ErrNotExist, whatToGive)
	case err != nil:
		return 0, cannotRead(path, err)
	}
	return mode, nil
}

func cannotRead(path string, err error) error {
	return fmt.Errorf("%s cannot be read: %w", path, files.Cause(err))
}
