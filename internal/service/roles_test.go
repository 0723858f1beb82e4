package service_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"longpole/internal/cluster/scratch"
	"longpole/internal/job"
	"longpole/internal/source/s3/s3test"
	"longpole/internal/testing/rig"
	"longpole/internal/testing/testenv"
)

// runRoles wants the result of `analyze` from a path and from an upload, while the workers are replaced, and nothing left.
func runRoles(s *site, program string, servers int, config, place string) {
	s.startNATS(program, servers, config)
	// The first worker is there before the coordinator.
	first, temp := must(s.Role("worker")), s.TempDir()
	first.Env = append(first.Env, "TMPDIR="+temp)
	s.check(first.Start())
	coordinator := s.start("coordinator", "--scratch", place, "--replicas", strconv.Itoa(servers))
	a := s.admin(coordinator)
	byPath := a.wantEnd(a.submit(smallTrace(), 3), job.Done)
	s.check(first.Stop(s.ctx))
	if left := must(os.ReadDir(temp)); len(left) > 0 {
		s.Errorf("a worker has left %v", left)
	}
	uploaded := a.upload(smallTrace())
	s.start("worker")
	s.start("worker")
	a.wantEnd(uploaded, job.Done)

	local := s.TempDir()
	s.longpole("analyze", smallTrace(), "--store", local)
	want := s.longpole("export", "last", "--store", local)
	for _, id := range []string{byPath.ID, uploaded} {
		if s.longpole("export", id, "--server", coordinator.URL, "--token", rig.Token) != want {
			s.Errorf("job %s differs from a local analysis", id)
		}
	}
	a.wantEnd(must(a.predict(uploaded)).ID, job.Done)
	s.wantText(s.longpole("export", uploaded, "--format", "perfetto", "--server", coordinator.URL, "--token", rig.Token), "MPI_Waitall")
	s.check(a.Remove(s.ctx, uploaded))
	if scratch.IsRemote(place) {
		place = ""
	}
	s.check(s.AwaitClean(s.ctx, s.connect(), place))
}

// requiringSizes puts every client in an account whose streams must have a limit.
func requiringSizes(limits string) string {
	return "accounts { site { users: [{user: any}], jetstream { max_bytes_required: true, " + limits + " } } }\nno_auth_user: any"
}

func TestRoles(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		program   func(*testing.T) string
		servers   int
		jetStream bool
		config    string
	}{
		"oldest alone, directory":        {oldestNATS, 1, false, ""},
		"oldest cluster, JetStream":      {oldestNATS, 3, true, ""},
		"newest alone, JetStream":        {newestNATS, 1, true, ""},
		"newest cluster, directory":      {newestNATS, 3, false, ""},
		"sizes required, oldest cluster": {oldestNATS, 3, true, requiringSizes("max_file: 600M")},
		"sizes required, newest alone":   {newestNATS, 1, true, requiringSizes("disk_max_stream_bytes: 50M")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, place := newSite(t), t.TempDir()
			if c.jetStream {
				place = scratch.JetStream
			}
			runRoles(s, c.program(t), c.servers, c.config, place)
		})
	}
}

func TestRolesWithScratchInS3(t *testing.T) {
	bucket, s := s3test.Start(t), newSite(t)
	runRoles(s, oldestNATS(t), 1, "", "s3://"+s3test.Bucket+"/scratch")
	if requests := len(bucket.Requests()); requests < 50 {
		t.Errorf("the bucket had only %d requests", requests)
	}
	s.await("the bucket to be empty", func() bool { return len(bucket.Keys(t, "scratch")) == 0 })
}

func TestOldestServerIsTheOneThatTheManualNames(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	_, version, _ := strings.Cut(strings.TrimSpace(s.succeed(oldestNATS(t), "--version")), " v")
	if !strings.Contains(manual(t), version+", the oldest") {
		testenv.Missing(t, "the oldest nats-server that docs/nats.md names, not "+version)
	}
}

func manual(t *testing.T) string {
	return string(must(os.ReadFile(filepath.Join(testenv.Root(t), "docs", "nats.md"))))
}

