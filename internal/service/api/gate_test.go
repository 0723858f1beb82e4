package api

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"longpole/internal/service"
	"longpole/storage"
)

var greeting = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, Principal(r)) })

func TestEveryRouteKeepsAJobToItsOwner(t *testing.T) {
	s := newSite(t, Options{TokensFile: tokensFile(t)})
	s.work()
	bobs, adas := s.analyse(bob, 0), s.analyse(ada, 0)
	line := func(r route, job, other string) string {
		path := strings.NewReplacer("{job}", job, "{other}", other, "{metric}", "time", "/pages", "/pages?table=callpaths").Replace(r.path)
		return r.method + " " + path
	}
	for _, r := range new(handlers).routes() {
		if r.public {
			continue
		}
		s.do(401, "", line(r, adas, adas), "")
		s.do(401, ada+"x", line(r, adas, adas), "")
		if !strings.Contains(r.path, "{job}") {
			continue
		}
		s.do(404, bob, line(r, adas, bobs), "{}")
		s.do(404, bob, line(r, adas[:11], bobs), "{}")
		if strings.Contains(r.path, "{other}") {
			s.do(404, bob, line(r, bobs, adas), "")
		}
		if r.method == http.MethodGet {
			s.do(200, ada, line(r, adas, adas), "")
			s.do(200, ops, line(r, adas, bobs), "")
		}
	}
	s.do(404, bob, "POST /api/v1/jobs", `{"whatif": {"of": "`+adas+`"}}`)
	if last := s.submit(200, bob, "GET /api/v1/jobs/last", ""); last.ID != bobs {
		t.Errorf("bob's last job is %+v", last)
	}
	for token, want := range map[string]int{ada: 1, bob: 1, ops: 2} {
		if jobs, err := s.client(token).List(t.Context()); len(jobs) != want {
			t.Errorf("%.3s sees %v, %v", token, jobs, err)
		}
	}
	s.do(204, ops, "DELETE /api/v1/jobs/"+adas, "")
}

func TestBrowserLogin(t *testing.T) {
	s := newSite(t, Options{TokensFile: tokensFile(t), UI: greeting, Hosts: []string{"Longpole.example.org"}})
	s.do(401, "", "GET /", "")
	s.do(401, "", "GET /?token="+ada+"x", "")
	s.do(401, "", "GET /api/v1/jobs?token="+ada, "")
	login := s.do(303, "", "GET /jobs/a%20b?rank=3&token="+ada, "")
	cookie := login.Cookies()[0]
	if to := login.Header.Get("Location"); to != "/jobs/a%20b?rank=3" || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode {
		t.Errorf("sent to %s with %v", to, cookie)
	}
	if to := s.do(303, "", "GET /%2Fexample.org/?token="+ada, "").Header.Get("Location"); to != "/example.org/" {
		t.Errorf("sent to %s", to)
	}
	as := func(headers ...string) []string { return append(headers, "Cookie", cookie.Name+"="+cookie.Value) }
	if got := s.do(200, "", "GET /", "", as()...).body; string(got) != "{ada false}" {
		t.Errorf("the pages are told of %s", got)
	}
	s.do(401, cookie.Value, "GET /", "")
	s.do(401, "", "GET /", "", "Cookie", cookie.Name+"="+ada)

	s.do(201, "", "POST /api/v1/jobs", s.traceBody(""), as("Sec-Fetch-Site", "same-origin")...)
	s.do(403, "", "POST /api/v1/jobs/last/cancel", "", as("Sec-Fetch-Site", "same-site")...)
	s.do(403, "", "DELETE /api/v1/jobs/last", "", as("Origin", "http://127.0.0.1:1")...)
	for host, want := range map[string]int{"localhost:9000": 200, "[::1]:9000": 200, "longpole.example.org": 200, "other.example.org": 403} {
		s.do(want, ada, "GET /", "", "Host", host)
	}

	s.stop()
	logged := fmt.Sprint(s.logs.All())
	if strings.Contains(logged, ada) || strings.Contains(logged, cookie.Value) || !strings.Contains(logged, "does not know the token") {
		t.Errorf("the log is %s", logged)
	}
}

func TestSigningInAndOut(t *testing.T) {
	const plus = "+a/token+with=signs+"
	s := newSite(t, Options{Token: plus, UI: greeting})
	form := func(headers ...string) []string {
		return append(headers, "Content-Type", "application/x-www-form-urlencoded")
	}
	s.do(303, "", "GET /?token="+plus, "")
	s.do(303, "", "GET /?token="+url.QueryEscape(plus), "")
	c, err := NewClient(s.server.URL()+"/?token="+plus, "", "")
	must(t, err)
	defer c.Close()
	_, err = c.Describe(t.Context())
	must(t, err)

	for next, want := range map[string]string{
		"/jobs/a?b=1": "/jobs/a?b=1", "https://example.org/a": "/a", "//example.org": "/", `/\example.org`: "/%5Cexample.org", "%": "/", "": "/",
	} {
		body := url.Values{"token": {" " + plus}, "next": {next}}.Encode()
		if to := s.do(303, "", "POST /login", body, form()...).Header.Get("Location"); to != want {
			t.Errorf("asked for %s, and sent to %s", next, to)
		}
	}
	body := url.Values{"token": {plus}}.Encode()
	s.do(403, "", "POST /login", body, form("Sec-Fetch-Site", "cross-site")...)
	s.do(401, "", "POST /login", "token="+ada, form()...)
	cookie := s.do(303, "", "POST /login", body, form("X-Forwarded-Proto", "https,http")...).Cookies()[0]
	if !cookie.Secure {
		t.Errorf("behind a proxy with TLS the cookie is %v", cookie)
	}
	mine, other := cookie.Name+"="+cookie.Value, s.do(303, "", "GET /?token="+plus, "").Cookies()[0]
	s.do(403, "", "POST /logout", "", "Cookie", mine, "Sec-Fetch-Site", "same-site")
	s.do(200, "", "GET /", "", "Cookie", mine, "Sec-Fetch-Site", "cross-site")
	s.do(303, "", "POST /logout", "", "Cookie", mine)
	s.do(401, "", "GET /", "", "Cookie", mine)
	s.do(200, "", "GET /", "", "Cookie", other.Name+"="+other.Value)
}

