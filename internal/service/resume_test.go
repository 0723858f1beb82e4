package service_test

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"longpole/internal/analysis/exchange"
	"longpole/internal/cluster/bus"
	"longpole/internal/cluster/scratch"
	"longpole/internal/job"
	"longpole/internal/pipeline"
	"longpole/internal/source"
	"longpole/internal/source/s3/s3test"
	"longpole/internal/testing/rig"
)

// takeover is a job that has stopped in a stage, as its only worker has gone.
type takeover struct {
	admin
	first, worker *rig.Process
	conn          *nats.Conn
	id, place     string
	// want is the fingerprint of an undisturbed run, and all counts the tasks of that run by stage.
	want string
	all  map[string]int
}

// tasksDone counts a worker's tasks of a job, by stage.
func tasksDone(worker *rig.Process, id string) map[string]int {
	counts := map[string]int{}
	for line := range strings.Lines(worker.Log()) {
		if _, task, found := strings.Cut(line, `"msg":"task done","job":"`+id+`","task":"`); found {
			counts[strings.Split(task, "/")[1]]++
		}
	}
	return counts
}

func joinAsWorker(ctx context.Context, conn *nats.Conn) (*bus.Bus, *pipeline.Runner) {
	settings := must(bus.ReadSettings(ctx, conn))
	tasks, blobs := must(bus.Join(ctx, conn, settings)), scratch.Checked(must(scratch.Open(ctx, settings.Scratch, conn)))
	opener := must(source.New(source.Config{Roots: settings.TraceRoots, Scratch: blobs}))
	return tasks, &pipeline.Runner{TaskEnv: pipeline.TaskEnv{Scratch: blobs, Memory: 32 << 20}, Slots: 1, Open: opener.Open, Unpack: opener.Unpack, PutPage: tasks.PutPage}
}

// stopIn runs a job undisturbed, and then again up to the first run of a stage, whose tasks it holds.
func stopIn(s *site, stage, place string, first *rig.Process, submit func(admin) string) *takeover {
	o := &takeover{admin: s.admin(first), first: first, worker: s.start("worker", "--workers", "1"), conn: s.connect(), place: place}
	undisturbed := o.wantEnd(submit(o.admin), job.Done).ID
	o.want, o.all = must(rig.Fingerprint(s.ctx, o.Client, undisturbed)), tasksDone(o.worker, undisturbed)
	s.check(o.worker.Stop(s.ctx))

	ctx, stop := context.WithCancel(s.ctx)
	var working sync.WaitGroup
	tasks, runner := joinAsWorker(ctx, o.conn)
	working.Go(func() {
		_ = tasks.Serve(ctx, 1, func(ctx context.Context, t bus.Task) ([]byte, error) {
			if t.Stage == stage {
				stop()
				return nil, context.Canceled
			}
			return runner.Run(ctx, pipeline.Assignment{Job: t.Job, Stage: t.Stage, Index: t.Index, Orders: t.Orders, Inline: t.Inline}, exchange.Alone{})
		})
	})
	o.id = submit(o.admin)
	working.Wait()
	return o
}

// finish has the next leader end the job as if undisturbed, and returns the tasks that it took.
func (o *takeover) finish(next *rig.Process) map[string]int {
	o.Helper()
	o.check(next.Start(), next.Await(o.ctx, "lead", next.Ready), o.worker.Start())
	o.admin = o.site.admin(next)
	o.wantEnd(o.id, job.Done)
	if got := must(rig.Fingerprint(o.ctx, o.Client, o.id)); got != o.want {
		o.Error("the result differs from that of an undisturbed run")
	}
	return tasksDone(o.worker, o.id)
}

func (o *takeover) wantClean() {
	if scratch.IsRemote(o.place) {
		o.place = ""
	}
	o.check(o.AwaitClean(o.ctx, o.conn, o.place))
}

// wantFromAttribute wants the stages from attribute on to have run, and no others.
func (o *takeover) wantFromAttribute(got map[string]int) {
	o.Helper()
	want := maps.Clone(o.all)
	stages := must(o.Summary(o.ctx, o.id)).Stages
	for _, cost := range stages {
		if cost.Stage == "attribute" {
			break
		}
		if delete(want, cost.Stage); cost.Longest <= 0 {
			o.Errorf("the costs of %s are lost", cost.Stage)
		}
	}
	if !maps.Equal(got, want) || want["scan"] > 0 || want["attribute"] == 0 {
		o.Errorf("the tasks after the takeover were %v, want %v", got, want)
	}
}

func byPath(a admin) string   { return a.submit(smallTrace(), 3) }
func byUpload(a admin) string { return a.upload(smallTrace()) }

func TestRestartedServeGoesOnFromTheLastFinishedStage(t *testing.T) {
	t.Parallel()
	for name, submit := range map[string]func(admin) string{"path": byPath, "upload": byUpload} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			o := stopIn(s, "attribute", s.servedScratch(), s.start("serve", "--workers", "0"), submit)
			o.first.Kill()
			o.wantFromAttribute(o.finish(o.first))
			o.wantClean()
		})
	}
}

