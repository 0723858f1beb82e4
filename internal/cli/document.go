package cli

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"longpole/internal/text"
)

// document holds the flags of a command that writes text, or another format whose name is its extension.
type document struct {
	formats        []string
	json           bool
	format, output string
}

func (d *document) addFlags(cmd *cobra.Command, formats []string) {
	d.formats, d.output = formats, "-"
	last := len(formats) - 1
	cmd.Flags().Var(value(&d.format, d.parseFormat), "format",
		fmt.Sprintf("write `FORMAT`: %s or %s (default: by the extension of --output, or text)", strings.Join(formats[:last], ", "), formats[last]))
	cmd.Flags().VarP(value(&d.output, parseName), "output", "o", "write to `FILE`, whole or not at all (default: standard output)")
	addJSONFlag(cmd, &d.json)
	must(cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)))
}

func (d *document) parseFormat(name string) (string, error) {
	if !slices.Contains(d.formats, name) {
		return "", fmt.Errorf("want one of %s", strings.Join(d.formats, ", "))
	}
	return name, nil
}

// settle picks the format.
func (d *document) settle() error {
	extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(d.output), "."))
	switch {
	case d.json && d.format != "" && d.format != "json":
		return fmt.Errorf("--json contradicts --format %s", d.format)
	case d.json:
		d.format = "json"
	case d.format != "":
	case extension == "" || extension == "txt":
		d.format = "text"
	case slices.Contains(d.formats, extension):
		d.format = extension
	default:
		return fmt.Errorf("no format has the extension of %s; name one with --format: %s", d.output, strings.Join(d.formats, ", "))
	}
	return nil
}

func (d *document) style() text.Style {
	if isStdout(d.output) {
		return pageStyle()
	}
	return text.Style{}
}

func (d *document) write(ctx context.Context, content string) error {
	return writeOutput(d.output, func(to io.Writer) error {
		_, err := io.WriteString(interruptible{ctx, to}, content)
		return err
	})
}