func TestRandomTokenIsAnnouncedToTheStoresOwner(t *testing.T) {
	s := newSite(t, Options{UI: greeting})
	s.do(401, "", "GET /", "")
	if got := s.do(200, s.server.Token(), "GET /", "").body; string(got) != "{admin true}" {
		t.Errorf("the token is that of %s", got)
	}
	if served := storage.Served(s.config.Store); served == nil || *served != (storage.ServedError{URL: s.server.URL(), Token: s.server.Token()}) {
		t.Errorf("the store says %v", served)
	}
	c, err := NewClient(s.server.LoginURL("/"), "", "")
	must(t, err)
	defer c.Close()
	if who, err := c.Describe(t.Context()); !who.Admin || strings.Contains(c.URL(), "token") {
		t.Errorf("at %s the client is %v: %v", c.URL(), who, err)
	}
}

func TestInsecureServerStillRefusesOtherSites(t *testing.T) {
	s := newSite(t, Options{Insecure: true, UI: greeting})
	s.do(200, "", "GET /", "")
	s.do(403, "", "GET /", "", "Host", "other.example.org")
	s.do(403, "", "POST /api/v1/jobs", s.traceBody(""), "Sec-Fetch-Site", "cross-site")
}

func TestServerOnStandbyIsAliveButNotReady(t *testing.T) {
	s := &site{T: t, service: service.New(service.Config{}), exercised: map[string]bool{}}
	s.listen(Options{Address: ":0", Token: ops})
	if !strings.HasPrefix(s.server.listener.Addr().String(), "127.0.0.1:") {
		t.Errorf("with no host given, it listens on %s", s.server.listener.Addr())
	}
	s.do(200, "", "GET /healthz", "")
	s.do(503, "", "GET /readyz", "")
	if a := s.do(503, ops, "GET /api/v1/jobs", ""); a.Header.Get("Retry-After") == "" {
		t.Errorf("the headers are %v", a.Header)
	}
}

func TestBadOptionsAreRefusedBeforeListening(t *testing.T) {
	for want, o := range map[string]Options{
		"--insecure":      {Address: "0.0.0.0:0"},
		"HOST:PORT":       {Address: "8080"},
		"its key":         {TLSCert: "cert.pem"},
		"cert.pem":        {TLSCert: "cert.pem", TLSKey: "key.pem"},
		"16 to 512":       {Token: "short"},
		"has no tokens":   {TokensFile: writeFile(t, "# none\n"), Insecure: true},
		"file:2: want":    {TokensFile: writeFile(t, "ada "+ada+"\n"+bob)},
		"file:1: want":    {TokensFile: writeFile(t, "ada "+ada+" amdin")},
		"a user's name":   {TokensFile: writeFile(t, ada+". "+bob)},
		"given twice":     {TokensFile: writeFile(t, "ada "+ada+"\nbob "+ada)},
		"read the tokens": {TokensFile: t.TempDir()},
	} {
		_, err := Listen(service.New(service.Config{}), o)
		if wantError(t, err, want); strings.Contains(fmt.Sprint(err), ada) || strings.Contains(fmt.Sprint(err), bob) {
			t.Errorf("the error gives a token away: %v", err)
		}
	}
}

func TestTokensThatOthersCanChangeAreRefused(t *testing.T) {
	for _, c := range []struct {
		file, dir os.FileMode
		want      string
	}{
		{0o666, 0o700, "chmod go-w"},
		{0o620, 0o700, "chmod go-w"},
		{0o602, 0o700, "chmod go-w"},
		{0o600, 0o777, "chmod o-w"},
		{0o600, 0o777 | os.ModeSticky, ""},
		{0o644, 0o755 | os.ModeSetgid, ""},
	} {
		// As in a Secret's volume, the name is a link in a directory that is open to all.
		file, link := tokensFile(t), filepath.Join(t.TempDir(), "tokens")
		must(t, errors.Join(os.Chmod(file, c.file), os.Chmod(filepath.Dir(file), c.dir), os.Symlink(file, link), os.Chmod(filepath.Dir(link), 0o777|os.ModeSticky)))
		if err := newKeyring().load(link); c.want == "" {
			must(t, err)
		} else {
			wantError(t, err, c.want)
		}
	}
}

func TestTLS(t *testing.T) {
	donor := httptest.NewTLSServer(greeting)
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	must(t, err)
	save := func(kind string, der []byte) string {
		return writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	cert := save("CERTIFICATE", donor.Certificate().Raw)
	s := newSite(t, Options{Token: ops, TLSCert: cert, TLSKey: save("PRIVATE KEY", key)})
	s.work()

	_, err = s.client(ops).List(t.Context())
	wantError(t, err, "--ca")
	plain, err := NewClient(strings.Replace(s.server.URL(), "https", "http", 1), ops, "")
	must(t, err)
	_, err = plain.List(t.Context())
	wantError(t, err, "https")

	s.ca = cert
	s.finish(ops, s.submit(201, ops, "POST /api/v1/uploads", string(exampleArchive(t)), "Content-Type", binaryType).ID)
	if cookie := s.do(303, "", "GET /?token="+ops, "").Cookies()[0]; !cookie.Secure {
		t.Errorf("the cookie is %v", cookie)
	}
}
