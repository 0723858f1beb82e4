package conformance

import (
	"testing"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/trace"
)

// withoutStreams is an OTF2 archive as the classic analysis defines it. Any other trace stays as it is.
func withoutStreams(tr trace.Trace) trace.Trace {
	if archive, ok := tr.(interface{ WithoutStreams() trace.Trace }); ok {
		return archive.WithoutStreams()
	}
	return tr
}

// hostsAlone copies an archive with GPUs but for their streams, for tests of its threads.
func hostsAlone(t *testing.T, dir string) string {
	t.Helper()
	tr := open(t, dir)
	if !tr.Definitions().HasGPUs() {
		return dir
	}
	whole, err := otf2write.Load(withoutStreams(tr))
	must(t, err)
	dir = t.TempDir()
	_, err = whole.Write(dir)
	must(t, err)
	return dir
}
