package web_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// annsToken has the signs of Base64, which mean something else in an address.
const annsToken = "+ann/0123456789+abcdef="

func tokensFile(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tokens")
	check(t, os.WriteFile(path, []byte("ann "+annsToken+"\n"), 0o600))
	return path
}

// enter replaces what the fields with some ids hold.
func (b *tab) enter(values map[string]string) {
	b.Helper()
	for id, value := range values {
		evaluate[any](b, fmt.Sprintf("document.getElementById(%q).value = %q", id, value))
	}
}

func TestSigningInFromALinkAndOut(t *testing.T) {
	t.Parallel()
	jobs, trace := newStore(t), relay(t, 80)
	s := jobs.start("serve", "--listen", "127.0.0.1:0", "--tokens", tokensFile(t), "--trace-root", trace)
	overview := jobs.analyze(trace, "--server", s.base, "--token", annsToken)
	wiki := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<!doctype html><a id="link" href="%s/waiting?a=1">the run</a><form method="post" action="%[1]s/delete"><button id="form">Go</button></form>`, s.base+overview)
	}))
	defer wiki.Close()
	// To a browser, localhost is another site than 127.0.0.1.
	toWiki := chromedp.Navigate(strings.Replace(wiki.URL, "127.0.0.1", "localhost", 1))

	b := newTab(s, "network")
	b.do(toWiki)
	b.click("#link")
	b.sees("h1", "Sign in")
	b.until("getComputedStyle(document.querySelector('.login')).maxWidth === '400px'")
	b.enter(map[string]string{"token": "not-the-token-of-anyone"})
	b.click("#sign-in")
	b.sees("#token-error", "does not know that token")
	b.enter(map[string]string{"token": annsToken})
	b.click("#sign-in")
	b.sees("#user", "Signed in as ann")
	b.until(fmt.Sprintf("location.pathname + location.search === %q", overview+"/waiting?a=1"))

	b.do(toWiki)
	b.click("#form")
	b.sees("body", "a page of another site may not make this request")
	b.do(toWiki)
	b.click("#link")
	b.sees("h1", "Waiting")

	b.click("#sign-out")
	b.sees("h1", "Sign in")
	b.open(overview)
	b.sees("h1", "Sign in")
	b.open(overview + "?token=" + annsToken)
	b.sees("#findings", "refine")
}
