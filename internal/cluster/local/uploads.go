package local

import (
	"errors"
	"math"
	"slices"
	"time"

	"longpole/internal/cluster/scratch"
	"longpole/internal/source"
	"longpole/storage"
)

// abandonedUpload is how long an upload to view may lie without a job before its view is taken to have been killed.
const abandonedUpload = 24 * time.Hour

// RemoveJob removes a job from the store in dir, with its trace if that was uploaded.
func RemoveJob(store *storage.Store, dir, id string) error {
	summary, damaged := store.Summary(id)
	if err := store.Remove(id); err != nil || damaged != nil || summary.Request.WhatIf != nil {
		return err
	}
	if upload, ok := source.UploadID(summary.Request.Trace); ok {
		return scratch.LazyDir(source.UploadDir(dir)).Remove(upload)
	}
	return nil
}

// TrimUploads does for the store in dir what a service's janitor would: it removes the oldest uploaded traces
// that leave too little room for needed bytes, and those that came through view beyond the default cap.
func TrimUploads(store *storage.Store, dir string, needed int64) error {
	blobs := scratch.LazyDir(source.UploadDir(dir))
	stored, _ := blobs.Jobs() // Most stores have no such directory.
	written := map[string]time.Time{}
	for _, upload := range stored {
		if source.IsUploadID(upload.ID) {
			written[upload.ID] = upload.Written
		}
	}
	if len(written) == 0 {
		return nil
	}
	jobs, err := store.Jobs()
	free, statErr := blobs.Free()
	if err = errors.Join(err, statErr); err != nil {
		return err
	}
	var all, viewed []string
	for _, s := range slices.Backward(jobs) {
		if id, _ := source.UploadID(s.Request.Trace); !written[id].IsZero() && s.Request.WhatIf == nil {
			delete(written, id)
			if all = append(all, s.Request.Trace); source.IsViewUploadID(id) {
				viewed = append(viewed, s.Request.Trace)
			}
		}
	}
	for _, ref := range slices.Concat(source.Surplus(all, math.MaxInt64, free-needed), source.Surplus(viewed, source.DefaultKeptUploads, math.MaxInt64)) {
		id, _ := source.UploadID(ref)
		err = errors.Join(err, blobs.Remove(id))
	}
	// Any other upload without a result may be that of a job in the queue of a service that has stopped.
	for id, at := range written {
		if source.IsViewUploadID(id) && time.Since(at) > abandonedUpload {
			err = errors.Join(err, blobs.Remove(id))
		}
	}
	return err
}
