package rig

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"longpole/internal/result"
	"longpole/internal/service/api"
	"longpole/internal/source"
)

// Fingerprint is a hash of a job's summary, and of every cell, wait and piece of the critical path,
// without what differs between two runs of one request: names, times and costs.
func Fingerprint(ctx context.Context, client *api.Client, id string) (string, error) {
	s, err := client.Summary(ctx, id)
	if err != nil {
		return "", err
	}
	s.Job, s.Trace, s.Request.Trace, s.Created, s.Ticket, s.Stages = "", "", "", time.Time{}, nil, nil
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(s); err != nil {
		return "", err
	}
	cells, err := client.Export(ctx, id, url.Values{"format": {"json"}})
	if err != nil {
		return "", err
	}
	_, err = io.Copy(hash, cells)
	err = errors.Join(err, cells.Close())
	tables := client.Tables(ctx, id)
	for shard := range s.Shards {
		for _, name := range []string{result.WaitTable(shard), result.SegmentTable(shard), result.EdgeTable(shard)} {
			err = errors.Join(err, tables.Pages(name, func(key, page []byte) error {
				_, err := fmt.Fprintf(hash, "%q %q %d %s", name, key, len(page), page)
				return err
			}))
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8]), err
}

// Commits lists the results that are being written to the store, or were when a coordinator was killed.
func (r *Rig) Commits() []string {
	paths, _ := filepath.Glob(filepath.Join(r.Store(), "longpole.jobs", ".unfinished-*")) // The pattern is well formed.
	return paths
}

// keptUploads holds the ids in scratch of the uploads that stored analyses may keep.
func (r *Rig) keptUploads() map[string]bool {
	kept := map[string]bool{}
	paths, _ := filepath.Glob(filepath.Join(r.Store(), "longpole.jobs", "*", "headline.json")) // The pattern is well formed.
	for _, path := range paths {
		var s result.Summary
		if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &s) == nil && s.Request.WhatIf == nil {
			id, _ := source.UploadID(s.Request.Trace)
			kept[id] = true
		}
	}
	return kept
}

// Leftovers describes the intermediate data in NATS, in the store and in a scratch directory, unless that is empty.
func (r *Rig) Leftovers(ctx context.Context, conn *nats.Conn, scratchDir string) (found []string, err error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	kept := r.keptUploads()
	for _, name := range []string{"TASKS", "OUTCOMES", "PAGES", "SUBMISSIONS", "SCRATCH"} {
		stream, err := js.Stream(ctx, "LONGPOLE_V1_"+name)
		switch {
		case name == "SCRATCH" && errors.Is(err, jetstream.ErrStreamNotFound):
		case err != nil:
			return nil, err
		case name == "SCRATCH":
			info, err := stream.Info(ctx, jetstream.WithSubjectFilter(">"))
			if err != nil {
				return nil, err
			}
			for subject := range info.State.Subjects {
				if id, _, _ := strings.Cut(strings.TrimPrefix(subject, "longpole.v1.scratch."), "."); !kept[id] {
					found = append(found, subject)
				}
			}
		case stream.CachedInfo().State.Msgs > 0:
			found = append(found, fmt.Sprintf("%d messages in %s", stream.CachedInfo().State.Msgs, name))
		}
	}
	if scratchDir != "" {
		entries, err := os.ReadDir(scratchDir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if !kept[strings.TrimPrefix(entry.Name(), "longpole-job-")] {
				found = append(found, filepath.Join(scratchDir, entry.Name()))
			}
		}
	}
	return append(found, r.Commits()...), nil
}

// AwaitClean returns once there are no Leftovers.
func (r *Rig) AwaitClean(ctx context.Context, conn *nats.Conn, scratchDir string) error {
	var found []string
	var failure error
	err := Await(ctx, "intermediate data to go", func() bool {
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		found, failure = r.Leftovers(attempt, conn, scratchDir)
		return failure == nil && len(found) == 0
	})
	if err != nil {
		return errors.Join(fmt.Errorf("%w; there is still %q", err, found), failure)
	}
	return nil
}
