package journal

import (
	"path/filepath"
	"slices"
	"testing"

	"longpole/internal/format/otf2"
	"longpole/internal/trace"
)

func TestATraceThatIsWrittenLaterHasTheNameAndCommand(t *testing.T) {
	sender, receiver := oneMessage(t)
	dir, about := recordingOf(t, sender, receiver), About{"baseline", []string{"mpirun", "./app", "", "in", "in"}}
	check(t, about.Write(filepath.Join(dir, Subdirectory)))
	joined, err := splitInParts(t, dir)
	check(t, err)
	_, err = Convert(t.Context(), dir)
	check(t, err)
	converted, err := otf2.Open(filepath.Join(dir, anchorFile))
	check(t, err)
	for _, tr := range []trace.Trace{joined, converted} {
		if defs := tr.Definitions(); defs.Name != about.Name || !slices.Equal(defs.Command, about.Command) {
			t.Errorf("%s has the name %q and the command %q", defs.Format, defs.Name, defs.Command)
		}
	}
}
