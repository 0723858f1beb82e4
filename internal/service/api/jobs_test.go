package api

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/service"
)

func TestRefusals(t *testing.T) {
	s := newSite(t, Options{TokensFile: tokensFile(t)})
	at := "/api/v1/jobs/" + s.submit(201, ada, "POST /api/v1/jobs", s.traceBody("")).ID
	for _, c := range []struct {
		status           int
		line, body, says string
	}{
		{400, "POST /api/v1/jobs", "", "not a JSON object"},
		{400, "POST /api/v1/jobs", s.traceBody(`, "nane": "x"`), "nane"},
		{400, "POST /api/v1/jobs", s.traceBody(`, "shards": -1`), "shards"},
		{400, "POST /api/v1/jobs", `{"trace": "` + t.TempDir() + `"}`, "upload"},
		{413, "POST /api/v1/jobs", strings.Repeat(" ", job.MaxSubmission+1), "65536 bytes"},
		{400, "POST /api/v1/uploads", "", "empty"},
		{400, "POST /api/v1/uploads?filename=notes.txt", "some notes", "notes.txt"},
		{400, "POST /api/v1/uploads?window=2:1", "", "window"},
		{400, "POST /api/v1/uploads?steps=2:1", "", "steps"},
		{400, "POST /api/v1/uploads?label=x", "", "KEY=VALUE"},
		{400, "POST " + at + "/whatif", `{"balanec": ["x"]}`, "balanec"},
		{400, "POST " + at + "/whatif", `{} {}`, "more follows"},
		{409, "POST " + at + "/whatif", `{}`, "no result"},
		{400, "GET /api/v1/jobs?state=late", "", "state"},
		{400, "GET /api/v1/jobs?limit=0", "", "limit"},
		{400, "GET /api/v1/jobs?cursor=x", "", "cursor"},
		{400, "GET /api/v1/jobs?sate=done", "", "sate"},
		{400, "GET " + at + "?wait=601", "", "wait"},
		{400, "GET " + at + "/cells/tine", "", "tine"},
		{400, "GET " + at + "/waits?cursor=1.2.-3.4", "", "cursor"},
		{400, "GET " + at + "/waits?cursor=1", "", "cursor"},
		{400, "GET " + at + "/export?format=xml", "", "json"},
		{400, "GET " + at + "/export?nodes=10", "", "nodes"},
		{400, "GET " + at + "/pages", "", "table"},
		{409, "GET " + at + "/summary", "", "no result"},
		{409, "DELETE " + at, "", "cancel it first"},
		{403, "GET /api/v1/backup", "", "administrator"},
		{405, "PUT " + at, "", "GET, DELETE"},
		{404, "GET /api/v2/jobs", "", "no such route"},
	} {
		var refusal Error
		if s.do(c.status, ada, c.line, c.body).into(t, &refusal); !strings.Contains(refusal.Message, c.says) {
			t.Errorf("%s is refused with %q, want %q in it", c.line, refusal.Message, c.says)
		}
	}
	s.do(400, ada, "POST /api/v1/jobs", s.traceBody(`, "idempotency_key": "a"`), keyHeader, "b")
	if status := s.submit(200, ada, "GET "+at+"?wait=0", ""); status.State.Ended() {
		t.Errorf("without a worker, the job is %s", status.State)
	}
	if status := s.submit(200, ada, "POST "+at+"/cancel", ""); status.State != job.Cancelled {
		t.Errorf("the cancelled job is %s", status.State)
	}
	s.do(204, ada, "DELETE "+at, "")
}

func TestFullQueueAndPagesOfJobs(t *testing.T) {
	s := newSite(t, Options{TokensFile: tokensFile(t)})
	var ids []string
	for {
		status, err := s.client(ada).Submit(t.Context(), job.Submission{Request: job.Request{Trace: example(t)}})
		if hasCode(err, "queue_full") {
			break
		}
		must(t, err)
		if ids = slices.Insert(ids, 0, status.ID); len(ids) > 20 {
			t.Fatal("the queue has no end")
		}
	}
	var listed []string
	for cursor := ""; ; {
		var page jobPage
		s.do(200, ada, "GET /api/v1/jobs?limit=2&cursor="+cursor, "").into(t, &page)
		for _, status := range page.Jobs {
			listed = append(listed, status.ID)
			// Removing what was listed must not shift the next page.
			s.do(200, ada, "POST /api/v1/jobs/"+status.ID+"/cancel", "")
			s.do(204, ada, "DELETE /api/v1/jobs/"+status.ID, "")
		}
		if cursor = page.Next; cursor == "" {
			break
		}
	}
	if !slices.Equal(listed, ids) {
		t.Errorf("listed %v, want %v", listed, ids)
	}
}

