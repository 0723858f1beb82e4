package service_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/testenv"
)

func TestMetricsAndProbes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	server := s.startNATS(oldestNATS(t), 1, "")[0]
	coordinator, worker := s.start("coordinator", "--max-unpacked", "4KiB"), s.start("worker", "--workers", "3", "--memory", "1GiB")
	a := s.admin(coordinator)
	a.wantEnd(a.submit(smallTrace(), 2), job.Done)
	s.wantText(a.wantEnd(a.upload(smallTrace()), job.Failed).Error, "4.0 KiB")
	if _, err := a.Submit(s.ctx, job.Submission{Request: job.Request{Trace: s.Dir}}); err == nil {
		t.Error("a trace outside the roots was accepted")
	}
	s.check(s.AwaitClean(s.ctx, s.connect(), ""))

	got := must(coordinator.Metrics())
	for name, value := range must(worker.Metrics()) {
		got[name] = value
	}
	for name, want := range map[string]float64{
		"longpole_leader": 1, "longpole_workers": 1, "longpole_slots": 3, "longpole_worker_slots": 3, "longpole_jobs_submitted_total": 2,
		`longpole_jobs_refused_total{code="invalid"}`: 1, `longpole_jobs_ended_total{state="done"}`: 1, `longpole_jobs{state="failed"}`: 1,
		"longpole_job_run_seconds_count": 2, `longpole_tasks_total{outcome="done",stage="scan"}`: 2, `longpole_task_seconds_count{stage="scan"}`: 2,
		`longpole_tasks_total{outcome="failed",stage="ingest"}`: 1,
	} {
		if got[name] != want {
			t.Errorf("%s is %g, not %g", name, got[name], want)
		}
	}
	page := string(must(os.ReadFile(filepath.Join(testenv.Root(t), "docs", "service.md"))))
	for _, name := range regexp.MustCompile(`# TYPE (longpole_\w+)`).FindAllStringSubmatch(must(coordinator.Get("/metrics"))+must(worker.Get("/metrics")), -1) {
		if !strings.Contains(page, "`"+name[1]+"`") {
			t.Errorf("docs/service.md leaves out %s", name[1])
		}
	}

	// This server then numbers the tasks from 1 again, as the failed job's were purged.
	server.Kill()
	s.await("both to be unready without NATS", func() bool { return !coordinator.Ready() && !worker.Ready() })
	s.wantText(must(coordinator.Get("/healthz"))+must(worker.Get("/healthz")), "ok\nok\n")
	s.check(server.Start())
	s.await("both to be ready again", func() bool { return coordinator.Ready() && worker.Ready() })
	a.wantEnd(a.submit(otherTrace(), 0), job.Done)
	s.wantPlainLogs()
}

func TestRetentionBySize(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	serve := s.start("serve")
	a := s.admin(serve)
	oldest := a.wantEnd(a.submit(smallTrace(), 1), job.Done)
	size := must(serve.Metrics())["longpole_store_bytes"]
	serve.Args = append(serve.Args, "--max-size", strconv.Itoa(int(2.5*size))+"B")
	s.check(serve.Stop(s.ctx), serve.Start(), serve.Await(s.ctx, "lead", serve.Ready))
	var ids []string
	for range 3 {
		ids = append(ids, a.wantEnd(a.submit(smallTrace(), 1), job.Done).ID)
	}
	s.await("two jobs to be left", func() bool { return a.count() == 2 })
	if left := must(a.List(s.ctx)); left[0].ID != ids[2] || left[1].ID != ids[1] {
		t.Errorf("of %s and %v, %s and %s are left", oldest.ID, ids, left[1].ID, left[0].ID)
	}
}

func TestRetentionByAgeSparesUnfinishedJobs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.longpole("analyze", otherTrace(), "--store", s.Store())
	a := s.admin(s.start("serve", "--workers", "0", "--max-age", "1s", "--worker-timeout", "1s"))
	unfinished := a.submit(smallTrace(), 0)
	_, _ = a.Cancel(s.ctx, a.submit(smallTrace(), 0)) // It may be removed before the answer.
	s.await("the old jobs to go", func() bool { return a.count() == 1 })
	if stored := must(os.ReadDir(filepath.Join(s.Store(), "longpole.jobs"))); a.state(unfinished).Ended() || len(stored) > 0 {
		t.Errorf("the unfinished job is %s, and the store holds %v", a.state(unfinished), stored)
	}
}
