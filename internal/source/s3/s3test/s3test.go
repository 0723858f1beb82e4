// Package s3test runs SeaweedFS on loopback, for tests that need a real S3 service.
package s3test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"longpole/internal/testing/testenv"
)

// The one bucket, and the keys to it.
const (
	Bucket    = "runs"
	AccessKey = "tester"
	SecretKey = "not-a-real-secret"
	region    = "us-east-1"
)

// Server is SeaweedFS behind a proxy that notes each request.
type Server struct {
	client *minio.Client

	mutex    sync.Mutex
	requests []Request
}

// Request is what a client asked for.
type Request struct {
	Method string
	// Key is the object's, or the prefix if Method is "LIST".
	Key string
}

// Start runs a server until the test ends, and names it in the AWS variables.
func Start(t testing.TB) *Server {
	t.Helper()
	s := Launch(t)
	s.Await(t)
	return s
}

// Await returns when an object can be stored. SeaweedFS stores none in its first 15 s.
func (s *Server) Await(t testing.TB) { check(t, s.awaitWrites(t.Context())) }

// Launch is Start for a test that has other things to do before it calls Await.
func Launch(t testing.TB) *Server {
	t.Helper()
	address := startWeed(t)
	s := &Server{}
	var err error
	s.client, err = minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: region, MaxRetries: 1})
	check(t, err)

	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.note(r)
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	for variable, value := range map[string]string{
		"AWS_ENDPOINT_URL_S3": proxy.URL, "AWS_REGION": region,
		"AWS_ACCESS_KEY_ID": AccessKey, "AWS_SECRET_ACCESS_KEY": SecretKey, "AWS_SESSION_TOKEN": "",
	} {
		t.Setenv(variable, value)
	}
	return s
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startWeed(t testing.TB) (address string) {
	weed, dir := testenv.Program(t, "weed"), t.TempDir()
	identities := fmt.Sprintf(`{"identities": [{"name": "tester", "actions": ["Admin"], "credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, AccessKey, SecretKey)
	check(t, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600))
	args := []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64",
		"-volume.max=64", "-volume.minFreeSpace=0", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
	}
	var held []net.Listener
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc", "s3.port"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		held, address = append(held, listener), listener.Addr().String()
		port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port) //nolint:forcetypeassert // It is TCP.
		args = append(args, "-"+flag+"="+port)
		if part, ok := strings.CutSuffix(flag, ".port.grpc"); ok {
			// No flag moves these sockets, and a killed server leaves them.
			t.Cleanup(func() { _ = os.Remove("/tmp/seaweedfs-" + part + "-grpc-" + port + ".sock") })
		}
	}
	for _, listener := range held {
		check(t, listener.Close())
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	check(t, err)
	cmd := exec.Command(weed, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}, log
	check(t, cmd.Start())
	t.Cleanup(func() {
		_, _, _ = cmd.Process.Kill(), cmd.Wait(), log.Close()
		if said, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("SeaweedFS said last:\n%s", said[max(0, len(said)-1000):])
		}
	})
	return address
}

func (s *Server) awaitWrites(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		_ = s.client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}) // It may exist already.
		if err = s.put(ctx, "ready", []byte("yes")); err == nil {
			break
		}
	}
	return err
}

func (s *Server) put(ctx context.Context, key string, data []byte) error {
	_, err := s.client.PutObject(ctx, Bucket, key, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
	return err
}

// Copy stores a file under key, or a directory's files under that prefix, and returns its s3:// name.
func (s *Server) Copy(t testing.TB, from, key string) string {
	t.Helper()
	check(t, filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return s.put(t.Context(), key+path[len(from):], data)
	}))
	return "s3://" + Bucket + "/" + key
}

// Keys lists the objects with a prefix.
func (s *Server) Keys(t testing.TB, prefix string) (keys []string) {
	t.Helper()
	for object := range s.client.ListObjectsIter(t.Context(), Bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		check(t, object.Err)
		keys = append(keys, object.Key)
	}
	return keys
}

func (s *Server) note(r *http.Request) {
	request := Request{r.Method, strings.TrimPrefix(r.URL.Path, "/"+Bucket+"/")}
	if query := r.URL.Query(); query.Has("list-type") {
		request = Request{"LIST", query.Get("prefix")}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.requests = append(s.requests, request)
}

// Requests returns those made since the last call.
func (s *Server) Requests() (requests []Request) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	requests, s.requests = s.requests, nil
	return requests
}
