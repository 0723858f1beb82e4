package api

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/http"

	"longpole/internal/result"
	"longpole/internal/service"
	"longpole/internal/text"
	"longpole/internal/view/diff"
	"longpole/internal/view/export"
	"longpole/internal/view/report"
	"longpole/internal/view/timeline"
	"longpole/storage"
)

func (h *handlers) summary(w http.ResponseWriter, r *http.Request) error {
	summary, err := h.service.Summary(Principal(r), r.PathValue("job"))
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, summary)
}

func (h *handlers) report(w http.ResponseWriter, r *http.Request) error {
	q := parseQuery(r, "full", "width")
	render, style := report.Brief, text.Style{Width: q.number("width", 0, 40, 400)}
	if q.flag("full") {
		render = report.Full
	}
	summary, err := h.service.Summary(Principal(r), r.PathValue("job"))
	if err := cmp.Or(q.err, err); err != nil {
		return err
	}
	return replyText(w, textType, render(summary, style))
}

// analysis opens the job in a path's wildcard, or if that is a what-if, the one that it replayed.
func (h *handlers) analysis(r *http.Request, wildcard string) (export.Job, error) {
	return h.analysisNamed(r, r.PathValue(wildcard))
}

func (h *handlers) analysisNamed(r *http.Request, ref string) (found export.Job, err error) {
	status, err := h.service.Status(Principal(r), ref)
	if err != nil {
		return found, err
	}
	if found.Summary, err = h.service.Summary(Principal(r), analysisOf(status)); err != nil {
		return found, err
	}
	// A worker reads the trace, as it keeps to the roots and can reach buckets.
	id := found.Summary.Job
	found.Trace = timeline.Remote(func(ctx context.Context, payload []byte) ([]byte, error) {
		return h.service.Ask(ctx, Principal(r), id, timeline.Question, payload)
	})
	found.Tables, err = h.service.Tables(Principal(r), id)
	return found, err
}

func (h *handlers) diff(w http.ResponseWriter, r *http.Request) error {
	jobs, err := h.service.List(Principal(r), service.Filter{})
	if err != nil {
		return err
	}
	var runs [2][]*diff.Profile
	for i, wildcard := range []string{"job", "other"} {
		refs, err := diff.Expand(r.PathValue(wildcard), jobs)
		if err != nil {
			return invalid("%v", err)
		}
		for _, ref := range refs {
			run, err := h.analysisNamed(r, ref)
			if err != nil {
				return err
			}
			profile, err := diff.Load(run.Summary, run.Tables)
			if err != nil {
				return err
			}
			runs[i] = append(runs[i], profile)
		}
	}
	d, err := diff.Compare(runs[0], runs[1])
	if err != nil {
		return invalid("%v", err)
	}
	return reply(w, http.StatusOK, d)
}

func attach(w http.ResponseWriter, contentType, name string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Disposition", fmt.Sprintf("attachment; filename=%q", name))
}

func (h *handlers) export(w http.ResponseWriter, r *http.Request) error {
	known := []string{"format"}
	for _, option := range export.AllOptions {
		known = append(known, option.Name)
	}
	q := parseQuery(r, known...)
	format, err := export.ByName(cmp.Or(q.Get("format"), export.Formats[0].Name))
	if err := cmp.Or(q.err, err); err != nil {
		return invalid("%v", err)
	}
	q.Del("format")
	options, err := format.Parse(q.Values)
	if err != nil {
		return invalid("%v", err)
	}
	run, err := h.analysis(r, "job")
	if err != nil {
		return err
	}
	attach(w, format.ContentType, run.Summary.Job+format.Extension)
	return format.Write(r.Context(), w, run, options)
}

func (h *handlers) backup(w http.ResponseWriter, r *http.Request) error {
	return h.service.WithStore(r.Context(), Principal(r), func(ctx context.Context, store *storage.Store) error {
		attach(w, binaryType, "longpole.backup")
		return store.Backup(ctx, w)
	})
}

type tableList struct {
	Tables []string `json:"tables"`
}

func (h *handlers) tableNames(w http.ResponseWriter, r *http.Request) error {
	tables, err := h.service.Tables(Principal(r), r.PathValue("job"))
	if err != nil {
		return err
	}
	names, err := tables.(result.Lister).TableNames()
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, tableList{names})
}

// endOfPages stands for the length of a key after the last page.
const endOfPages = 1<<32 - 1

// pages streams a table as it is stored: each key and each page after its length.
func (h *handlers) pages(w http.ResponseWriter, r *http.Request) error {
	q := parseQuery(r, "table", "from")
	from, err := hex.DecodeString(q.Get("from"))
	if err != nil || q.Get("table") == "" {
		q.fail("table must name a table, and from must be a key in hexadecimal")
	}
	tables, err := h.service.Tables(Principal(r), r.PathValue("job"))
	if err := cmp.Or(q.err, err); err != nil {
		return err
	}
	w.Header().Set("Content-Type", binaryType)
	var head []byte
	err = result.PagesFrom(tables, q.Get("table"), from, func(key, page []byte) error {
		head = append(binary.BigEndian.AppendUint32(head[:0], uint32(len(key))), key...)
		if _, err := w.Write(binary.BigEndian.AppendUint32(head, uint32(len(page)))); err != nil {
			return err
		}
		_, err := w.Write(page)
		return cmp.Or(err, r.Context().Err())
	})
	if err == nil {
		_, err = w.Write(binary.BigEndian.AppendUint32(nil, endOfPages))
	}
	return err
}
