package service_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"longpole/internal/job"
	"longpole/internal/service"
	"longpole/internal/service/api"
	"longpole/internal/source"
)

func (a admin) uploaded(trace string) job.Status {
	a.Helper()
	return a.wantEnd(a.upload(trace), job.Done)
}

func (a admin) predict(id string) (job.Status, error) {
	return a.Submit(a.ctx, job.Submission{Request: job.Request{WhatIf: &job.WhatIf{Of: id, IdealNetwork: true}}})
}

func (s *site) uploadsIn(dir string) int {
	return len(must(filepath.Glob(filepath.Join(dir, "longpole-job-upload-*"))))
}

func TestAnUploadStaysWithItsJob(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	serve := s.start("serve")
	a := s.admin(serve)
	first, second := a.uploaded(otherTrace()).ID, a.uploaded(otherTrace()).ID
	serve.Kill()
	// Without the service, the store's owner still reads and removes it.
	s.wantText(s.longpole("whatif", second, "--store", s.Store()), "no change")
	s.wantText(s.longpole(s.calls(second)...), "MPI_Waitall")
	s.longpole("rm", second, "--store", s.Store())
	if left := s.uploadsIn(s.servedScratch()); left != 1 {
		t.Errorf("%d uploads are left", left)
	}
	backup, restored := filepath.Join(s.Dir, "backup"), s.TempDir()
	s.longpole("backup", backup, "--store", s.Store())
	s.longpole("restore", backup, "--store", restored)
	s.wantText(s.refused("whatif", first, "--store", restored), "run.tar was uploaded", "--trace")

	// A what-if that is waiting keeps the trace of a job that is removed, until it ends.
	serve.Args = append(serve.Args, "--workers", "0")
	s.check(serve.Start(), serve.Await(s.ctx, "lead", serve.Ready))
	waiting := must(a.predict(first))
	s.check(a.Remove(s.ctx, first))
	s.start("worker")
	if a.wantEnd(waiting.ID, job.Done); s.uploadsIn(s.servedScratch()) > 0 {
		t.Error("an upload has outlasted its jobs")
	}
}

func TestTheOldestUploadsGoBeforeAnyResult(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	serve := s.start("serve")
	a := s.admin(serve)
	var jobs []job.Status
	for range 3 {
		jobs = append(jobs, a.uploaded(smallTrace()))
	}
	each, results := source.UploadSize(jobs[0].Request.Trace), int64(must(serve.Metrics())["longpole_store_bytes"])
	for gone, limit := range [][]string{
		{"--keep-uploads", strconv.FormatInt(2*each+1, 10) + "B"},
		{"--max-size", strconv.FormatInt(results+each+1, 10) + "B"},
	} {
		serve.Args = append(serve.Args, limit...)
		s.check(serve.Stop(s.ctx), serve.Start(), serve.Await(s.ctx, "lead", serve.Ready))
		s.await("the oldest upload to go", func() bool { return s.uploadsIn(s.servedScratch()) == 2-gone })
		a.wantRefusedCalls(jobs[gone].ID, "trace_gone")
		s.wantText(s.longpole(s.calls(jobs[gone+1].ID)...), "MPI_Waitall")
		if kept := must(serve.Metrics())["longpole_upload_bytes"]; a.count() != 3 || int64(kept) != int64(2-gone)*each {
			t.Errorf("with %s, %d jobs and %g bytes of uploads are left", limit, a.count(), kept)
		}
	}
}

func TestUploadsGiveWayInANATSThatIsFull(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.startNATS(oldestNATS(t), 1, "")
	a := s.admin(s.start("coordinator"))
	s.start("worker")
	oldest := a.uploaded(smallTrace())
	js := must(jetstream.New(s.connect()))
	config := must(js.Stream(s.ctx, "LONGPOLE_V1_SCRATCH")).CachedInfo().Config
	config.MaxBytes = 2<<20 + 8*source.UploadSize(oldest.Request.Trace)
	must(js.UpdateStream(s.ctx, config))
	var newest job.Status
	for range 12 {
		newest = a.uploaded(smallTrace())
	}
	a.wantEnd(must(a.predict(newest.ID)).ID, job.Done)
	if _, err := a.predict(oldest.ID); !hasCode(err, "trace_gone") {
		t.Errorf("a what-if of the oldest job gave %v", err)
	}
}

func hasCode(err error, code string) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Code == code
}

func TestAKeyIsForOneTrace(t *testing.T) {
	t.Parallel()
	s, root := newSite(t), t.TempDir()
	run, moved := filepath.Join(root, "run"), filepath.Join(root, "moved")
	s.check(os.CopyFS(run, os.DirFS(otherTrace())))
	s.start("serve", "--workers", "0", "--trace-root", root)
	client := service.Client{Conn: s.connect(), Owner: "admin"}
	submit := func(trace string) (job.Status, error) {
		return client.Submit(s.ctx, job.Submission{Request: job.Request{Trace: trace}, IdempotencyKey: "42"})
	}
	first := must(submit(run))
	s.check(os.Rename(run, moved))
	for _, trace := range []string{run, moved} {
		if again, err := submit(trace); again.ID != first.ID {
			t.Errorf("%s gave job %q: %v", trace, again.ID, err)
		}
	}
	s.check(os.CopyFS(run, os.DirFS(smallTrace())))
	if _, err := submit(run); !errors.Is(err, service.ErrConflict) {
		t.Errorf("other content at the same path gave %v", err)
	}
}

func TestUploadsGiveWayOnADiskThatFills(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	disk := s.smallDisk()
	serve := s.start("serve", "--workers", "1", "--worker-timeout", "1s")
	a := s.admin(serve)
	id := a.uploaded(smallTrace()).ID
	s.check(disk.Fill())
	s.await("the upload to go", func() bool { return s.uploadsIn(s.servedScratch()) == 0 })
	s.check(disk.Free(), serve.Await(s.ctx, "be ready again", serve.Ready))
	a.wantEnd(id, job.Done)
}
