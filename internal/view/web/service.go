package web

import (
	"context"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/service"
	"longpole/internal/view/timeline"
)

// Served is the jobs of a service, as a principal sees them. Its workers read the traces.
func Served(svc *service.Service, who job.Principal) Backend { return served{svc, who} }

type served struct {
	service *service.Service
	who     job.Principal
}

func (s served) List(context.Context) ([]job.Status, error) {
	return s.service.List(s.who, service.Filter{})
}

func (s served) Status(_ context.Context, ref string) (job.Status, error) {
	return s.service.Status(s.who, ref)
}

func (s served) Result(_ context.Context, id string) (*result.Summary, result.PageReader, error) {
	summary, err := s.service.Summary(s.who, id)
	return summary, servedTables{s, id}, err
}

func (s served) Trace(summary *result.Summary) timeline.Source {
	return timeline.Remote(func(ctx context.Context, payload []byte) ([]byte, error) {
		return s.service.Ask(ctx, s.who, summary.Job, timeline.Question, payload)
	})
}

func (s served) Roots() ([]string, bool) { return s.service.TraceRoots(), false }

func (s served) Submit(ctx context.Context, submission job.Submission) (job.Status, error) {
	status, _, err := s.service.Submit(ctx, s.who, submission)
	return status, err
}

func (s served) Predict(ctx context.Context, changes job.WhatIf) (job.Status, error) {
	return s.Submit(ctx, job.Submission{Request: job.Request{WhatIf: &changes}})
}

func (s served) Cancel(ctx context.Context, id string) error {
	_, err := s.service.Cancel(ctx, s.who, id)
	return err
}

func (s served) Remove(ctx context.Context, id string) error { return s.service.Remove(ctx, s.who, id) }

// servedTables asks for the tables anew in each read, as the service closes its store whenever it stops leading.
type servedTables struct {
	served
	id string
}

func (t servedTables) Pages(table string, visit func(key, page []byte) error) error {
	tables, err := t.service.Tables(t.who, t.id)
	if err != nil {
		return err
	}
	return tables.Pages(table, visit)
}

func (t servedTables) PagesFrom(table string, key []byte, visit func(key, page []byte) error) error {
	tables, err := t.service.Tables(t.who, t.id)
	if err != nil {
		return err
	}
	return result.PagesFrom(tables, table, key, visit)
}