func TestSecondCoordinatorWaitsAndThenTakesOver(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.startNATS(oldestNATS(t), 1, "")
	// The lease cannot expire within the test.
	first := s.start("coordinator", "--lease", "1h")
	a := s.admin(first)
	worker := s.start("worker")
	done := a.wantEnd(a.submit(smallTrace(), 0), job.Done)
	s.check(worker.Stop(s.ctx))
	unfinished := a.submit(smallTrace(), 0)

	second := must(s.Role("coordinator", "--lease", "1h", "--trace-root", traceRoot))
	s.check(second.Start(), second.Await(s.ctx, "wait", func() bool { return strings.Contains(second.Log(), "holds the lease") }))
	if metrics := must(second.Metrics()); second.Ready() || metrics["longpole_leader"] != 0 || must(second.Get("/healthz")) != "ok\n" {
		t.Errorf("a coordinator without the lease is ready, or has the metrics %v", metrics)
	}
	if status := must(a.Status(s.ctx, unfinished)); !first.Ready() || status.State.Ended() || status.Attempts > 1 {
		t.Fatalf("the second coordinator has disturbed the first: %+v", status)
	}

	s.check(first.Stop(s.ctx), worker.Start(), second.Await(s.ctx, "lead", second.Ready))
	b := s.admin(second)
	b.wantEnd(unfinished, job.Done)
	if again := b.wantEnd(done.ID, job.Done); !again.Finished.Equal(done.Finished) || b.count() != 2 {
		t.Errorf("a finished job was %+v, and is now %+v", done, again)
	}
}

func TestServeNeedsNoSetUpAndLetsWorkersJoin(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	serve := s.Add("serve", testenv.Longpole(t), "serve", "--store", s.Store(), "--listen", ":0", "--workers", "0")
	s.check(serve.Start(), serve.Await(s.ctx, "print its addresses", func() bool { return strings.Count(serve.Output(), "\n") == 2 }))
	printed := strings.Fields(serve.Output())
	login, natsURL := printed[1], printed[3]
	page, token, _ := strings.Cut(login, "?token=")
	s.wantText(login, "http://127.0.0.1:")
	s.wantText(natsURL, "nats://"+token+"@127.0.0.1:")
	s.wantText(s.refused("jobs", "--server", page), "needs a token")
	s.wantText(s.refused("submit", smallTrace(), "--nats", strings.Replace(natsURL, token+"@", "", 1)), "Authorization Violation")
	s.wantText(s.refused("submit", smallTrace(), "--nats", natsURL), "not under the service's trace roots")
	s.wantText(s.refused("serve", "--store", s.Store(), "--listen", ":0"), "another longpole is serving it")

	worker := s.Add("worker", testenv.Longpole(t), "worker")
	worker.Env = []string{"LONGPOLE_NATS=" + natsURL}
	s.check(worker.Start())
	s.wantText(s.longpole("submit", smallTrace(), "--wait", "--server", login), "8 ranks")
	s.check(worker.Stop(s.ctx), serve.Stop(s.ctx))
	s.wantPlainLogs(token)
}

func TestServeGoesOnAfterItWasKilled(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	serve := s.start("serve", "--workers", "0")
	a := s.admin(serve)
	ids := []string{a.submit(smallTrace(), 2), a.upload(otherTrace())}
	cancelled := must(a.Cancel(s.ctx, a.submit(smallTrace(), 0)))
	serve.Kill()
	serve.Args = append(serve.Args, "--workers", "1")
	s.check(serve.Start())
	for _, id := range ids {
		a.wantEnd(id, job.Done)
	}
	a.wantEnd(cancelled.ID, job.Cancelled)
	s.check(s.AwaitClean(s.ctx, s.connect(), s.servedScratch()))
}

func TestWorkerWithoutTheScratchDirectorySaysSo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("serve", "--workers", "0")
	s.wantText(s.refused("worker", "--nats", s.NATS, "--scratch", filepath.Join(s.Dir, "unmounted")), "unmounted", "--scratch jetstream")
}
