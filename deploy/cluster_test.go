package deploy_test

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"os/exec"
	"testing"
	"time"
)

const (
	apiServer  = "https://127.0.0.1:6443"
	adminToken = "cluster-admin"
)

// cluster is a real API server with no nodes and no controllers.
type cluster struct {
	// cert and key, in PEM, serve for the API server and for longpole alike.
	cert, key string
	certFile  string
	http      *http.Client
	helmEnv   []string
}

type object = map[string]any

func startCluster(t *testing.T) *cluster {
	c, dir := &cluster{}, t.TempDir()
	c.cert, c.key = selfSigned(t)
	c.certFile = writeFile(t, dir, "cert.pem", c.cert)
	keyFile, trusted := writeFile(t, dir, "key.pem", c.key), x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(c.cert))
	c.http = &http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}}}
	c.helmEnv = []string{"HOME=" + dir, "HELM_KUBEAPISERVER=" + apiServer, "HELM_KUBECAFILE=" + c.certFile, "HELM_KUBETOKEN=" + adminToken}

	background(t, "etcd", exec.Command("etcd", "--data-dir="+dir+"/etcd", "--listen-client-urls=http://127.0.0.1:2379", "--advertise-client-urls=http://127.0.0.1:2379"))
	server := exec.Command("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24", "--tls-cert-file="+c.certFile, "--tls-private-key-file="+keyFile,
		"--service-account-issuer="+apiServer, "--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile,
		"--token-auth-file="+writeFile(t, dir, "tokens.csv", adminToken+",admin,1,system:masters\n"),
		"--watch-cache=false", "--enable-priority-and-fairness=false")
	server.Env = []string{"GOGC=400"}
	background(t, "kube-apiserver", server)
	eventually(t, func() error { return c.call(http.MethodGet, "/readyz", nil, nil) })
	return c
}

func selfSigned(t *testing.T) (cert, key string) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	check(t, err)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return encode("CERTIFICATE", der), encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(private))
}

func (c *cluster) call(method, path string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(method, apiServer+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+adminToken)
	return c.send(request, out)
}

func (c *cluster) fetch(url string, out any) error {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	return c.send(request, out)
}

// send takes a warning for a failure.
func (c *cluster) send(request *http.Request, out any) error {
	answer, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = answer.Body.Close() }()
	body, err := io.ReadAll(answer.Body)
	if warning := answer.Header.Get("Warning"); answer.StatusCode >= http.StatusMultipleChoices || warning != "" {
		return fmt.Errorf("%s: %s %s %s", request.URL, answer.Status, warning, body)
	}
	if err != nil || out == nil {
		return err
	}
	return json.Unmarshal(body, out)
}

// namespace enforces the restricted pod security profile.
type namespace struct {
	*cluster
	t    *testing.T
	name string
	// claims holds the directory of each persistent volume.
	claims map[string]string
}

func (c *cluster) namespace(t *testing.T, name string) *namespace {
	labels := object{"pod-security.kubernetes.io/enforce": "restricted", "pod-security.kubernetes.io/warn": "restricted"}
	check(t, c.call(http.MethodPost, "/api/v1/namespaces", object{"metadata": object{"name": name, "labels": labels}}, nil))
	n := &namespace{c, t, name, map[string]string{}}
	check(t, n.create("serviceaccounts", object{"metadata": object{"name": "default"}})) // as a controller would
	return n
}

func (n *namespace) create(resource string, body object) error {
	return n.call(http.MethodPost, "/api/v1/namespaces/"+n.name+"/"+resource, body, nil)
}

func (n *namespace) createSecret(name string, data object) {
	check(n.t, n.create("secrets", object{"metadata": object{"name": name}, "stringData": data}))
}

// get reads a resource of a group such as "api/v1" or "apis/apps/v1".
func get[T any](n *namespace, group, resource string) (out T) {
	n.t.Helper()
	check(n.t, n.call(http.MethodGet, "/"+group+"/namespaces/"+n.name+"/"+resource, nil, &out))
	return out
}

func list[T any](n *namespace, group, resource string) []T {
	n.t.Helper()
	return get[struct{ Items []T }](n, group, resource).Items
}

func (n *namespace) secret(name string) map[string][]byte {
	return get[struct{ Data map[string][]byte }](n, "api/v1", "secrets/"+name).Data
}

// install installs or upgrades the release "longpole", and allows no warning.
func (n *namespace) install(values string) {
	n.t.Helper()
	var warnings bytes.Buffer
	helm := exec.Command("helm", "upgrade", "--install", "longpole", "helm/longpole", "--namespace="+n.name, "--set=image="+longpoleImage,
		"--values="+writeFile(n.t, n.t.TempDir(), "values.yaml", values),
		// The server checks every field, so helm need not fetch all its schemas to do the same.
		"--server-side=true", "--disable-openapi-validation")
	helm.Env, helm.Stderr = n.helmEnv, &warnings
	if err := helm.Run(); err != nil || warnings.Len() > 0 {
		n.t.Fatalf("helm: %v\n%s", err, &warnings)
	}
}
