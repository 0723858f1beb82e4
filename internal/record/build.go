package record

import (
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"longpole/internal/staging"
)

//go:embed lib
var sources embed.FS

// Header is longpole.h.
//
//go:embed longpole.h
var Header string

// shimName is preloaded, and loads recorderName from beside itself.
const shimName, recorderName = "liblongpole.so", "liblongpole-recorder.so"

// compiler is a command with its first arguments.
type compiler []string

func (c compiler) run(ctx context.Context, dir string, args ...string) error {
	cmd := exec.CommandContext(ctx, c[0], slices.Concat(c[1:], args)...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		const shown = 2000
		err = fmt.Errorf("%s cannot build the recorder: %w\n%s", strings.Join(c, " "), err, output[:min(len(output), shown)])
	}
	return err
}

// mpiHeader returns the mpi.h that the compiler finds, preprocessed.
func (c compiler) mpiHeader(ctx context.Context) ([]byte, error) {
	cmd := exec.CommandContext(ctx, c[0], slices.Concat(c[1:], []string{"-E", "-dD", "-include", "mpi.h", "-x", "c", os.DevNull})...)
	mpi, err := cmd.Output()
	if failed := (*exec.ExitError)(nil); errors.As(err, &failed) {
		return nil, fmt.Errorf("%s does not compile MPI programs; name a C compiler that does with --cc\n%s", strings.Join(c, " "), failed.Stderr)
	}
	return mpi, err
}

var declaredCall = regexp.MustCompile(`\bPMPI_(\w+)\s*\(`)

// libraryHeader has a macro for each call that mpi.h declares, for IF_HAS in lib/calls.h.
// MPI_VERSION does not tell: Open MPI 5 says 3.1, and has most of MPI 4.
func libraryHeader(mpi []byte) (header []byte) {
	for _, call := range declaredCall.FindAllSubmatch(mpi, -1) {
		header = fmt.Appendf(header, "#define HAS_%s ,\n", call[1])
	}
	return header
}

// fingerprint differs between two builds that may differ. The compiler's name does not
// tell, as environment modules change the MPI behind it, but the mpi.h that it finds does.
func (c compiler) fingerprint(mpi []byte) (string, error) {
	hash := sha256.New()
	hash.Write(fmt.Appendf(nil, "%s%q", mpi, c))
	err := fs.WalkDir(sources, "lib", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		source, err := sources.ReadFile(path)
		hash.Write(source)
		return err
	})
	return fmt.Sprintf("%x", hash.Sum(nil)[:8]), err
}

// Build returns the library to preload, and compiles it into the cache if it is not there.
// cc is a command, perhaps with arguments, and means mpicc if empty.
func Build(ctx context.Context, cc, cache string, notify func(string)) (string, error) {
	c := compiler(strings.Fields(cmp.Or(strings.TrimSpace(cc), "mpicc")))
	path, err := exec.LookPath(c[0])
	if err != nil {
		return "", fmt.Errorf("the recorder is built with the program's MPI compiler, but %s was not found: "+
			"load your MPI's module, or name its C compiler with --cc", c[0])
	}
	if c[0], err = filepath.Abs(path); err != nil {
		return "", err
	}
	mpi, err := c.mpiHeader(ctx)
	if err != nil {
		return "", err
	}
	key, err := c.fingerprint(mpi)
	if err != nil {
		return "", err
	}
	dir, err := filepath.Abs(filepath.Join(cache, "recorder-"+key))
	if err != nil {
		return "", err
	}
	if strings.ContainsAny(dir, " :") {
		return "", fmt.Errorf("LD_PRELOAD cannot name a library in %q, which has a space or a colon: choose another --cache", cache)
	}
	shim := filepath.Join(dir, shimName)
	if isBuilt(dir) {
		return shim, nil
	}
	notify("building the recorder with " + c[0] + ", once")
	return shim, c.install(ctx, dir, mpi)
}

func isBuilt(dir string) bool {
	_, noShim := os.Stat(filepath.Join(dir, shimName))
	_, noRecorder := os.Stat(filepath.Join(dir, recorderName))
	return noShim == nil && noRecorder == nil
}

// install builds aside and then renames, so that jobs which start together may all do so.
func (c compiler) install(ctx context.Context, dir string, mpi []byte) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return fmt.Errorf("%w; choose another --cache", err)
	}
	work, remove, err := staging.Mkdir(dir)
	if err != nil {
		return fmt.Errorf("%w; choose another --cache", err)
	}
	defer remove()
	if err := os.CopyFS(work, sources); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(work, "lib", "library.h"), libraryHeader(mpi), 0o600); err != nil {
		return err
	}
	files, err := fs.Glob(sources, "lib/*.c")
	if err != nil {
		return err
	}
	flags := []string{"-std=gnu11", "-O2", "-fPIC", "-shared", "-pthread", "-fvisibility=hidden", "-fasynchronous-unwind-tables"}
	ofShim := func(file string) bool { return strings.HasPrefix(file, "lib/shim") }
	shim := slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !ofShim(file) })
	var builds errgroup.Group
	for name, args := range map[string][]string{
		// The wrapper adds the MPI library, which the shim must not bring into every process.
		shimName: slices.Concat([]string{"-Wl,--as-needed"}, shim, []string{"-ldl"}),
		// An unwinder of its own shares no lock with the program's exceptions.
		recorderName: append(slices.DeleteFunc(files, ofShim), "-static-libgcc", "-ldl", "-lrt"),
	} {
		builds.Go(func() error {
			if err := c.run(ctx, work, slices.Concat(flags, []string{"-o", name}, args)...); err != nil {
				return err
			}
			return os.Rename(filepath.Join(work, name), filepath.Join(dir, name))
		})
	}
	return builds.Wait()
}
