package service_test

import (
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/rig"
	"longpole/internal/testing/testenv"
)

func TestRemovedJobsStayRemovedAfterAKill(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	serve := s.start("serve", "--workers", "0")
	a := s.admin(serve)
	cancelled := must(a.Cancel(s.ctx, a.submit(otherTrace(), 0))).ID
	s.start("worker", "--workers", "1")
	kept, done := a.wantEnd(a.submit(otherTrace(), 0), job.Done).ID, a.wantEnd(a.submit(otherTrace(), 0), job.Done).ID
	s.check(a.Remove(s.ctx, cancelled), a.Remove(s.ctx, done))
	serve.Kill()
	s.check(serve.Start(), serve.Await(s.ctx, "lead", serve.Ready))
	if left := must(a.List(s.ctx)); len(left) != 1 || left[0].ID != kept {
		t.Errorf("only %s was kept, but there are %v", kept, left)
	}
}

func (s *site) smallDisk() *rig.Disk {
	testenv.UserNamespaces(s)
	disk, err := s.StoreOnSmallDisk(s.ctx, 32<<20)
	s.check(err)
	return disk
}

func (s *site) awaitUnready(p *rig.Process, reason string) {
	s.await("the probe to say "+reason, func() bool {
		_, err := p.Get("/readyz")
		return err != nil && strings.Contains(err.Error(), reason)
	})
}

func TestServeOutlastsAFullDisk(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	disk := s.smallDisk()
	serve := s.start("serve", "--workers", "1", "--worker-timeout", "2s")
	a := s.admin(serve)
	first := a.wantEnd(a.submit(otherTrace(), 0), job.Done).ID
	s.check(disk.Fill())
	s.awaitUnready(serve, "disk is full")
	// The queue fails once it needs another block of the disk, and goes on in its reserve.
	var waiting []string
	for serve.Count("restarting NATS, as it has failed to write") == 0 {
		waiting = append(waiting, a.submit(otherTrace(), 0))
	}
	s.check(a.Remove(s.ctx, first))
	s.check(disk.Free(), serve.Await(s.ctx, "be ready again", serve.Ready))
	for _, id := range waiting {
		a.wantEnd(id, job.Done)
	}
}

// A purge that the disk cuts short would deadlock the stream.
func TestServePurgesNoStreamOnAFullDisk(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	disk := s.smallDisk()
	serve := s.start("serve", "--workers", "0", "--worker-timeout", "2s")
	a := s.admin(serve)
	id := a.submit(otherTrace(), 0)
	s.await("the job to start", func() bool { return serve.Count("job started") > 0 })
	s.check(disk.Fill())
	must(a.Cancel(s.ctx, id))
	s.await("the purge to be put off", func() bool { return strings.Contains(serve.Log(), "NATS needs room") })
	s.check(disk.Free())
	s.start("worker", "--workers", "1")
	a.wantEnd(a.submit(otherTrace(), 0), job.Done)
	s.check(s.AwaitClean(s.ctx, s.connect(), ""))
}

func TestCoordinatorIsUnreadyWhileNATSCannotWrite(t *testing.T) {
	t.Parallel()
	s, natsSite := newSite(t), newSite(t)
	disk := natsSite.smallDisk()
	server := natsSite.startNATS(newestNATS(t), 1, "")[0]
	server.Args = append(server.Args, "--store_dir", natsSite.Store())
	config := server.Args[2]
	s.succeed("sed", "-i", "s/jetstream {.*}/jetstream: enabled/", config)
	s.check(server.Stop(s.ctx), server.Start())
	s.NATS = natsSite.NATS
	coordinator := s.start("coordinator", "--worker-timeout", "1s")
	s.check(disk.Fill(), s.connect().Publish("longpole.v1.page.nobody", make([]byte, 8<<10)))
	s.awaitUnready(coordinator, "until it is restarted")
	s.check(disk.Free(), server.Stop(s.ctx), server.Start(), coordinator.Await(s.ctx, "be ready again", coordinator.Ready))
}
