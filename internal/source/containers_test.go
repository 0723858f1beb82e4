package source

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/trace"
)

// containedExample writes the example in two SION containers, and returns its directory.
func containedExample(t *testing.T, o *Opener) string {
	tr, err := openAsJob(t, o, example(t))
	check(t, err)
	whole, err := otf2write.Load(tr)
	check(t, err)
	whole.RanksPerContainer = 4
	anchor, err := whole.Write(filepath.Join(t.TempDir(), "run"))
	check(t, err)
	return filepath.Dir(anchor)
}

func TestContainersInAnArchive(t *testing.T) {
	dir := containedExample(t, newOpener(t, Config{Anywhere: true}))
	open := func(ref string) (trace.Trace, error) { return openAsJob(t, newOpener(t, Config{Anywhere: true}), ref) }
	packed := func() string {
		check(t, exec.Command("tar", "czf", dir+".tgz", "-C", dir, ".").Run())
		return dir + ".tgz"
	}
	whole, err := open(dir)
	check(t, err)
	want, _ := digest(t, whole)
	for _, lost := range []string{"", "traces.srm", "traces.otf2"} {
		if lost != "" {
			check(t, os.Remove(filepath.Join(dir, lost)))
		}
		onDisk, err := open(dir)
		check(t, err)
		inArchive, err := open(packed())
		check(t, err)
		for _, tr := range []trace.Trace{onDisk, inArchive} {
			if got, damage := digest(t, tr); got != want || damage != nil || Identify(tr) != Identify(onDisk) {
				t.Errorf("having lost %q, %s differs; its damage: %v", lost, tr.Definitions().Path, damage)
			}
		}
	}
	check(t, os.Remove(filepath.Join(dir, "traces.def")))
	_, err = open(packed())
	wantError(t, err, "run.tgz holds only SION containers", "nothing can be recovered")
}

func TestABucketGivesOnlyARanksRange(t *testing.T) {
	dir := containedExample(t, newOpener(t, Config{Anywhere: true}))
	var asked atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("list-type") {
			_, _ = fmt.Fprint(w, "<ListBucketResult><Contents><Key>run/traces/0.evt</Key></Contents></ListBucketResult>")
			return
		}
		path := filepath.Join(dir, strings.TrimPrefix(r.URL.Path, "/runs/run/"))
		if filepath.Base(path) == "traces" {
			http.NotFound(w, r)
			return
		}
		var first, last int64
		if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &first, &last); err == nil && filepath.Base(path) == "1.evt" {
			asked.Add(last + 1 - first)
		}
		http.ServeFile(w, r, path)
	}))
	defer server.Close()
	for name, value := range map[string]string{"AWS_ENDPOINT_URL_S3": server.URL, "AWS_REGION": "us-east-1", "AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret"} {
		t.Setenv(name, value)
	}
	o := newOpener(t, Config{Anywhere: true})
	tr, err := o.Open(t.Context(), Location{Job: "job", Ref: "s3://runs/run/traces.otf2", Fingerprint: "from the plan"})
	check(t, err)
	reader, batch := tr.NewReader(), make([]trace.Event, 256)
	check(t, reader.Open(5, 0))
	for n := -1; n != 0; {
		n, err = reader.Read(batch)
		check(t, err)
	}
	check(t, reader.Close())
	const metaBlocks = 1088 + 16*4 + 8*2*4
	if got, want := asked.Load(), metaBlocks+tr.Size(5); got != want {
		t.Errorf("%d bytes of the container were fetched for one rank, want %d", got, want)
	}
	onDisk, err := openAsJob(t, o, dir)
	check(t, err)
	want, _ := digest(t, onDisk)
	if got, damage := digest(t, tr); got != want || damage != nil {
		t.Errorf("the bucket's copy differs; its damage: %v", damage)
	}
}
