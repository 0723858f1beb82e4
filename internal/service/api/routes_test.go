package api

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/view/diff"
	"longpole/internal/view/export"
	"longpole/internal/view/report"
	"longpole/storage"
)

func TestRoutesAreThoseDescribed(t *testing.T) {
	doc, _ := specification()
	described, served := map[string]bool{}, map[string]bool{}
	for path, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			described[method+" "+path] = operation.Security != nil && len(*operation.Security) == 0
		}
	}
	for _, route := range new(handlers).routes() {
		served[route.method+" "+route.path] = route.public
	}
	if !maps.Equal(described, served) {
		t.Errorf("the routes, and whether they are public, are\n%v\nbut described as\n%v", served, described)
	}
	parameters := doc.Paths.Value(v1 + "/jobs/{job}/export").Get.Parameters
	for _, option := range export.AllOptions {
		if parameters.GetByInAndName("query", option.Name) == nil {
			t.Errorf("the export option %s is not described", option.Name)
		}
	}
	for code := range statusOf {
		if !slices.Contains(doc.Components.Schemas["Error"].Value.Properties["code"].Value.Enum, any(code)) {
			t.Errorf("the code %s is not described", code)
		}
	}
}

// TestEveryOperation has each operation succeed, so that every schema meets a real answer.
func TestEveryOperation(t *testing.T) {
	s := newSite(t, Options{TokensFile: tokensFile(t)})
	s.work()
	first := s.submit(201, ada, "POST /api/v1/jobs", s.traceBody(`, "shards": 3, "name": "first", "labels": {"k": "v"}`), keyHeader, "once")
	if again := s.submit(200, ada, "POST /api/v1/jobs", s.traceBody(`, "idempotency_key": "once"`)); again.ID != first.ID {
		t.Errorf("one key made the jobs %s and %s", first.ID, again.ID)
	}
	at := "/api/v1/jobs/" + first.ID
	if events := string(s.do(200, ada, "GET "+at+"/events", "").body); !strings.Contains(events[strings.LastIndex(events, "data:"):], `"state":"done"`) {
		t.Fatalf("the events are %s", events)
	}
	summary, err := s.service.Summary(admin, first.ID)
	must(t, err)

	checkPublicRoutes(s)
	checkResults(s, at, summary)
	checkRows(s, at, summary)
	checkRemoteTables(s, first.ID)
	checkPredictionAndUpload(s, at, summary)

	contents, err := storage.CheckBackup(bytes.NewReader(s.do(200, ops, "GET /api/v1/backup", "").body))
	if err != nil || len(contents.Jobs) != 3 {
		t.Errorf("the backup holds %v: %v", contents, err)
	}
	var page jobPage
	if s.do(200, ada, "GET /api/v1/jobs?label=k=v&state=done&owner=ada&name=first", "").into(t, &page); len(page.Jobs) != 1 {
		t.Errorf("the filter finds %v", page)
	}
	if status := s.submit(200, ada, "POST "+at+"/cancel", ""); status.State != job.Done {
		t.Errorf("cancelling made a finished job %s", status.State)
	}
	s.do(204, ada, "DELETE "+at, "")
	s.do(404, ada, "GET "+at+"/summary", "")

	doc, _ := specification()
	for _, item := range doc.Paths.Map() {
		for _, operation := range item.Operations() {
			if !s.exercised[operation.OperationID] {
				t.Errorf("%s was not tried", operation.OperationID)
			}
		}
	}
}

func checkPublicRoutes(s *site) {
	for path, want := range map[string]string{
		"/healthz": "ok", "/readyz": "ok", "/api/v1/openapi.yaml": "openapi: 3",
		"/metrics": `longpole_http_request_seconds_count{route="POST /api/v1/jobs",status="201"} 1`,
	} {
		if got := s.do(200, "", "GET "+path, "").body; !bytes.Contains(got, []byte(want)) {
			s.Errorf("%s gives %s, without %s", path, got, want)
		}
	}
	var who Description
	if s.do(200, bob, "GET /api/v1/service", "").into(s, &who); who.User != "bob" || who.Admin {
		s.Errorf("bob is %+v", who)
	}
}

func checkResults(s *site, at string, want *result.Summary) {
	got := new(result.Summary)
	if s.do(200, ada, "GET "+at+"/summary", "").into(s, got); !reflect.DeepEqual(got, want) {
		s.Errorf("the summary is %+v, want %+v", got, want)
	}
	if got := s.do(200, ada, "GET "+at+"/report?full=true&width=70", "").body; string(got) != report.Full(want, text.Style{Width: 70}) {
		s.Errorf("the report is %s", got)
	}
	tables, err := s.service.Tables(admin, want.Job)
	must(s, err)
	for _, format := range export.Formats {
		var direct bytes.Buffer
		must(s, format.Write(s.Context(), &direct, export.Job{Summary: want, Tables: tables}, export.Options{}))
		a := s.do(200, ada, "GET "+at+"/export?format="+format.Name, "")
		if !bytes.Equal(a.body, direct.Bytes()) || a.Header.Get("Content-Disposition") != `attachment; filename="`+want.Job+format.Extension+`"` {
			s.Errorf("the %s export has %d bytes, want %d, and the headers %v", format.Name, len(a.body), direct.Len(), a.Header)
		}
	}
	s.do(200, ada, "GET "+at+"/tables", "")
	s.do(200, ada, "GET "+at+"/pages?table=callpaths&from=00", "")
}

