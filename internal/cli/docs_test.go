package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"longpole/internal/testing/testenv"
)

func TestReferenceCoversEveryCommandAndFlag(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "commands.md"))
	check(t, err)
	sections := map[string]string{}
	for section := range strings.SplitSeq(string(page), "\n## ") {
		title, body, _ := strings.Cut(section, "\n")
		sections[title] = body
	}
	covers := func(title string, flags *pflag.FlagSet) {
		if sections[title] == "" {
			t.Errorf("no section %q", title)
		}
		flags.VisitAll(func(f *pflag.Flag) {
			if !regexp.MustCompile("`--" + f.Name + "[ `]").MatchString(sections[title]) {
				t.Errorf("section %q leaves out --%s", title, f.Name)
			}
		})
		for _, row := range regexp.MustCompile("(?m)^\\| `--([\\w-]+)").FindAllStringSubmatch(sections[title], -1) {
			if flags.Lookup(row[1]) == nil && row[1] != "help" {
				t.Errorf("section %q has --%s, which does not exist", title, row[1])
			}
		}
	}
	root := newRoot()
	covers("Every command", root.PersistentFlags())
	for _, cmd := range root.Commands() {
		covers(cmd.CommandPath(), cmd.LocalFlags())
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example in its help", cmd.CommandPath())
		}
	}
}
