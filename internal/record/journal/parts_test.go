package journal

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"testing"

	"longpole/internal/format/otf2"
	"longpole/internal/format/split"
	"longpole/internal/source/files"
	"longpole/internal/table"
	"longpole/internal/trace"
)

type blob struct{ io.ReaderAt }

func (blob) Close() error { return nil }

func splitInParts(t testing.TB, dir string) (trace.Trace, error) {
	in := split.Input{Path: filepath.Join(dir, Subdirectory, "0-of-2"), Text: &bytes.Buffer{}, Files: files.Local{}, OpenProgram: files.OpenLocal}
	parts, err := Parts(t.Context(), in)
	if err != nil {
		return nil, err
	}
	opened := make([]trace.Trace, len(parts))
	for i, part := range parts {
		var out bytes.Buffer
		in.Plan = part.Plan
		offset, length, err := split.Run(t.Context(), Split, in, split.Limits{}, &out)
		check(t, err)
		opened[i], err = split.Open(func() (table.Blob, error) { return blob{bytes.NewReader(out.Bytes())}, nil }, offset, length)
		check(t, err)
	}
	return split.Join(opened)
}

// spell lists a trace's events without any of its ids.
func spell(t testing.TB, tr trace.Trace) (lines []string) {
	defs, reader, batch := tr.Definitions(), trace.WithSamples(tr.NewReader()), make([]trace.Event, 64)
	var comms []trace.CommID
	for rank := range defs.Processes {
		check(t, reader.Open(trace.Rank(rank), 0))
		n, err := reader.Read(batch)
		check(t, err)
		for _, e := range batch[:n] {
			line := fmt.Sprintln(rank, e.Time, e.Kind)
			switch e.Kind {
			case trace.Enter, trace.Leave:
				line += fmt.Sprint(tr.Region(e.Region))
			case trace.Sample:
				line += fmt.Sprint(defs.Counters[e.Counter].Name, e.Value(), e.Step())
			default:
				comms = append(comms, e.Comm)
				line += fmt.Sprint(e.Peer, e.Tag, e.Bytes, slices.Index(comms, e.Comm), defs.Groups[defs.Comms[e.Comm].Group].Members)
			}
			lines = append(lines, line)
		}
	}
	check(t, reader.Close())
	return lines
}

func TestPartsGiveTheEventsOfAConversionInPlace(t *testing.T) {
	sender, receiver := oneMessage(t)
	// A communicator that only the receiver knows gives the other one another id in its part.
	renumbered := slices.Concat(receiver[:headerSize], blockOf(streamDefinitions, 0, fields(defineComm, 4, 77, 0, 1, 1, 1, 2, 0, 0)), receiver[headerSize:])
	for name, c := range map[string]struct {
		journals [][]byte
		warnings int
	}{
		"finished":         {[][]byte{sender, renumbered}, 0},
		"killed":           {[][]byte{sender, receiver[:len(receiver)-blockSize-3]}, 1},
		"a rank is absent": {[][]byte{sender}, 1},
	} {
		dir := recordingOf(t, c.journals...)
		joined, err := splitInParts(t, dir)
		check(t, err)
		_, err = Convert(t.Context(), dir)
		check(t, err)
		converted, err := otf2.Open(filepath.Join(dir, anchorFile))
		check(t, err)
		if got, want := spell(t, joined), spell(t, converted); !slices.Equal(got, want) || len(joined.Definitions().Damage) != c.warnings {
			t.Errorf("%s: got %q and %v\nwant %q", name, got, joined.Definitions().Damage, want)
		}
	}
}
