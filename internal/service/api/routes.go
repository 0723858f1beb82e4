package api

import (
	"cmp"
	_ "embed" // for the OpenAPI file
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"longpole/internal/service"
	"longpole/internal/view/export"
)

const (
	v1 = "/api/v1"

	jsonType   = "application/json"
	textType   = "text/plain; charset=utf-8"
	binaryType = "application/octet-stream"
)

//go:embed openapi.yaml
var openAPI string

type handlers struct {
	service   *service.Service
	maxUpload int64
}

type route struct {
	method, path string
	serve        handlerFunc
	// public routes need no token, and say nothing of any job.
	public bool
}

func (h *handlers) routes() []route {
	const job = v1 + "/jobs/{job}"
	return []route{
		{"GET", "/healthz", h.health, true},
		{"GET", "/readyz", h.readiness, true},
		{"GET", "/metrics", h.metrics, true},
		{"GET", v1 + "/openapi.yaml", h.specification, true},
		{"GET", v1 + "/service", h.describe, false},
		{"GET", v1 + "/backup", h.backup, false},
		{"POST", v1 + "/uploads", h.upload, false},
		{"POST", v1 + "/jobs", h.submit, false},
		{"GET", v1 + "/jobs", h.list, false},
		{"GET", job, h.status, false},
		{"DELETE", job, h.remove, false},
		{"GET", job + "/events", h.events, false},
		{"POST", job + "/cancel", h.cancel, false},
		{"POST", job + "/whatif", h.whatIf, false},
		{"GET", job + "/summary", h.summary, false},
		{"GET", job + "/report", h.report, false},
		{"GET", job + "/diff/{other}", h.diff, false},
		{"GET", job + "/export", h.export, false},
		{"GET", job + "/callpaths", h.callPaths, false},
		{"GET", job + "/totals/{metric}", h.totals, false},
		{"GET", job + "/cells/{metric}", h.cells, false},
		{"GET", job + "/waits", h.waits, false},
		{"GET", job + "/tables", h.tableNames, false},
		{"GET", job + "/pages", h.pages, false},
	}
}

func newHandler(svc *service.Service, g *gate, o Options) http.Handler {
	h := &handlers{service: svc, maxUpload: cmp.Or(o.MaxUpload, DefaultMaxUpload)}
	mux := http.NewServeMux()
	allowed := map[string][]string{}
	for _, route := range h.routes() {
		serve := inert(route.serve)
		if !route.public {
			serve = g.guard(serve)
		}
		mux.Handle(route.method+" "+route.path, serve)
		allowed[route.path] = append(allowed[route.path], route.method)
	}
	for path, methods := range allowed {
		mux.Handle(path, wrongMethod(strings.Join(methods, ", ")))
	}
	mux.Handle("/api/", handlerFunc(noRoute))
	if o.UI == nil {
		o.UI = handlerFunc(noRoute)
	}
	mux.Handle("/", g.pages(o.UI))
	return observe(mux, svc.Registry(), o.Log)
}

// inert keeps a browser from caching a response, or running anything in it.
func inert(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox; frame-ancestors 'none'")
		next.ServeHTTP(w, r)
	})
}

func wrongMethod(allowed string) handlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Allow", allowed)
		return &Error{codeWrongMethod, "this route takes only " + allowed}
	}
}

func noRoute(http.ResponseWriter, *http.Request) error {
	return &Error{codeNotFound, fmt.Sprintf("no such route; %s/openapi.yaml lists them", v1)}
}

func replyText(w http.ResponseWriter, contentType, body string) error {
	w.Header().Set("Content-Type", contentType)
	_, err := io.WriteString(w, body)
	return err
}

func (h *handlers) health(w http.ResponseWriter, _ *http.Request) error {
	return replyText(w, textType, "ok\n")
}

func (h *handlers) readiness(w http.ResponseWriter, r *http.Request) error {
	if err := h.service.Ready(); err != nil {
		return err
	}
	return h.health(w, r)
}

func (h *handlers) metrics(w http.ResponseWriter, r *http.Request) error {
	promhttp.HandlerFor(h.service.Registry(), promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(w, r)
	return nil
}

func (h *handlers) specification(w http.ResponseWriter, _ *http.Request) error {
	return replyText(w, "application/yaml", openAPI)
}

// Description says who a client is, and what the server offers.
type Description struct {
	User      string   `json:"user"`
	Admin     bool     `json:"admin"`
	MaxUpload int64    `json:"max_upload"`
	Formats   []string `json:"export_formats"`
}

func (h *handlers) describe(w http.ResponseWriter, r *http.Request) error {
	who := Principal(r)
	return reply(w, http.StatusOK, Description{who.Name, who.Admin, h.maxUpload, export.Names()})
}
