package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"longpole/internal/cluster/bus"
	"longpole/internal/job"
	"longpole/internal/service"
	"longpole/internal/service/api"
	"longpole/internal/testing/rig"
)

// owner is who the rig's token stands for.
const owner = "admin"

// ledger submits a fault run's jobs, and keeps what became of them.
type ledger struct {
	run    *faultRun
	inputs []*sample
	drawn  int

	mutex sync.Mutex
	// ended holds each job as its end was first seen.
	ended map[string]endedJob
	// removed counts the jobs that removeSome has made and removed.
	removed int
}

type endedJob struct {
	job.Status
	*sample
}

// route is how a job is submitted.
type route int

const (
	byNATS route = iota
	byHTTP
	byUpload
	routes
)

type order struct {
	*sample
	route route
	key   string
}

func newLedger(f *faultRun) *ledger {
	l := &ledger{run: f, ended: map[string]endedJob{}}
	for _, in := range f.samples {
		l.inputs = append(l.inputs, &in)
	}
	return l
}

// calibrate runs each request before there are faults.
func (l *ledger) calibrate(ctx context.Context) error {
	var group errgroup.Group
	for i, in := range l.inputs {
		group.Go(func() error {
			status, err := l.await(ctx, order{in, byHTTP, fmt.Sprint("undisturbed-", i)})
			if err == nil {
				in.want, err = l.fingerprint(ctx, status.ID)
			}
			return err
		})
	}
	return group.Wait()
}

func (l *ledger) draw(random *rand.Rand, count int) []order {
	orders := make([]order, count)
	for i := range orders {
		l.drawn++
		orders[i] = order{l.inputs[l.drawn%len(l.inputs)], route(random.IntN(int(routes))), fmt.Sprint("job-", l.drawn)}
	}
	return orders
}

// see sees jobs through, calls finished when all have ended, and checks them.
func (l *ledger) see(ctx context.Context, orders []order, finished func()) error {
	var group errgroup.Group
	statuses := make([]job.Status, len(orders))
	for i, o := range orders {
		group.Go(func() (err error) { statuses[i], err = l.await(ctx, o); return err })
	}
	err := group.Wait()
	finished()
	for i := 0; i < len(orders) && err == nil; i++ {
		err = l.compare(ctx, endedJob{statuses[i], orders[i].sample})
	}
	return err
}

// withLeader repeats a call until a leader answers it. A refusal is final unless it says to try again.
func (l *ledger) withLeader(ctx context.Context, call func(context.Context, *api.Client) error) error {
	for {
		leader, err := l.run.leader(ctx)
		if err != nil {
			return err
		}
		client, err := leader.Client()
		if err != nil {
			return err
		}
		attempt, cancel := context.WithCancel(ctx)
		go func() { // The client would wait for this coordinator to lead again.
			for bus.Sleep(attempt, time.Second) == nil && leader.Ready() {
				continue
			}
			cancel()
		}()
		err = call(attempt, client)
		cancel()
		client.Close()
		code := service.Code(err)
		refusal, refused := errors.AsType[*api.Error](err)
		if refused {
			code = refusal.Code
		}
		passing := code == "not_leader" || code == "unavailable" || (code == "internal" && !refused)
		if err == nil || !passing || bus.Sleep(ctx, 100*time.Millisecond) != nil {
			return err
		}
	}
}

