package cli

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by the linker in a release build.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// build is the version with the program's size, which also tells most builds of uncommitted code apart.
func build() string {
	path, _ := os.Executable() // Without it, the version has to do.
	if info, err := os.Stat(path); err == nil {
		return fmt.Sprintf("%s of %d bytes", version(), info.Size())
	}
	return version()
}

func versionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "version",
		Short:             "Print the version",
		Example:           "  longpole version --json",
		Args:              arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: action(func(ctx context.Context, _ []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			if asJSON {
				return printJSON(ctx, map[string]string{"version": version(), "go": runtime.Version(), "platform": platform})
			}
			return printText(ctx, fmt.Sprintf("longpole %s (%s, %s)\n", version(), runtime.Version(), platform))
		}),
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}
