package service_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/service"
	"longpole/internal/testing/testenv"
)

type refusal struct{ Code, Error, Name string }

func (s *site) subscribe(conn *nats.Conn, subject string) (next func() string) {
	sub := must(conn.SubscribeSync(subject))
	s.check(conn.Flush())
	return func() string {
		s.Helper()
		msg, err := sub.NextMsgWithContext(s.ctx)
		s.check(err)
		return string(msg.Data)
	}
}

func (s *site) request(conn *nats.Conn, subject, body string) string {
	s.Helper()
	msg, err := conn.RequestWithContext(s.ctx, subject, []byte(body))
	s.check(err)
	return string(msg.Data)
}

func submission(trace, more string) string { return fmt.Sprintf(`{"trace": %q%s}`, trace, more) }

func TestTheNATSCommandSubmitsAndFollows(t *testing.T) {
	t.Parallel()
	s, program := newSite(t), testenv.Program(t, "nats")
	s.startNATS(oldestNATS(t), 1, "")
	s.start("coordinator")
	s.start("worker")
	cli := func(args ...string) string {
		return s.succeed(program, append([]string{"--server", s.NATS, "--timeout", "1m"}, args...)...)
	}
	conn := s.connect()
	changes, ends := s.subscribe(conn, "longpole.v1.status.ada.>"), s.subscribe(conn, "longpole.v1.ended.ada.>")

	body := submission(smallTrace(), `, "name": "baseline", "labels": {"commit": "3f2a"}, "idempotency_key": "run-7"`)
	cli("publish", "longpole.v1.submit.ada", body)
	ended := decode[job.Status](ends())
	if ended.State != job.Done || ended.Owner != "ada" || ended.Name != "baseline" || ended.Labels["commit"] != "3f2a" || ended.Result.Ranks != 8 {
		t.Fatalf("got %+v", ended)
	}
	var states []string
	for last := (job.Status{}); !last.State.Ended(); {
		next := decode[job.Status](changes())
		if next.ID != ended.ID || next.Progress.Fraction < last.Progress.Fraction {
			t.Errorf("%+v follows %+v", next, last)
		}
		last, states = next, append(states, string(next.State))
	}
	s.wantText(strings.Join(states, " "), "queued running running", "running done")

	for subject, body := range map[string]string{"submit.ada": body, "get.ada.last": "", "cancel.ada." + ended.ID: ""} {
		if got := decode[job.Status](cli("request", "--raw", "longpole.v1."+subject, body)); got.ID != ended.ID || got.State != job.Done {
			t.Errorf("%s gave %+v", subject, got)
		}
	}
	if summary := decode[result.Summary](cli("request", "--raw", "longpole.v1.summary.ada."+ended.ID[:6], "")); summary.Events != ended.Result.Events {
		t.Errorf("the summary has %d events, and the status %d", summary.Events, ended.Result.Events)
	}
	// A key is its owner's.
	if other := decode[job.Status](cli("request", "--raw", "longpole.v1.submit.bob", body)); other.ID == ended.ID || other.Owner != "bob" {
		t.Errorf("bob got %+v", other)
	}
	cli("publish", "longpole.v1.submit.ada", fmt.Sprintf(`{"whatif": {"of": %q, "ideal_network": true}}`, ended.ID))
	if got := decode[job.Status](ends()); got.State != job.Done || *got.Result.Predicted >= ended.Result.Runtime {
		t.Errorf("the prediction is %+v", got)
	}
}

func TestSubmissionWaitsInNATSForACoordinator(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.startNATS(oldestNATS(t), 1, "")
	s.wantText(s.refused("submit", smallTrace(), "--nats", s.NATS), "no coordinator has set up")
	coordinator := s.start("coordinator")
	s.start("worker")
	s.check(coordinator.Stop(s.ctx))
	conn := s.connect()
	ends := s.subscribe(conn, "longpole.v1.ended.ada.>")
	for range 2 {
		s.check(conn.Publish("longpole.v1.submit.ada", []byte(submission(otherTrace(), ""))))
	}
	s.check(conn.Flush(), coordinator.Start())
	if a, b := decode[job.Status](ends()), decode[job.Status](ends()); a.State != job.Done || b.State != job.Done || a.ID == b.ID {
		t.Errorf("got %+v and %+v", a, b)
	}
}