// counted counts the bytes that the client has taken of a body.
type counted struct {
	io.Reader
	taken atomic.Int64
}

func (c *counted) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.taken.Add(int64(n))
	return n, err
}

func TestUploadLimitAndKey(t *testing.T) {
	archive := exampleArchive(t)
	s := newSite(t, Options{TokensFile: tokensFile(t), MaxUpload: int64(len(archive))})
	upload := func(key string, content []byte, size int64) (job.Status, int64, error) {
		body := &counted{Reader: bytes.NewReader(content)}
		status, err := s.client(ada).Upload(t.Context(), job.Submission{IdempotencyKey: key}, func() (io.ReadCloser, int64, error) {
			return io.NopCloser(body), size, nil
		})
		return status, body.taken.Load(), err
	}
	large := slices.Concat(archive, make([]byte, 64<<20))
	if _, taken, err := upload("", large, int64(len(large))); !hasCode(err, codeTooLarge) || taken > 0 {
		t.Errorf("with its size given, %d bytes were sent: %v", taken, err)
	}
	if _, taken, err := upload("", large, -1); !hasCode(err, codeTooLarge) || taken == int64(len(large)) {
		t.Errorf("with no size given, %d bytes were sent: %v", taken, err)
	}
	if left, err := filepath.Glob(filepath.Join(s.config.Scratch, "*", "*")); len(left) > 0 {
		t.Errorf("refused uploads left %v, %v", left, err)
	}
	first, _, err := upload("k", archive, -1)
	must(t, err)
	if again, _, err := upload("k", archive, int64(len(archive))); again.ID != first.ID {
		t.Errorf("a known key gave job %s, not %s: %v", again.ID, first.ID, err)
	}
	other := slices.Clone(archive)
	other[len(other)/2] ^= 1
	if _, _, err := upload("k", other, -1); !hasCode(err, "conflict") {
		t.Errorf("a known key with another upload gave %v", err)
	}
	if left, err := filepath.Glob(filepath.Join(s.config.Scratch, "*upload*")); len(left) != 1 {
		t.Errorf("repeated uploads left %v, %v", left, err)
	}
	body := &counted{Reader: bytes.NewReader(archive)}
	again, err := s.client(ada).UploadKnown(t.Context(), job.Submission{IdempotencyKey: "k"}, func() (io.ReadCloser, int64, error) {
		return io.NopCloser(body), -1, nil
	}, first.TraceDigest)
	if again.ID != first.ID || body.taken.Load() > 0 {
		t.Errorf("a known digest gave job %s, not %s, after %d bytes: %v", again.ID, first.ID, body.taken.Load(), err)
	}
}

func TestWaitOutlastsARestartOfTheServer(t *testing.T) {
	o := Options{TokensFile: tokensFile(t)}
	s := newSite(t, o)
	id := s.submit(201, ada, "POST /api/v1/jobs", s.traceBody("")).ID
	o.Address = strings.TrimPrefix(s.server.URL(), "http://")
	restart := sync.OnceFunc(func() {
		s.stop()
		s.listen(o)
		s.work()
	})
	if status, err := s.client(ada).Wait(t.Context(), id, func(job.Status) { restart() }); status.State != job.Done {
		t.Errorf("the job is %+v: %v", status, err)
	}
}

func TestDamageInTheMiddleOfAnAnswerIsNoShorterAnswer(t *testing.T) {
	s := newSite(t, Options{TokensFile: tokensFile(t)})
	s.work()
	id := s.analyse(ada, 1)
	path := filepath.Join(s.config.Store, "longpole.jobs", id, "000001.vlog")
	stored, err := os.ReadFile(path)
	must(t, err)
	tables := s.client(ada).Tables(t.Context(), id)
	var last []byte
	must(t, tables.Pages(result.WaitTable(0), func(_, page []byte) error { last = slices.Clone(page); return nil }))
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	_, err = file.WriteAt([]byte("damage"), int64(bytes.Index(stored, last)+len(last)/2))
	must(t, err)
	must(t, file.Close())
	wantError(t, tables.Pages(result.WaitTable(0), func(_, _ []byte) error { return nil }), "damaged")

	halfway := httptest.NewServer(observe(halfwayMux(), s.service.Registry(), s.config.Log))
	defer halfway.Close()
	c, err := NewClient(halfway.URL, "", "")
	must(t, err)
	body, err := c.Backup(t.Context())
	must(t, err)
	if _, err := io.ReadAll(body); err == nil {
		t.Error("half an answer was taken for a whole one")
	}
}

func halfwayMux() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("/", handlerFunc(func(w http.ResponseWriter, _ *http.Request) error {
		_, _ = w.Write(make([]byte, 1<<20))
		return service.ErrNotLeader
	}))
	return mux
}
