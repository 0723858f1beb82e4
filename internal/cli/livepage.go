package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"longpole/internal/cluster/bus"
	"longpole/internal/job"
	"longpole/internal/record/journal"
	"longpole/internal/result"
	"longpole/internal/service/api"
	"longpole/internal/view/viewer"
	"longpole/internal/view/web"
)

const (
	// lastLook lets an open page fetch the last that there is to show.
	lastLook = time.Second
	// idlePages is how long record serves pages that nobody uses, where nobody can press Ctrl-C either.
	idlePages = time.Minute
)

// livePage is the server behind --web.
type livePage struct {
	web.Live
	stop   context.CancelFunc
	served chan struct{}
	// final is when the page last got something that no later update will repeat.
	final time.Time
	// viewer is set once the job's pages are served too.
	viewer *viewer.Viewer
}

func serveLivePage(ctx context.Context, port int) (*livePage, error) {
	p := &livePage{served: make(chan struct{})}
	server, err := api.ListenForPages(port, p.Handler())
	if err != nil {
		return nil, err
	}
	notify("watch the run at " + server.LoginURL(web.LivePath) + "\n" + tunnelHint(server))
	// Under record, the page outlives the signal that ends a stuck program.
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(p.served)
		if err := server.Serve(ctx); err != nil {
			notify("the page is gone: " + err.Error())
		}
	}()
	return p, nil
}

func (p *livePage) show(u *result.Update) error {
	if p.Show(u); u.Last {
		p.final = time.Now()
	}
	return nil
}

func (p *livePage) close() {
	if !p.LastUsed().IsZero() {
		time.Sleep(time.Until(p.final.Add(lastLook)))
	}
	p.stop()
	<-p.served
	if p.viewer != nil {
		if err := p.viewer.Close(); err != nil {
			notify(err.Error())
		}
	}
}

// leadToJob has the page link to a job, or say why there is none. It reports whether this process serves the job's pages.
func (a *app) leadToJob(ctx context.Context, p *livePage, limits resources, summary *result.Summary, failed error) bool {
	var outcome web.Outcome
	client, err := a.connect()
	if summary == nil || summary.Job == "" {
		err = cmp.Or(failed, errors.New("the result was not stored"))
	} else if outcome.Job, outcome.URL = summary.Job, "/jobs/"+summary.Job; client != nil {
		outcome.URL = a.servicePage(client, outcome.URL)
	} else if err == nil {
		p.viewer, err = a.newViewer(ctx, limits, nil)
	}
	if err != nil {
		outcome.Problem = err.Error()
	} else if p.viewer != nil {
		outcome.Pages = p.viewer.Handler(nil)
	}
	p.Conclude(outcome)
	p.final = time.Now()
	return outcome.Pages != nil
}

// stayWhileUsed keeps the pages up for someone who has watched the run. A batch job must get on, so without a terminal it ends by itself.
func (p *livePage) stayWhileUsed(ctx context.Context) {
	left := func() time.Duration { return time.Until(p.LastUsed().Add(idlePages)) }
	switch {
	case p.LastUsed().IsZero():
	case inForeground():
		notify("the live page now leads to the analysis; Ctrl-C ends this")
		<-ctx.Done()
	case left() > 0:
		notify("the live page now leads to the analysis; this ends once the pages have been unused for a minute")
		for left() > 0 {
			if bus.Sleep(ctx, left()) != nil {
				return
			}
		}
	}
}

// jobOfRecording finds the analysis that was made of a recording after it ended, or else makes one.
func (a *app) jobOfRecording(ctx context.Context, dir string) (summary *result.Summary, err error) {
	ref, err := traceRef(ctx, dir)
	if err != nil {
		return nil, err
	}
	jobs, err := a.statuses(ctx)
	if err != nil {
		return nil, err
	}
	if exited, err := os.Stat(filepath.Join(dir, journal.Subdirectory, journal.ExitedFile)); err == nil {
		for _, s := range jobs {
			if s.State == job.Done && s.Request.Trace == ref && s.Request.WhatIf == nil && s.Submitted.After(exited.ModTime()) {
				err := a.withLibrary(ctx, func(jobs library) (err error) {
					summary, err = jobs.Summary(s.ID)
					return err
				})
				return summary, err
			}
		}
	}
	return a.run(ctx, resources{}, job.NewRequest(ref))
}
