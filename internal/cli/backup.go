package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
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

A service goes on working meanwhile, and gives a backup only to an administrator.`,
		Example: `  longpole backup monday.backup
  longpole backup monday.backup --server https://longpole.example.org`,
		Args: arguments("FILE"),
		RunE: action(func(ctx context.Context, args []string) error {
			if args[0] == "-" && terminalWidth(os.Stdout) > 0 {
				return errors.New("a backup is not text; name a file, or send it into a pipe")
			}
			var contents storage.BackupContents
			err := writePrivately(args[0], func(to io.Writer) error {
				return a.readBackup(ctx, func(from io.Reader) (err error) {
					contents, err = storage.CheckBackup(io.TeeReader(from, interruptible{ctx, to}))
					return err
				})
			})
			if err != nil {
				return err
			}
			if len(contents.Lost) > 0 {
				return fmt.Errorf("the backup has %s, but lacks those that could not be read:\n%s", text.Plural(len(contents.Jobs), "job"), strings.Join(contents.Lost, "\n"))
			}
			notify("backed up " + text.Plural(len(contents.Jobs), "job"))
			return nil
		}),
	}
}

// writePrivately is writeOutput for a file that, like the store, only its owner may read.
func writePrivately(path string, write func(io.Writer) error) error {
	defer syscall.Umask(syscall.Umask(0o077))
	return writeOutput(path, write)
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
	if _, err := os.Stat(a.store); err != nil {
		return fmt.Errorf("there is no store to back up: %w", err)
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

Jobs that the store already has are kept as they are. A backup that is cut short
or damaged adds nothing. A service that holds the store must be stopped first.`,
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
	contents, added, err := store.Restore(ctx, bufio.NewReader(file))
	if err != nil {
		return fmt.Errorf("cannot restore from %s: %w", file.Name(), err)
	}
	for _, cause := range contents.Lost {
		notify("warning: the backup lacks a job: " + cause)
	}
	notify(fmt.Sprintf("restored %s; the store already had %d of the backup's", text.Plural(added, "job"), len(contents.Jobs)-added))
	return nil
}
