package scratch

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"longpole/internal/source/s3/s3test"
)

func startNATS(t *testing.T, maxStore int64) *nats.Conn {
	s, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), JetStreamMaxStore: maxStore})
	must(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	nc, err := nats.Connect("", nats.InProcessServer(s))
	must(t, err)
	t.Cleanup(nc.Close)
	return nc
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

// open returns a store with a cache of its own, as another process would have.
func open(t *testing.T, spec string, nc *nats.Conn, with ...Option) Store {
	s, err := Open(t.Context(), spec, nc, append(with, WithCacheDir(t.TempDir()))...)
	must(t, err)
	return s
}

func TestEveryBackend(t *testing.T) {
	t.Run("directory", func(t *testing.T) { testBackend(t, t.TempDir(), nil) })
	t.Run("jetstream", func(t *testing.T) {
		nc := startNATS(t, 1<<30)
		testBackend(t, JetStream, nc)
		js, err := jetstream.New(nc)
		must(t, err)
		stream, err := js.Stream(t.Context(), streamName)
		must(t, err)
		if n := stream.CachedInfo().State.Msgs; n != 0 {
			t.Errorf("%d messages are left", n)
		}
	})
	t.Run("s3", func(t *testing.T) {
		service := s3test.Start(t)
		testBackend(t, "s3://runs/some/where/", nil)
		if keys := service.Keys(t, "some/"); len(keys) > 0 {
			t.Errorf("objects are left: %v", keys)
		}
		testFewRequests(t, service)
		if _, err := Open(t.Context(), "s3://absent/x", nil); err == nil || !strings.Contains(err.Error(), "s3://absent/x") {
			t.Errorf("a missing bucket gave %v", err)
		}
	})
}

func testBackend(t *testing.T, spec string, nc *nats.Conn) {
	writer := open(t, spec, nc)
	// So small a cache evicts all the time.
	reader := open(t, spec, nc, func(o *options) { o.cacheBytes = 3 * blockSize })
	for name, size := range map[string]int{"empty": 0, "a.b": 1, "block": blockSize, "object": objectSize, "more": objectSize + blockSize + 7} {
		data := noise(size)
		w := write(t, writer, "a", name, string(data[:size/3]))
		_, err := w.Write(data[size/3:])
		must(t, err)
		if _, err := reader.Open("a", name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("before its commit, opening %s gave %v", name, err)
		}
		must(t, w.Commit())
		w.Abort()
		readsBack(t, reader, name, data)
	}
	write(t, writer, "a", "dropped", string(noise(objectSize+1))).Abort()
	if _, err := reader.Open("a", "dropped"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening an aborted blob gave %v", err)
	}
	must(t, write(t, writer, "ab", "x", "kept").Commit())
	write(t, writer, "killed", "unfinished", string(noise(objectSize+1)))

	wantJobs(t, reader, "a", "ab", "killed")
	must(t, errors.Join(reader.Remove("a"), reader.Remove("killed"), reader.Remove("never")))
	wantJobs(t, writer, "ab")
	if _, err := reader.Open("a", "block"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after its removal, opening a blob gave %v", err)
	}
	if text, err := read(reader, "ab", "x"); text != "kept" {
		t.Errorf("another job's blob holds %q: %v", text, err)
	}
	for _, id := range []string{"", "*", ">", "../ab"} {
		if reader.Remove(id) == nil {
			t.Errorf("removed the job %q", id)
		}
	}
	must(t, reader.Remove("ab"))
	wantJobs(t, writer)
}

func readsBack(t *testing.T, s Store, name string, data []byte) {
	blob, err := s.Open("a", name)
	must(t, err)
	var readers sync.WaitGroup
	for seed := range uint64(2) {
		readers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 10 {
				got, offset := make([]byte, 1+random.IntN(2*blockSize)), random.IntN(len(data)+1)
				want := data[offset:min(len(data), offset+len(got))]
				n, err := blob.ReadAt(got, int64(offset))
				if !bytes.Equal(got[:n], want) || errors.Is(err, io.EOF) != (len(want) < len(got)) {
					t.Errorf("%s: reading %d bytes at %d gave %d and %v, or the wrong ones", name, len(got), offset, n, err)
				}
			}
		})
	}
	readers.Wait()
	if all, err := io.ReadAll(io.NewSectionReader(blob, 0, 1<<30)); err != nil || !bytes.Equal(all, data) {
		t.Errorf("%s does not read back whole: %v", name, err)
	}
	if r, ok := s.(*remote); ok && r.cache.file != nil {
		if info, err := r.cache.file.Stat(); err != nil || info.Size() > 3*blockSize {
			t.Errorf("the cache has outgrown its limit: %v", err)
		}
	}
	must(t, blob.Close())
}

func wantJobs(t *testing.T, s Store, want ...string) {
	t.Helper()
	jobs, err := s.Jobs()
	must(t, err)
	var ids []string
	for _, job := range jobs {
		if ids = append(ids, job.ID); time.Since(job.Written).Abs() > 10*time.Minute {
			t.Errorf("job %s was written at %v", job.ID, job.Written)
		}
	}
	if slices.Sort(ids); !slices.Equal(ids, want) {
		t.Errorf("the jobs are %v, want %v", ids, want)
	}
}

// testFewRequests reads as a serial stage does: a little of each blob in turn, opening it anew.
func testFewRequests(t *testing.T, service *s3test.Server) {
	const size, step = objectSize, 2048
	s, names := open(t, "s3://runs/few", nil), []string{"x", "y"}
	for _, name := range names {
		must(t, write(t, s, "a", name, string(noise(size))).Commit())
	}
	service.Requests()
	for offset := int64(0); offset < size; offset += step {
		for _, name := range names {
			blob, err := s.Open("a", name)
			must(t, err)
			_, err = blob.ReadAt(make([]byte, step), offset)
			must(t, errors.Join(err, blob.Close()))
		}
	}
	if n := len(service.Requests()); n > 8*len(names) {
		t.Errorf("%d reads took %d requests", size/step*len(names), n)
	}
}

func TestIdleCacheGivesItsSpaceBack(t *testing.T) {
	s := open(t, JetStream, startNATS(t, 1<<30))
	must(t, write(t, s, "a", "x", "text").Commit())
	blob, err := s.Open("a", "x")
	must(t, err)
	cache, got := s.(*remote).cache, make([]byte, 4)
	for range 2 {
		if _, err := blob.ReadAt(got, 0); err != nil || string(got) != "text" {
			t.Fatalf("read %q: %v", got, err)
		}
		if cache.expire(); cache.file == nil {
			t.Error("a cache in use was emptied")
		}
		cache.idle.Stop()
		if cache.expire(); cache.file != nil || cache.blobs.Len() > 0 {
			t.Error("an idle cache was not emptied")
		}
	}
}

func TestFullJetStream(t *testing.T) {
	s := open(t, JetStream, startNATS(t, 1<<20))
	w, err := s.Create("a", "x")
	must(t, err)
	if _, err = w.Write(noise(2 << 20)); err == nil || !strings.Contains(err.Error(), "NATS cannot store more") {
		t.Errorf("got %v", err)
	}
	if w.Commit() == nil {
		t.Error("a blob with a gap was committed")
	}
	wantJobs(t, s)
}
