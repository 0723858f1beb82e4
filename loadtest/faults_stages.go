package main

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"longpole/internal/cluster/bus"
	"longpole/internal/job"
)

// exchanging follows the name of a stage whose tasks have begun to send each other packets.
const exchanging = ", exchanging"

// stageRun is a run of a stage, as its messages show it.
type stageRun struct {
	job, stage, gang string
	// open holds the tasks without an outcome. The plan has none, and is open until another stage begins.
	open map[int]bool
}

func (r *stageRun) finished() bool { return r.open != nil && len(r.open) == 0 }

// stageWatch overhears a service's messages, to tell where its jobs are. It is for one goroutine.
type stageWatch struct {
	conn  *nats.Conn
	heard chan *nats.Msg
	// runs is keyed by the name that a run's tasks carry, and latest by job.
	runs, latest map[string]*stageRun
}

func watchStages(conn *nats.Conn) (*stageWatch, error) {
	w := &stageWatch{conn: conn, heard: make(chan *nats.Msg, 1<<16), runs: map[string]*stageRun{}, latest: map[string]*stageRun{}}
	// A gang's members are to find that nobody listens once their leader has gone, so only some of its subjects are heard.
	for _, subject := range []string{"task.>", "express.>", "outcome.*.*", "exchange.*.*.0", "exchange.*.*.1", "status.>"} {
		if _, err := conn.ChanSubscribe("longpole.v1."+subject, w.heard); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// note returns the run that a message begins or finishes, if any.
func (w *stageWatch) note(msg *nats.Msg) *stageRun {
	switch tokens := strings.Split(msg.Subject, ".")[2:]; tokens[0] {
	case "status":
		var status job.Status
		if json.Unmarshal(msg.Data, &status) != nil || status.State != job.Running || status.Progress != (job.Progress{Stage: "plan"}) {
			return nil
		}
		w.latest[status.ID] = &stageRun{job: status.ID, stage: "plan"}
		return w.latest[status.ID]
	case "exchange":
		if run := w.latest[job.OfAttempt(tokens[1])]; run != nil && run.gang == tokens[2] {
			run.stage, run.gang = run.stage+exchanging, ""
			return run
		}
	case "outcome":
		var part struct{ Index int }
		if run := w.runs[tokens[2]]; run != nil && json.Unmarshal([]byte(msg.Header.Get("Longpole-Outcome")), &part) == nil && run.open[part.Index] {
			if delete(run.open, part.Index); run.finished() {
				return run
			}
		}
	default:
		var task struct {
			bus.Task
			Run string `json:"run"`
		}
		if json.Unmarshal(msg.Data, &task) != nil {
			return nil
		}
		if run := w.runs[task.Run]; run != nil {
			run.open[task.Index] = true
			return nil
		}
		run := &stageRun{job: job.OfAttempt(task.Job), stage: task.Stage, gang: task.Gang, open: map[int]bool{task.Index: true}}
		w.runs[task.Run], w.latest[run.job] = run, run
		return run
	}
	return nil
}

// catchUp goes through all that has been sent so far, and tells seen what note returns.
func (w *stageWatch) catchUp(seen func(*stageRun)) {
	_ = w.conn.FlushTimeout(200 * time.Millisecond) // NATS may be down.
	for len(w.heard) > 0 {
		if run := w.note(<-w.heard); run != nil && seen != nil {
			seen(run)
		}
	}
}

// await returns the next run that begins or finishes, and is wanted.
func (w *stageWatch) await(ctx context.Context, wanted func(*stageRun) bool) (*stageRun, error) {
	for w.catchUp(nil); ; {
		select {
		case msg := <-w.heard:
			if run := w.note(msg); run != nil && wanted(run) {
				return run, nil
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// now returns the run, or the one that its job has gone on to.
func (w *stageWatch) now(run *stageRun) *stageRun {
	if w.catchUp(nil); len(run.open) > 0 {
		return run
	}
	return w.latest[run.job]
}