func TestBadSubmissionsAreRefusedAndBlockNothing(t *testing.T) {
	t.Parallel()
	s, root := newSite(t), t.TempDir()
	outside := s.write("traces.otf2", "")
	s.check(os.Symlink(s.Dir, filepath.Join(root, "link")))
	a := s.admin(s.start("serve", "--trace-root", root))
	conn := s.connect()
	refusals := s.subscribe(conn, "longpole.v1.refused.ada")
	for _, c := range []struct{ body, code, text string }{
		{"", "invalid", "not a JSON object"},
		{"\xff\xfe", "invalid", "UTF-8"},
		{`{"trace": `, "invalid", "not a JSON object"},
		{`null`, "invalid", `no "trace"`},
		{strings.Repeat("[", 60_000), "invalid", "not a JSON object"},
		{submission(smallTrace(), `, "s3_endpoint": "x"`), "invalid", "unknown field"},
		{submission(smallTrace(), `, "version": 2`), "invalid", "version 2"},
		{submission(smallTrace(), `, "shards": -1`), "invalid", "shards"},
		{submission(smallTrace(), `, "name": "a\nb"`), "invalid", "control character"},
		{submission(outside, ""), "invalid", "trace roots"},
		{submission(root+"/link/traces.otf2", ""), "invalid", "trace roots"},
		{submission(root+"/missing", ""), "invalid", "missing"},
		{`{"whatif": {"of": "nothing"}}`, "not_found", "no such job"},
		{submission(strings.Repeat("a", 100<<10), ""), "too_large", "limit"},
		{submission(strings.Repeat("a", 900<<10), ""), "too_large", "limit"},
	} {
		for _, got := range []refusal{decode[refusal](s.request(conn, "longpole.v1.submit.ada", c.body)), decode[refusal](refusals())} {
			if got.Code != c.code || !strings.Contains(got.Error, c.text) {
				t.Errorf("%.60q: got %+v, want %s with %q", c.body, got, c.code, c.text)
			}
		}
	}
	s.wantText(s.request(conn, "longpole.v1.submit.a/b", submission(smallTrace(), "")), "cannot name a user")
	s.wantText(s.request(conn, "longpole.v1.get.ada.last", ""), "not_found")
	// As Windows saves it.
	good := decode[job.Status](s.request(conn, "longpole.v1.submit.ada", "\ufeff"+submission(smallTrace(), "")+"\r\n"))
	if a.wantEnd(good.ID, job.Done); a.count() != 1 {
		t.Errorf("there are %d jobs", a.count())
	}
	s.check(s.AwaitClean(s.ctx, conn, s.servedScratch()))
}

func TestFullQueueAndCancelling(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a := s.admin(s.start("serve", "--workers", "0", "--jobs", "1", "--max-queue", "2"))
	client := service.Client{Conn: s.connect(), Owner: "admin"}
	running, queued, kept := a.upload(smallTrace()), a.upload(smallTrace()), a.submit(smallTrace(), 0)
	s.await("the first job to run", func() bool { return a.state(running) == job.Running })
	more := job.Submission{Request: job.Request{Trace: smallTrace()}}
	if _, err := client.Submit(s.ctx, more); !errors.Is(err, service.ErrQueueFull) {
		t.Errorf("a full queue gave %v", err)
	}
	if _, err := (service.Client{Conn: client.Conn, Owner: "bob"}).Cancel(s.ctx, running); !errors.Is(err, service.ErrNotFound) {
		t.Errorf("cancelling another's job gave %v", err)
	}
	for _, id := range []string{queued, running} {
		if status, err := client.Cancel(s.ctx, id); err != nil || status.State != job.Cancelled {
			t.Errorf("cancelling gave %+v, %v", status, err)
		}
	}
	last, err := client.Submit(s.ctx, more)
	s.check(err)
	s.start("worker")
	a.wantEnd(kept, job.Done)
	a.wantEnd(last.ID, job.Done)
	s.check(s.AwaitClean(s.ctx, client.Conn, s.servedScratch()))
}
