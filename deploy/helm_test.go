package deploy_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"longpole/internal/source/s3/s3test"
	"longpole/internal/testing/testenv"
)

const (
	coordinatorPod = "longpole-coordinator-0"
	adaToken       = "ada-0123456789abcdef"
	tracesVolume   = "traces: {volumes: [{path: /scratch, source: {persistentVolumeClaim: {claimName: traces}}}]}\n"
)

func TestChart(t *testing.T) {
	inPrivateNetwork(t, testChart, "etcd", "kube-apiserver", "helm", "weed")
}

func testChart(t *testing.T) {
	bucket, c, traces := s3test.Launch(t), startCluster(t), t.TempDir()
	check(t, os.CopyFS(traces, os.DirFS(examples(t))))
	var earlierJob string
	t.Run("defaults", func(t *testing.T) { earlierJob = testDefaults(t, c.namespace(t, "defaults"), traces) })
	t.Run("cluster with KEDA", func(t *testing.T) { testClustered(t, c.namespace(t, "clustered"), traces, earlierJob) })
	t.Run("outside NATS and S3", func(t *testing.T) { testOutside(t, c.namespace(t, "outside"), bucket) })
}

// testDefaults leaves a backup among the traces, and returns the id of a job in it.
func testDefaults(t *testing.T, n *namespace, traces string) string {
	err := n.create("pods", object{"metadata": object{"name": "lax"}, "spec": object{"containers": []object{{"name": "lax", "image": longpoleImage}}}})
	if !strings.Contains(fmt.Sprint(err), `violates PodSecurity \"restricted`) {
		t.Fatalf("a pod with no security context gave %v", err)
	}
	n.install("")
	secret := n.secret("longpole")
	n.install(tracesVolume)
	if !maps.EqualFunc(secret, n.secret("longpole"), slices.Equal) {
		t.Error("an upgrade has changed the secrets")
	}
	n.claims["traces"] = traces
	pods := n.runPods()
	checkSelectors(n, pods)
	checkScaleTarget(n, "apis/autoscaling/v2", "horizontalpodautoscalers")
	if args := pods["longpole-worker-0"].main.args; !slices.Contains(args, "--memory=1536MiB") {
		t.Errorf("with a limit of 2Gi, a worker gets %v", args)
	}
	admin := client{"LONGPOLE_SERVER=http://" + n.address("longpole", pods), "LONGPOLE_TOKEN=" + string(secret["admin-token"])}
	admin.analyse(t, filepath.Join(traces, "hidden-cause-8"), "--upload")
	id := admin.analyse(t, "/scratch/hidden-cause-8")
	writeFile(t, traces, "monday.backup", n.exec(pods[coordinatorPod], "longpole", "backup", "-"))
	return id
}

