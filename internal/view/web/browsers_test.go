package web_test

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"longpole/internal/testing/rig"
	"longpole/internal/testing/testenv"
)

// journey returns a function that takes a browser through testdata/journey.js as the user ann. chromedp cannot drive Firefox.
func journey(t *testing.T, kind, program string) func(base string) {
	t.Helper()
	script := filepath.Join("testdata", "journey.js")
	node, browser := testenv.Program(t, "node"), testenv.Program(t, program)
	if _, err := os.Stat(filepath.Join(testenv.Root(t), "node_modules", "puppeteer-core")); err != nil {
		testenv.Missing(t, "Puppeteer, which npm ci installs")
	}
	_, err := os.Stat(script) // It tells the go command that the result depends on the script.
	check(t, err)
	return func(base string) {
		t.Helper()
		after, cells := relay(t, 30), filepath.Join(testenv.Root(t), "internal", "testing", "cases", "testdata", "prv-reduce-tree", "cells")
		if kind == "firefox" { // Its remote control cannot choose a folder.
			after = pack(t, after, "relay.zip")
		}
		cmd := exec.Command(node, script, kind, browser, base, annsToken, pack(t, relay(t, 80), "before.zip"), after, cells+".prv", cells+".pcf")
		cmd.Env = append(os.Environ(), "HOME="+t.TempDir())
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", program, err, out)
		}
	}
}

func TestFirefoxAgainstAServiceWithItsOwnTLS(t *testing.T) {
	t.Parallel()
	travel := journey(t, "firefox", "firefox-esr")
	donor := httptest.NewTLSServer(http.NotFoundHandler())
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	check(t, err)
	save := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "pem")
		check(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	login, _ := newStore(t).launch("serve", "--listen", "127.0.0.1:0", "--tokens", tokensFile(t),
		"--tls-cert", save("CERTIFICATE", donor.Certificate().Raw), "--tls-key", save("PRIVATE KEY", key))
	travel(login)
}

func TestChromiumAgainstACoordinatorAndAWorkerBehindATLSProxy(t *testing.T) {
	t.Parallel()
	travel := journey(t, "chrome", "chromium")
	r := rig.New(t.TempDir(), testenv.Longpole(t))
	defer r.Close()
	_, err := r.StartNATS(t.Context(), testenv.Program(t, "nats-server"), 1, "")
	check(t, err)
	coordinator, err := r.Start(t.Context(), "coordinator", "--tokens", tokensFile(t))
	check(t, err)
	_, err = r.Start(t.Context(), "worker")
	check(t, err)
	proxy := proxyTo(t, coordinator.URL, func(*http.Request) {})
	proxy.EnableHTTP2 = true
	proxy.StartTLS()
	travel(proxy.URL)
}