func wantSecondToGoOn(s *site, place string) {
	s.startNATS(oldestNATS(s.T), 1, "")
	o := stopIn(s, "attribute", place, s.start("coordinator", "--scratch", place), byPath)
	s.check(o.first.Stop(s.ctx))
	o.wantFromAttribute(o.finish(must(s.Role("coordinator", "--scratch", place, "--trace-root", traceRoot))))
	o.wantClean()
}

func TestSecondCoordinatorGoesOnWithScratchInJetStream(t *testing.T) {
	t.Parallel()
	wantSecondToGoOn(newSite(t), scratch.JetStream)
}

func TestSecondCoordinatorGoesOnWithScratchInS3(t *testing.T) {
	bucket, s := s3test.Start(t), newSite(t)
	wantSecondToGoOn(s, "s3://"+s3test.Bucket+"/scratch")
	s.await("the bucket to be empty", func() bool { return len(bucket.Keys(t, "scratch")) == 0 })
}

func TestPausedCoordinatorLeavesTheJobToTheNext(t *testing.T) {
	t.Parallel()
	s, place := newSite(t), t.TempDir()
	s.startNATS(oldestNATS(t), 1, "")
	o := stopIn(s, "attribute", place, s.start("coordinator", "--scratch", place, "--lease", "3s"), byPath)
	o.first.Signal(syscall.SIGSTOP)
	// With the same store, whose lock the first has, the second would wait for it.
	second := s.start("coordinator", "--scratch", place, "--store", t.TempDir())
	s.await("the job to be resumed", func() bool { return second.Count("job resumed") > 0 })
	waited := o.first.Count("waiting")
	o.first.Signal(syscall.SIGCONT)
	s.await("the first to give way", func() bool { return o.first.Count("waiting") > waited })
	if got := o.finish(second); got["scan"]+got["link"] > 0 {
		t.Errorf("the tasks after the takeover were %v", got)
	}
	o.wantClean()
}

// spoil changes the job's blobs whose names match a pattern.
func (o *takeover) spoil(pattern string, change func([]byte) []byte) {
	paths := must(filepath.Glob(filepath.Join(o.place, "longpole-job-"+o.id+"_*", pattern)))
	if len(paths) == 0 {
		o.Fatalf("there is no blob %s", pattern)
	}
	for _, path := range paths {
		o.check(os.WriteFile(path, change(must(os.ReadFile(path))), 0o600))
	}
}

func flipMiddle(data []byte) []byte {
	data[len(data)/2] ^= 1
	return data
}

func flipBits(data []byte) []byte {
	for i := 0; i < len(data); i += 1000 {
		data[i] ^= 1
	}
	return data
}

func TestJobStartsAfreshUnlessItsCheckpointsHold(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		upload bool
		change func(o *takeover, trace string)
		reason string
	}{
		"scratch lost":         {change: func(o *takeover, _ string) { o.check(os.RemoveAll(o.place)) }},
		"tables damaged":       {change: func(o *takeover, _ string) { o.spoil("scan-[0-9]*", flipBits) }, reason: "damaged"},
		"archive damaged":      {upload: true, change: func(o *takeover, _ string) { o.spoil("ingest-????????", flipMiddle) }, reason: "damaged"},
		"checkpoint cut short": {change: func(o *takeover, _ string) { o.spoil("link-done-*", func([]byte) []byte { return nil }) }, reason: "link-done"},
		"pages lost": {reason: "page", change: func(o *takeover, _ string) {
			o.check(must(must(jetstream.New(o.conn)).Stream(o.ctx, "LONGPOLE_V1_PAGES")).Purge(o.ctx))
		}},
		"another release": {reason: "began it", change: func(o *takeover, _ string) {
			js, subject := must(jetstream.New(o.conn)), "longpole.v1.job."+o.id
			state := must(must(js.Stream(o.ctx, "LONGPOLE_V1_JOBS")).GetLastMsgForSubject(o.ctx, subject)).Data
			must(js.Publish(o.ctx, subject, []byte(strings.Replace(string(state), `"release":"`, `"release":"older`, 1))))
		}},
		"another trace": {reason: "has changed", change: func(o *takeover, trace string) {
			o.check(os.RemoveAll(trace), os.CopyFS(trace, os.DirFS(otherTrace())))
			o.want = ""
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, trace, place := newSite(t), filepath.Join(traceRoot, name), t.TempDir()
			s.check(os.CopyFS(trace, os.DirFS(smallTrace())))
			stage, submit := "attribute", func(a admin) string { return a.submit(trace, 3) }
			if c.upload {
				stage, submit = "scan", byUpload
			}
			s.startNATS(oldestNATS(t), 1, "")
			o := stopIn(s, stage, place, s.start("coordinator", "--scratch", place, "--worker-timeout", "5s"), submit)
			s.check(o.first.Stop(s.ctx))
			if c.change(o, trace); o.want == "" {
				s.check(o.first.Start(), o.first.Await(s.ctx, "lead", o.first.Ready), o.worker.Start())
				o.want = must(rig.Fingerprint(s.ctx, o.Client, o.wantEnd(submit(o.admin), job.Done).ID))
			}
			if got := o.finish(o.first); got["scan"] < o.all["scan"] {
				t.Errorf("the tasks after the takeover were %v", got)
			}
			_, why, _ := strings.Cut(o.first.Log(), "it starts afresh")
			why, _, _ = strings.Cut(why, "\n")
			s.wantText(why, c.reason)
			o.wantClean()
		})
	}
}