func testOutside(t *testing.T, n *namespace, bucket *s3test.Server) {
	bucket.Await(t)
	dir := t.TempDir()
	trace := bucket.Copy(t, filepath.Join(examples(t), "hidden-cause-8"), "mpi/run")
	background(t, "the outside NATS", exec.Command(filepath.Join(os.Getenv(programsVariable), "nats-server"), "--addr=127.0.0.1", "--js", "--store_dir="+dir,
		"--user=service", "--pass=word", "--tls", "--tlscert="+n.certFile, "--tlskey="+writeFile(t, dir, "key.pem", n.key)))
	n.createSecret("nats", object{"user": "service", "password": "word", "ca": n.cert})
	n.createSecret("s3", object{"AWS_ACCESS_KEY_ID": s3test.AccessKey, "AWS_SECRET_ACCESS_KEY": s3test.SecretKey})
	plain, err := url.Parse(os.Getenv("AWS_ENDPOINT_URL_S3"))
	check(t, err)
	secure := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(plain))
	t.Cleanup(secure.Close)
	n.createSecret("s3-ca", object{"ca.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))})
	n.createSecret("own", object{"admin-token": adaToken})
	n.install(fmt.Sprintf(`
existingSecret: own
nats: {external: {url: "tls://127.0.0.1:4222", secret: nats, files: [ca]}}
s3: {endpoint: %q, region: %q, secret: s3, caSecret: s3-ca}
traces: {buckets: ["s3://runs/mpi"]}
scratch: {place: "s3://runs/scratch"}
autoscaling: {mode: none}
networkPolicy:
  clients: [{namespaceSelector: {}}]
  egress: [{to: [{ipBlock: {cidr: 10.1.0.0/16}}]}]
`, secure.URL, os.Getenv("AWS_REGION")))
	pods := n.runPods()
	if len(pods) != 2 {
		t.Errorf("the pods are %v", slices.Collect(maps.Keys(pods)))
	}
	admin := client{"LONGPOLE_SERVER=http://" + n.address("longpole", pods), "LONGPOLE_TOKEN=" + adaToken}
	if calls := output(t, admin.command(t, "export", admin.analyse(t, trace), "--format=perfetto")); !strings.Contains(calls, "refine_mesh") {
		t.Errorf("the calls that were read from the bucket are %.300s", calls)
	}
	if !slices.ContainsFunc(bucket.Requests(), func(r s3test.Request) bool { return r.Method == http.MethodPut && strings.HasPrefix(r.Key, "scratch/") }) {
		t.Error("scratch was not in the bucket")
	}
}

func testClustered(t *testing.T, n *namespace, traces, earlierJob string) {
	pretendKEDA(n)
	n.createSecret("users", object{"tokens": "ada " + adaToken})
	n.createSecret("tls", object{"tls.crt": n.cert, "tls.key": n.key})
	n.install(tracesVolume + `
usersSecret: users
tlsSecret: tls
nats: {replicas: 3}
scratch: {claim: shared}
coordinator: {restoreFrom: /scratch/monday.backup}
worker: {placement: {nodeSelector: {pool: analysis}}}
`)
	n.claims["traces"] = traces
	pods := n.runPods()
	checkSelectors(n, pods)
	checkScaleTarget(n, "apis/keda.sh/v1alpha1", "scaledobjects")
	if scalers := list[any](n, "apis/autoscaling/v2", "horizontalpodautoscalers"); len(scalers) > 0 {
		t.Error("an HPA competes with KEDA")
	}
	as := func(token string) client {
		return client{"LONGPOLE_SERVER=https://" + n.address("longpole", pods), "LONGPOLE_CA=" + n.certFile, "LONGPOLE_TOKEN=" + token}
	}
	id := as(adaToken).analyse(t, "/scratch/hidden-cause-8")
	if listed := output(t, as(string(n.secret("longpole")["admin-token"])).command(t, "jobs")); !strings.Contains(listed, id) || !strings.Contains(listed, earlierJob) {
		t.Errorf("want %s and the restored %s in\n%s", id, earlierJob, listed)
	}
	type scaledObject struct {
		Spec struct {
			Triggers []struct{ Metadata map[string]string }
		}
	}
	for _, trigger := range get[scaledObject](n, "apis/keda.sh/v1alpha1", "scaledobjects/longpole-worker").Spec.Triggers {
		eventually(t, func() error { return findLeader(n, pods[coordinatorPod].main.hosts, trigger.Metadata) })
	}
}

// pretendKEDA makes the server accept any ScaledObject.
func pretendKEDA(n *namespace) {
	const definition = `{"metadata": {"name": "scaledobjects.keda.sh"}, "spec": {"group": "keda.sh", "scope": "Namespaced",
		"names": {"kind": "ScaledObject", "plural": "scaledobjects"}, "versions": [{"name": "v1alpha1", "served": true, "storage": true,
		"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`
	check(n.t, n.call(http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json.RawMessage(definition), nil))
	eventually(n.t, func() error { return n.call(http.MethodGet, "/apis/keda.sh/v1alpha1/scaledobjects", nil, nil) })
}

// findLeader follows a trigger as KEDA does: to the monitoring endpoint, and then to the server that leads the consumer, as LEADER.ENDPOINT.
func findLeader(n *namespace, hosts string, trigger map[string]string) error {
	host, port, _ := strings.Cut(trigger["natsServerMonitoringEndpoint"], ":")
	var report struct {
		Accounts []struct {
			Streams []struct {
				Name      string
				Consumers []struct {
					Name    string
					Cluster struct{ Leader string }
				} `json:"consumer_detail"`
			} `json:"stream_detail"`
		} `json:"account_details"`
	}
	if err := n.fetch("http://"+resolve(hosts, host)+":"+port+"/jsz?consumers=true&acc="+url.QueryEscape(trigger["account"]), &report); err != nil {
		return err
	}
	for _, account := range report.Accounts {
		for _, stream := range account.Streams {
			for _, consumer := range stream.Consumers {
				if stream.Name == trigger["stream"] && consumer.Name == trigger["consumer"] && resolve(hosts, consumer.Cluster.Leader+"."+host) != "" {
					return nil
				}
			}
		}
	}
	return fmt.Errorf("KEDA would not find %v in %+v", trigger, report)
}

func resolve(hosts, name string) (ip string) {
	for line := range strings.Lines(hosts) {
		if fields := strings.Fields(line); slices.Contains(fields, name) {
			return fields[0]
		}
	}
	return ""
}

func checkScaleTarget(n *namespace, group, resource string) {
	type scaler struct {
		Spec struct{ ScaleTargetRef struct{ Name string } }
	}
	get[any](n, "apis/apps/v1", "deployments/"+get[scaler](n, group, resource+"/longpole-worker").Spec.ScaleTargetRef.Name)
}

// checkSelectors wants one network policy for each pod, and a disruption budget for those that have stand-ins.
func checkSelectors(n *namespace, pods map[string]*pod) {
	type selecting struct {
		Spec struct{ Selector, PodSelector struct{ MatchLabels labels } }
	}
	count := func(p *pod, group, resource string) (matches int) {
		for _, item := range list[selecting](n, group, resource) {
			if item.Spec.Selector.MatchLabels.matches(p.Metadata.Labels) && item.Spec.PodSelector.MatchLabels.matches(p.Metadata.Labels) {
				matches++
			}
		}
		return matches
	}
	for name, p := range pods {
		single := name == coordinatorPod || name == "longpole-nats-0" && pods["longpole-nats-1"] == nil
		policies, budgets := count(p, "apis/networking.k8s.io/v1", "networkpolicies"), count(p, "apis/policy/v1", "poddisruptionbudgets")
		if policies != 1 || budgets > 1 || (budgets == 0) != single {
			n.t.Errorf("%s has %d network policies and %d disruption budgets", name, policies, budgets)
		}
	}
}

func TestTraceSourcesAreReadOnlyWhateverTheValuesSay(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]string{
		`{"persistentVolumeClaim": {"claimName": "c"}}`:                    "persistentVolumeClaim: claimName: c readOnly: true",
		`{"persistentVolumeClaim": {"claimName": "c", "readOnly": false}}`: "persistentVolumeClaim: claimName: c readOnly: true",
		`{"csi": {"driver": "d", "readOnly": false}}`:                      "csi: driver: d readOnly: true",
		`{"nfs": {"path": "/p", "server": "s"}}`:                           "nfs: path: /p readOnly: true server: s",
		`{"hostPath": {"path": "/p"}}`:                                     "hostPath: path: /p -",
	} {
		said := output(t, exec.Command(testenv.Program(t, "helm"), "template", "helm/longpole", "--set=image=x,scratch.claim=other",
			`--set-json=traces.volumes=[{"path": "/scratch", "source": `+source+`}]`))
		if n := strings.Count(strings.Join(strings.Fields(said), " "), "- name: traces-0 "+want); n != 2 {
			t.Errorf("%s gave %q in %d pods, want the coordinator's and the workers'", source, want, n)
		}
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{
		"image=":                               "deploy/Dockerfile",
		"worker.slot=4":                        "slot",
		"nats.replicas=2":                      "replicas",
		"worker.resources.limits.memory=2G":    "memory",
		"worker.resources.limits.memory=300Mi": "342Mi",
		"worker.resources.requests.memory=2":   "memory",
		"coordinator.storage.size=50":          "size",
		"nats.storage.size=100m":               "size",
		"nats.syncInterval=10":                 "syncInterval",
		"traces.volumes[0].path=/s,traces.volumes[0].source.azureFile.shareName=s":                             "kind azureFile cannot be kept read-only",
		"traces.volumes[0].path=/s,traces.volumes[0].source.persistentVolumeClaim.claimName=c,scratch.claim=c": "claim of its own",

		"autoscaling.minReplicas=0":                           "only with KEDA",
		"autoscaling.mode=keda,nats.external.url=nats://nats": "nats.external.monitor",
	} {
		said, err := exec.Command(testenv.Program(t, "helm"), "template", "helm/longpole", "--set=image=x", "--set="+setting).CombinedOutput()
		if err == nil || !strings.Contains(string(said), want) {
			t.Errorf("%s gave %v, and no %q in %.300s", setting, err, want, said)
		}
	}
}
