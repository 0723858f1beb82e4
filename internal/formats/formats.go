// Package formats opens a trace in whichever format it has, and explains a path that is not one.
package formats

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"longpole/internal/otf2"
	"longpole/internal/trace"
)

const whatToGive = "give an OTF2 anchor file, such as traces.otf2, or the directory that holds it"

// Open opens the trace at path, which is an anchor file or a directory that holds exactly one.
func Open(path string) (trace.Trace, error) {
	info, err := stat(path)
	if err == nil && info.IsDir() {
		if path, err = findAnchor(path); err == nil {
			info, err = stat(path)
		}
	}
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is %s, not a trace file: %s", path, describeMode(info.Mode()), whatToGive)
	}
	head, err := readHead(path)
	if err != nil {
		return nil, cannotRead(path, err)
	}
	if !otf2.IsAnchor(head) {
		return nil, explainFile(path, head)
	}
	return otf2.Open(path)
}

func stat(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case path == "":
		return nil, errors.New("the path of the trace is empty: " + whatToGive)
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: %w; %s", path, fs.ErrNotExist, whatToGive)
	case err != nil:
		return nil, cannotRead(path, err)
	}
	return info, nil
}

func cannotRead(path string, err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return fmt.Errorf("%s cannot be read: %w", path, err)
}

// readHead returns enough of a file to tell its format.
func readHead(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, 512))
}