// allRows follows the cursors to the end.
func allRows[T any](s *site, path string, limit int) (rows []T) {
	for cursor := ""; ; {
		var page rowPage[T]
		s.do(200, ada, fmt.Sprintf("GET %slimit=%d&cursor=%s", path, limit, cursor), "").into(s, &page)
		if rows, cursor = append(rows, page.Rows...), page.Next; cursor == "" {
			return rows
		}
		if len(page.Rows) != limit {
			s.Fatalf("%s has a page of %d rows before its last", path, len(page.Rows))
		}
	}
}

func checkRows(s *site, at string, summary *result.Summary) {
	const name = "time"
	near := func(what string, got, want float64) {
		if want == 0 || math.Abs(got-want) > 1e-9*want {
			s.Errorf("the %s sum to %g, want %g", what, got, want)
		}
	}
	paths, cells, totals := allRows[callPathRow](s, at+"/callpaths?", 5), allRows[cellRow](s, at+"/cells/"+name+"?", 17), 0.0
	sum := 0.0
	for _, cell := range cells {
		sum += cell.Value
	}
	for _, total := range allRows[totalRow](s, at+"/totals/"+name+"?", 4) {
		totals += total.Sum
	}
	near("cells", sum, summary.Totals[name])
	near("totals", totals, summary.Totals[name])

	waits, top := allRows[waitRow](s, at+"/waits?", 97), summary.Waits[0]
	sum = 0
	for _, wait := range waits {
		var names []string
		for path := int(wait.Path); path > 0; path = paths[path].Parent {
			names = slices.Insert(names, 0, paths[path].Region)
		}
		if wait.Metric == top.Metric && slices.Equal(names, top.CallPath) {
			sum += wait.Seconds
		}
	}
	near("waits of the top call path", sum, top.Seconds)

	for _, rank := range []int64{0, 4, 7, 8} {
		want := slices.DeleteFunc(slices.Clone(waits), func(w waitRow) bool { return int64(w.Rank) != rank })
		if got := allRows[waitRow](s, fmt.Sprintf("%s/waits?rank=%d&", at, rank), 31); !slices.Equal(got, want) {
			s.Errorf("rank %d has %d waits, want %d", rank, len(got), len(want))
		}
		own := slices.DeleteFunc(slices.Clone(cells), func(c cellRow) bool { return c.Rank != rank })
		if got := allRows[cellRow](s, fmt.Sprintf("%s/cells/%s?rank=%d&", at, name, rank), 5); !slices.Equal(got, own) {
			s.Errorf("rank %d has the cells %v, want %v", rank, got, own)
		}
	}
}

func checkRemoteTables(s *site, id string) {
	dump := func(tables result.PageReader) (pages []string) {
		names, err := tables.(result.Lister).TableNames()
		must(s, err)
		for _, name := range names {
			must(s, result.PagesFrom(tables, name, result.PageKey(3, 0), func(key, page []byte) error {
				pages = append(pages, name, string(key), string(page))
				return nil
			}))
		}
		return pages
	}
	local, err := s.service.Tables(admin, id)
	must(s, err)
	if got, want := dump(s.client(ada).Tables(s.Context(), id)), dump(local); len(want) == 0 || !slices.Equal(got, want) {
		s.Errorf("the client's %d pages differ from the store's %d", len(got)/3, len(want)/3)
	}
}

func checkPredictionAndUpload(s *site, at string, summary *result.Summary) {
	guess := s.submit(201, ada, "POST "+at+"/whatif", `{"ideal_network": true, "speedups": [{"region": "main", "factor": 2}]}`)
	guess = s.submit(200, ada, "GET /api/v1/jobs/"+guess.ID+"?wait=60", "")
	if guess.State != job.Done || *guess.Result.Predicted >= summary.Runtime {
		s.Fatalf("the prediction is %+v", guess)
	}
	s.do(200, ada, "GET /api/v1/jobs/"+guess.ID+"/summary", "")

	sent := s.submit(201, ada, "POST /api/v1/uploads?filename=run.tar&name=sent&label=a=b=c&window=0:&shards=2&correct_clocks=false",
		string(exampleArchive(s)), "Content-Type", binaryType)
	if sent.Name != "sent" || sent.Labels["a"] != "b=c" || sent.Request.Shards != 2 || sent.Request.Window == nil || sent.Request.CorrectClocks {
		s.Errorf("the upload is %+v", sent)
	}
	var d diff.Diff
	s.do(200, ada, "GET /api/v1/jobs/"+guess.ID+"/diff/"+s.finish(ada, sent.ID), "").into(s, &d)
	if d.A.Job != summary.Job || d.B.Job != sent.ID || d.Runtime != (diff.Pair{A: summary.Runtime, B: summary.Runtime}) {
		s.Errorf("the diff is %+v", d)
	}
	s.do(200, ada, "GET /api/v1/jobs/"+guess.ID+","+sent.ID+"/diff/"+sent.ID, "").into(s, &d)
	if len(d.A.Jobs) != 2 || !d.Runtime.WithinSpread() {
		s.Errorf("the diff of several runs is %+v", d)
	}
	s.do(400, ada, "GET /api/v1/jobs/"+sent.ID+","+sent.ID+"/diff/"+sent.ID, "")
}
