package s3_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"longpole/internal/cluster/bus"
	"longpole/internal/source/s3"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// isolate leaves the process without AWS settings, and shortens the library's pauses.
func isolate(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", t.TempDir())
	unit, most := minio.DefaultRetryUnit, minio.DefaultRetryCap
	minio.DefaultRetryUnit, minio.DefaultRetryCap = time.Millisecond, time.Millisecond
	t.Cleanup(func() { minio.DefaultRetryUnit, minio.DefaultRetryCap = unit, most })
}

func write(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// bucket shows its objects to the key "issued", and those under public/ to all.
var bucket = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
	if !strings.Contains(r.Header.Get("Authorization"), "Credential=issued/") && !strings.Contains(r.URL.Path, "/public/") {
		w.WriteHeader(http.StatusForbidden)
	}
})

func stat(t *testing.T, settings s3.Settings, key string) error {
	settings.Region = "here"
	client, err := s3.New(settings)
	if err == nil {
		_, err = client.Stat(t.Context(), s3.Path{Bucket: "runs", Key: key})
	}
	return err
}

func TestFailureOfTheIdentityService(t *testing.T) {
	isolate(t)
	var failures atomic.Int64
	identity := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if failures.Add(-1) >= 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, `{"AccessKeyId": "issued", "SecretAccessKey": "secret", "Expiration": "2200-01-01T00:00:00Z"}`)
	}))
	defer identity.Close()
	// With this variable, the library asks no other address.
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", identity.URL)
	service := httptest.NewServer(bucket)
	defer service.Close()
	settings := s3.Settings{Endpoint: service.URL, InstanceRole: true}

	failures.Store(3)
	check(t, stat(t, settings, "trace"))
	failures.Store(1000)
	if err := stat(t, settings, "trace"); !bus.Transient(err) || !strings.Contains(err.Error(), "provider of its keys gave none: 503") {
		t.Errorf("got %v", err)
	}
}

func TestFailureOfACredentialProcess(t *testing.T) {
	isolate(t)
	service := httptest.NewServer(bucket)
	defer service.Close()
	settings := s3.Settings{Endpoint: service.URL}
	check(t, stat(t, settings, "public/trace"))
	if err := stat(t, settings, "trace"); bus.Transient(err) || !strings.Contains(fmt.Sprint(err), "refuses access") {
		t.Errorf("without keys: %v", err)
	}

	failsOnce := write(t, `mkdir "$0.tried" && exit 1; echo '{"Version": 1, "AccessKeyId": "issued", "SecretAccessKey": "secret"}'`)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", write(t, "[default]\ncredential_process = sh "+failsOnce))
	check(t, stat(t, settings, "trace"))
}

func TestPrivateCA(t *testing.T) {
	isolate(t)
	service := httptest.NewUnstartedServer(bucket)
	service.Config.ErrorLog = log.New(io.Discard, "", 0)
	service.StartTLS()
	defer service.Close()
	ca, junk := write(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: service.Certificate().Raw}))), write(t, "junk")
	for file, want := range map[string]string{"": "--s3-ca", junk: junk + " holds no", ca + "x": ca + "x"} {
		if err := stat(t, s3.Settings{Endpoint: service.URL, CA: file}, "public/trace"); bus.Transient(err) || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with %q: %v", file, err)
		}
	}
	check(t, stat(t, s3.Settings{Endpoint: service.URL, CA: ca}, "public/trace"))
	t.Setenv("AWS_CA_BUNDLE", ca)
	check(t, stat(t, s3.Settings{Endpoint: service.URL}, "public/trace"))
}