// await submits a job until it is accepted, and never after, and wants it done.
func (l *ledger) await(ctx context.Context, o order) (status job.Status, err error) {
	submission := job.Submission{Request: o.Request, IdempotencyKey: o.key}
	err = l.withLeader(ctx, func(ctx context.Context, client *api.Client) (err error) {
		switch o.route {
		case byNATS:
			status, err = service.Client{Conn: l.run.conn, Owner: owner}.Submit(ctx, submission)
		case byHTTP:
			status, err = client.Submit(ctx, submission)
		default:
			status, err = client.Upload(ctx, submission, func() (io.ReadCloser, int64, error) {
				return io.NopCloser(bytes.NewReader(o.archive)), int64(len(o.archive)), nil
			})
		}
		return err
	})
	if err != nil {
		return status, fmt.Errorf("submitting %s: %w", o.key, err)
	}
	id := status.ID
	err = l.withLeader(ctx, func(ctx context.Context, client *api.Client) (err error) {
		status, err = client.Wait(ctx, id, func(job.Status) {})
		return err
	})
	if err != nil {
		return status, fmt.Errorf("job %s, which was accepted: %w", id, err)
	} else if status.State != job.Done {
		return status, fmt.Errorf("job %s is %s: %s", id, status.State, status.Error)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.ended[id] = endedJob{status, o.sample}
	return status, nil
}

// removeSome removes a job that is done, and one that it has tried to cancel. The audit would find either among the ledger's.
func (l *ledger) removeSome(ctx context.Context) error {
	for _, cancel := range []bool{false, true} {
		l.removed++
		submission := job.Submission{Request: l.inputs[0].Request, IdempotencyKey: fmt.Sprint("removed-", l.removed)}
		var status job.Status
		err := l.withLeader(ctx, func(ctx context.Context, client *api.Client) (err error) {
			if status, err = client.Submit(ctx, submission); err == nil && cancel {
				_, err = client.Cancel(ctx, status.ID)
			}
			if err == nil {
				_, err = client.Wait(ctx, status.ID, func(job.Status) {})
			}
			if err == nil {
				err = client.Remove(ctx, status.ID)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("removing job %s: %w", status.ID, err)
		}
	}
	return nil
}

func (l *ledger) fingerprint(ctx context.Context, id string) (sum string, err error) {
	err = l.withLeader(ctx, func(ctx context.Context, client *api.Client) (err error) {
		sum, err = rig.Fingerprint(ctx, client, id)
		return err
	})
	return sum, err
}

func (l *ledger) compare(ctx context.Context, j endedJob) error {
	got, err := l.fingerprint(ctx, j.ID)
	if err == nil && got != j.want {
		err = errors.New("it differs from that of an undisturbed run")
	}
	if err != nil {
		return fmt.Errorf("the result of job %s: %w", j.ID, err)
	}
	return nil
}

// audit wants the service to have the ledger's jobs and no others, each as it first ended.
func (l *ledger) audit(ctx context.Context) error {
	var listed []job.Status
	err := l.withLeader(ctx, func(ctx context.Context, client *api.Client) (err error) {
		listed, err = client.List(ctx)
		return err
	})
	if err != nil {
		return err
	}
	if len(listed) != len(l.ended) {
		return fmt.Errorf("%d jobs were accepted, and the service lists %d", len(l.ended), len(listed))
	}
	var logs string
	for _, p := range l.run.coordinators {
		logs += p.Log()
	}
	for _, now := range listed {
		first := l.ended[now.ID]
		if now.State != job.Done || !now.Finished.Equal(first.Finished) || strings.Count(logs, `"job ended","job":"`+now.ID) > 1 {
			return fmt.Errorf("job %s has ended more than once: it was done at %s, and is now %s at %s", now.ID, first.Finished, now.State, now.Finished)
		}
		if err := l.compare(ctx, first); err != nil {
			return err
		}
	}
	return nil
}

// addTo counts the jobs, and how they fared when they lost their coordinator.
func (l *ledger) addTo(s *score) {
	s.jobs, s.removed = s.jobs+len(l.ended), s.removed+l.removed
	for _, p := range l.run.coordinators {
		s.takeovers += p.Count("job started")
		s.resumed, s.afresh = s.resumed+p.Count("job resumed"), s.afresh+p.Count("job cannot be resumed; it starts afresh")
	}
	started := map[string]bool{}
	for _, p := range l.run.coordinators {
		for _, rest := range strings.Split(p.Log(), `"job started","job":"`)[1:] {
			id, _, _ := strings.Cut(rest, `"`)
			started[id] = true
		}
	}
	s.takeovers -= len(started)
}
