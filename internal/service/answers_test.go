package service_test

import (
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
)

// calls is the command for an export that only the trace can give.
func (s *site) calls(id string) []string {
	return []string{"export", id, "--format", "perfetto", "--store", s.Store()}
}

func (a admin) analysed(trace string) string {
	a.Helper()
	return a.wantEnd(a.submit(trace, 0), job.Done).ID
}

func TestWorkersReadSingleCallsFromEveryKindOfTrace(t *testing.T) {
	t.Parallel()
	s, root := newSite(t), t.TempDir()
	oneFile, archive := testenv.Shared(t, "traces", "pvm", "ring.sddf"), filepath.Join(root, "run.tar.gz")
	s.succeed("tar", "-czf", archive, "-C", otherTrace(), ".")
	a := s.admin(s.start("serve", "--trace-root", root, "--trace-root", filepath.Dir(oneFile)))

	// More jobs than a worker keeps open, and then the first again.
	packed := a.analysed(archive)
	first := s.longpole(s.calls(packed)...)
	s.wantText(first, "MPI_Waitall")
	s.wantText(s.longpole(s.calls(a.analysed(oneFile))...), "pvm_recv")
	for _, trace := range []string{smallTrace(), otherTrace()} {
		s.wantText(s.longpole(s.calls(a.analysed(trace))...), "MPI_Waitall")
	}
	if s.longpole(s.calls(packed)...) != first {
		t.Error("the archive reads differently the second time")
	}

	s.check(os.Remove(archive))
	s.wantText(s.refused(s.calls(packed)...), "run.tar.gz", "does not exist")
	uploaded := a.wantEnd(a.upload(otherTrace()), job.Done).ID
	s.wantText(s.longpole(s.calls(uploaded)...), "MPI_Waitall")
	s.wantText(s.longpole("status", uploaded, "--store", s.Store()), " run.tar\n")
	a.wantRefusedCalls(packed, "trace_gone")

	run := filepath.Join(root, "run")
	s.check(os.CopyFS(run, os.DirFS(otherTrace())))
	replaced := a.analysed(run)
	s.check(os.RemoveAll(run))
	must(sim.Run(must(sim.Build("halo", sim.Size{Ranks: 4, Events: 1000, Seed: 3})), run))
	s.wantText(s.refused(s.calls(replaced)...), "its content differs")
}

func TestAWorkerReadsARankOnceForManyLooks(t *testing.T) {
	t.Parallel()
	s, trace := newSite(t), t.TempDir()
	s.check(os.CopyFS(trace, os.DirFS(otherTrace())))
	id := s.admin(s.start("serve", "--trace-root", trace)).analysed(trace)
	first := s.longpole(s.calls(id)...)
	s.check(os.Remove(filepath.Join(trace, "traces", "1.evt")))
	if s.longpole(s.calls(id)...) != first {
		t.Error("the second look differs from the first")
	}
}

func (a admin) wantRefusedCalls(id, code string) {
	a.Helper()
	_, err := a.Export(a.ctx, id, url.Values{"format": {"perfetto"}})
	if !hasCode(err, code) {
		a.Errorf("exporting job %s: %#v, want the code %s", id, err, code)
	}
}

func TestAnExportWithNoWorkerIsWorthTryingAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	id := decode[struct{ Job string }](s.longpole("analyze", otherTrace(), "--json", "--store", s.Store())).Job
	s.admin(s.start("serve", "--workers", "0")).wantRefusedCalls(id, "unavailable")
}
