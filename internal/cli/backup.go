package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"longpole/internal/text"
	"longpole/storage"
)

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Write every stored job to one file",
		Long: `Write every stored job to one file, or with - to standard output.

FILE is replaced only if it is a backup. If it has a job that is now damaged, it is kept,
and the other jobs go to FILE.incomplete. A service goes on working meanwhile, and gives
a backup only to an administrator.`,
		Example: `  longpole backup monday.backup
  longpole backup monday.backup --server https://longpole.example.org`,
		Args: arguments("FILE"),
		RunE: action(func(ctx context.Context, args []string) error { return a.backUp(ctx, args[0]) }),
	}
}

func (a *app) backUp(ctx context.Context, path string) (err error) {
	if path == "-" && terminalWidth(os.Stdout) > 0 {
		return errors.New("a backup is not text; name a file, or send it into a pipe")
	}
	var contents storage.BackupContents
	write := func(to io.Writer) error {
		return a.readBackup(ctx, func(from io.Reader) (err error) {
			contents, err = storage.CheckBackup(io.TeeReader(from, interruptible{ctx, to}))
			return err
		})
	}
	var aside string
	if isStdout(path) || isStream(path) {
		err = writeOutput(path, write)
	} else if err = checkReplaceable(path, nil); err == nil {
		err = writeFile(path, 0o600, func(target string, to io.Writer) (string, error) {
			if err := write(to); err != nil {
				return "", err
			}
			name, err := nameForBackup(target, contents.Lost)
			if name != target {
				aside = fmt.Sprintf("\n%s is kept, as it may have the only good copy, and the new backup is %s; `longpole restore %[1]s` repairs the store", path, name)
			}
			return name, err
		})
	}
	if err != nil {
		return err
	}
	if len(contents.Lost) > 0 {
		return fmt.Errorf("the backup has %s, but lacks those that could not be read:\n%s%s",
			text.Plural(len(contents.Jobs), "job"), strings.Join(slices.Sorted(maps.Values(contents.Lost)), "\n"), aside)
	}
	notify("backed up " + text.Plural(len(contents.Jobs), "job"))
	return nil
}

var errOnlyCopy = errors.New("it may have the only good copy of a job")

// nameForBackup returns path, or a name beside it if the backup that is there has one of the lost jobs.
func nameForBackup(path string, lost map[string]string) (string, error) {
	for name, n := path, 1; ; n++ {
		if err := checkReplaceable(name, lost); !errors.Is(err, errOnlyCopy) {
			return name, err
		}
		if name = path + ".incomplete"; n > 1 {
			name += fmt.Sprint("-", n)
		}
	}
}

// checkReplaceable returns nil if there is no file at path, an empty one, or a backup without any of the lost jobs.
func checkReplaceable(path string, lost map[string]string) error {
	if info, err := os.Stat(path); err != nil || (info.Mode().IsRegular() && info.Size() == 0) {
		return nil // Writing says what is wrong with the path.
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		defer func() { _ = file.Close() }()
		err = storage.CheckBackupFormat(io.NewSectionReader(file, 0, math.MaxInt64))
	}
	if err != nil {
		return fmt.Errorf("will not replace %s: %w; remove it, or name another file", path, err)
	}
	if len(lost) == 0 {
		return nil
	}
	older, err := storage.CheckBackup(bufio.NewReader(file))
	if err != nil || slices.ContainsFunc(older.Jobs, func(id string) bool { return lost[id] != "" }) {
		return errOnlyCopy
	}
	return nil
}

// readBackup gives read a backup of the server's store or of the local one.
func (a *app) readBackup(ctx context.Context, read func(io.Reader) error) error {
	client, err := a.connect()
	if err != nil {
		return err
	}
	if client != nil {
		body, err := client.Backup(ctx)
		if err != nil {
			return err
		}
		return errors.Join(read(body), body.Close())
	}
	// Opening would make a store, and so a good backup of a mistyped name.
	if err := storage.CheckExists(a.store); err != nil {
		return err
	}
	return a.withStore(ctx, func(store *storage.Store) error {
		r, w := io.Pipe()
		defer func() { _ = r.Close() }()
		go func() { w.CloseWithError(store.Backup(ctx, w)) }()
		return read(r)
	})
}

func (a *app) restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Add the jobs of a backup to the store",
		Long: `Add the jobs of a backup, or with - of standard input, to the store.

Jobs that the store already has are kept as they are, unless they are damaged. A backup
that is cut short or damaged adds nothing. A service that holds the store must be stopped first.`,
		Example: "  longpole restore monday.backup --store /var/lib/longpole",
		Args:    arguments("FILE"),
		RunE: action(func(ctx context.Context, args []string) (err error) {
			if a.server != "" || storage.Served(a.store) != nil {
				return errors.New("cannot restore into a running service: stop it, and name its store with --store")
			}
			file := os.Stdin
			if args[0] != "-" {
				if file, err = os.Open(args[0]); err != nil {
					return err
				}
				defer func() { _ = file.Close() }()
			}
			return a.withStore(ctx, func(store *storage.Store) error { return restore(ctx, store, file) })
		}),
	}
}

func restore(ctx context.Context, store *storage.Store, file *os.File) error {
	restored, err := store.Restore(ctx, bufio.NewReader(file))
	if err != nil {
		return fmt.Errorf("cannot restore from %s: %w", file.Name(), err)
	}
	for _, cause := range slices.Sorted(maps.Values(restored.Lost)) {
		notify("warning: the backup lacks a job: " + cause)
	}
	for _, id := range restored.Repaired {
		notify("repaired job " + id + ", which was damaged")
	}
	notify(fmt.Sprintf("restored %s; the store already had %d of the backup's", text.Plural(restored.Written, "job"), len(restored.Jobs)-restored.Written))
	return nil
}
