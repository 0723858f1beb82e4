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

const whatToGive = "give an OTF2 anchor file, such as traces.otf2, a Paraver .prv file, a PVM trace, or the directory that holds it"

// headSize is enough of a file to tell its format.
const headSize = 512

// Open opens the trace at path, which is an anchor file or a directory that holds exactly one.
func Open(path string) (trace.Trace, error) { return OpenIn(files.Local{}, path) }

// OpenIn is Open for any file system. For an archive or a one-file trace, it returns a *Packed.
func OpenIn(system files.System, path string) (trace.Trace, error) {
	path, err := Find(system, path)
	if err != nil {
		return nil, err
	}
	return otf2.OpenIn(system, path)
}

// Find returns the file that OpenIn would start from, having read only its first bytes.
func Find(system files.System, path string) (string, error) {
	mode, err := typeOf(system, path)
	if err == nil && mode.IsDir() {
		if path, err = findAnchor(system, path); err == nil {
			mode, err = typeOf(system, path)
		}
	}
	if err != nil {
		return "", err
	}
	if !mode.IsRegular() {
		return "", fmt.Errorf("%s is %s, not a trace file: %s", path, describeMode(mode), whatToGive)
	}
	head, err := files.Head(system, path, headSize)
	if err != nil {
		return "", cannotRead(path, err)
	}
	if otf2.IsAnchor(head) {
		return path, nil
	}
	packing := packingOf(path, head)
	if oneFile := oneFileIn(system, path, packing); packing != "" || oneFile != nil {
		return "", &Packed{Path: path, Packing: packing, OneFile: oneFile}
	}
	return "", explainFile(system, path, head)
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
