package scratch

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"longpole/internal/source/s3/s3test"
)

func TestLookaheadFetchesTheNextBlobsOnce(t *testing.T) {
	const blobs = 3 * fetchesAhead
	service := s3test.Start(t)
	store := open(t, "s3://runs/ahead", nil)
	var ranges []Range
	for i := range blobs {
		name := fmt.Sprint("blob", i)
		must(t, write(t, store, "a", name, name).Commit())
		ranges = append(ranges, Range{name, 0, 2}, Range{name, 2, 2})
	}
	service.Requests()
	first := NewLookahead(store, "a", ranges)
	_, err := first.Open("blob0")
	must(t, err)
	first.Close()
	// A blob takes a request to find, and one to read.
	if n := len(service.Requests()); n != 2*fetchesAhead {
		t.Errorf("opening the first blob made %d requests", n)
	}

	all := NewLookahead(store, "a", append(ranges, Range{"absent", 0, 1}))
	defer all.Close()
	for i := range blobs {
		name := fmt.Sprint("blob", i)
		blob, err := all.Open(name)
		must(t, err)
		got := make([]byte, len(name))
		if _, err := blob.ReadAt(got, 0); err != nil || string(got) != name {
			t.Fatalf("%s holds %q: %v", name, got, err)
		}
	}
	if _, err := all.Open("absent"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing blob gave %v", err)
	}
	if n := len(service.Requests()); n != 2*(blobs-fetchesAhead)+1 {
		t.Errorf("the rest took %d requests", n)
	}
}
