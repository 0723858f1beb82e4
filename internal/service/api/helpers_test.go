package api

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"longpole/internal/cluster/bus"
	"longpole/internal/job"
	"longpole/internal/service"
	"longpole/internal/testing/testenv"
)

// The tokens of two users and an administrator.
const (
	ada = "ada-0123456789abcdef"
	bob = "bob-0123456789abcdef"
	ops = "ops-0123456789abcdef"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func writeFile(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func tokensFile(t testing.TB) string {
	return writeFile(t, "\ufeff# user token\nada "+ada+"\n\nbob\t"+bob+"\r\nops "+ops+" admin")
}

func example(t testing.TB) string {
	return filepath.Join(testenv.Root(t), "examples", "hidden-cause-8")
}

func exampleArchive(t testing.TB) []byte {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	must(t, w.AddFS(os.DirFS(example(t))))
	must(t, w.Close())
	return packed.Bytes()
}

// background runs something until the test ends or stop is called.
func background(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil && ctx.Err() == nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// site is a real service behind a real server. It has no worker until work is called.
type site struct {
	*testing.T
	server  *Server
	config  service.Config
	service *service.Service
	logs    *observer.ObservedLogs
	stop    func()
	ca      string
	// exercised holds the operations that have had a successful answer checked.
	exercised map[string]bool
}

func newSite(t *testing.T, o Options) *site {
	nats, err := bus.StartEmbedded(t.TempDir(), zap.NewNop())
	must(t, err)
	t.Cleanup(nats.Close)
	core, logs := observer.New(zap.DebugLevel)
	s := &site{T: t, logs: logs, exercised: map[string]bool{}, config: service.Config{
		Conn: nats.Conn(), Store: t.TempDir(), Scratch: t.TempDir(), TempDir: t.TempDir(),
		TraceRoots: []string{example(t)}, MaxQueue: 4, Jobs: 1, Log: zap.New(core),
	}}
	s.service = service.New(s.config)
	o.Address = "127.0.0.1:0"
	s.listen(o)
	background(t, s.service.Run)
	for tries := 0; s.service.Ready() != nil; tries++ {
		if time.Sleep(5 * time.Millisecond); tries == 6000 {
			t.Fatalf("the service is not ready: %v", logs.All())
		}
	}
	return s
}

func (s *site) listen(o Options) {
	var err error
	o.Log = s.config.Log
	s.server, err = Listen(s.service, o)
	must(s, err)
	s.stop = background(s, s.server.Serve)
}

func (s *site) work() {
	background(s, (&service.Worker{Conn: s.config.Conn, Slots: 2, TempDir: s.TempDir()}).Run)
}

func (s *site) client(token string) *Client {
	c, err := NewClient(s.server.URL(), token, s.ca)
	must(s, err)
	s.Cleanup(c.Close)
	return c
}

// analyse runs the example to its end.
func (s *site) analyse(token string, shards int) string {
	c := s.client(token)
	status, err := c.Submit(s.Context(), job.Submission{Request: job.Request{Trace: example(s), Shards: shards}})
	must(s, err)
	return s.finish(token, status.ID)
}

func (s *site) finish(token, id string) string {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	if status, err := s.client(token).Wait(ctx, id, func(job.Status) {}); status.State != job.Done {
		s.Fatalf("the job is %+v: %v", status, err)
	}
	return id
}

// specification allows no field that it does not name, except where it says so.
var specification = sync.OnceValues(func() (*openapi3.T, routers.Router) {
	doc, err := openapi3.NewLoader().LoadFromData([]byte(openAPI))
	if err != nil {
		panic(err)
	}
	for _, schema := range doc.Components.Schemas {
		closeSchema(schema)
	}
	openapi3filter.RegisterBodyDecoder("text/event-stream", openapi3filter.PlainBodyDecoder)
	router, err := legacy.NewRouter(doc) // which validates it
	if err != nil {
		panic(err)
	}
	return doc, router
})

func closeSchema(ref *openapi3.SchemaRef) {
	if ref == nil {
		return
	}
	schema := ref.Value
	if len(schema.Properties) > 0 && schema.AdditionalProperties.Has == nil {
		schema.AdditionalProperties.Has = new(false)
	}
	closeSchema(schema.Items)
	for _, property := range schema.Properties {
		closeSchema(property)
	}
}

type answer struct {
	*http.Response
	body []byte
}

func (a answer) into(t testing.TB, value any) {
	t.Helper()
	must(t, json.Unmarshal(a.body, value))
}

// do sends a request such as "GET /healthz", with headers as names and values in turn, and wants a
// status. Whatever is answered on a described route must fit the description, as must a request that succeeds.
func (s *site) do(want int, token, line, body string, headers ...string) answer {
	s.Helper()
	method, path, _ := strings.Cut(line, " ")
	request := func(base string) *http.Request {
		r, err := http.NewRequestWithContext(s.Context(), method, base+path, strings.NewReader(body))
		must(s, err)
		if token != "" {
			r.Header.Set("Authorization", "Bearer "+token)
		}
		r.Header.Set("Content-Type", jsonType)
		for i := 0; i < len(headers); i += 2 {
			r.Header.Set(headers[i], headers[i+1])
		}
		r.Host = r.Header.Get("Host")
		return r
	}
	response, err := s.client("").http.Do(request(s.server.URL()))
	must(s, err)
	got, err := io.ReadAll(response.Body)
	must(s, err)
	must(s, response.Body.Close())
	if response.StatusCode != want {
		s.Fatalf("%s gave %s, want %d: %.300s", line, response.Status, want, got)
	}
	s.conform(request(""), answer{response, got})
	return answer{response, got}
}

func (s *site) conform(r *http.Request, a answer) {
	s.Helper()
	_, router := specification()
	route, parameters, err := router.FindRoute(r)
	if err != nil {
		return // TestRoutesAreThoseDescribed shows that this is no route of the API.
	}
	in := &openapi3filter.RequestValidationInput{Request: r, PathParams: parameters, Route: route, Options: &openapi3filter.Options{
		IncludeResponseStatus: true, SkipSettingDefaults: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc,
	}}
	if a.StatusCode < http.StatusMultipleChoices {
		s.exercised[route.Operation.OperationID] = true
		must(s, openapi3filter.ValidateRequest(s.Context(), in))
		for name := range r.URL.Query() {
			if route.Operation.Parameters.GetByInAndName("query", name) == nil {
				s.Errorf("%s takes %s, which is not described", route.Path, name)
			}
		}
	}
	must(s, openapi3filter.ValidateResponse(s.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: in, Status: a.StatusCode, Header: a.Header, Body: io.NopCloser(bytes.NewReader(a.body)), Options: in.Options,
	}))
}

func (s *site) submit(want int, token, line, body string, headers ...string) (status job.Status) {
	s.Helper()
	s.do(want, token, line, body, headers...).into(s, &status)
	return status
}

func (s *site) traceBody(more string) string {
	path, err := json.Marshal(example(s))
	must(s, err)
	return `{"trace": ` + string(path) + more + `}`
}
