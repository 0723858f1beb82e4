// Package lanes stores the queues of a job's ranks, such as GPUs' streams, so that views can name them without the trace.
package lanes

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"slices"

	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

const (
	queueTable   = "queues"
	ranksPerPage = 256
)

// Queues is indexed by rank, or nil if the job has none. Of each process, only Threads and Queues are set.
type Queues []trace.Process

// Write stores those of a run, if it has any.
func Write(pages result.PageWriter, processes []trace.Process) error {
	if !slices.ContainsFunc(processes, func(p trace.Process) bool { return len(p.Queues) > 0 }) {
		return nil
	}
	all := make(Queues, len(processes))
	for rank, p := range processes {
		all[rank] = trace.Process{Threads: p.Threads, Queues: p.Queues}
	}
	for first := 0; first < len(all); first += ranksPerPage {
		var page bytes.Buffer
		if err := gob.NewEncoder(&page).Encode(all[first:min(len(all), first+ranksPerPage)]); err != nil {
			return err
		}
		if err := pages.PutPage(queueTable, result.PageKey(int64(first), 0), page.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

// Read loads what Write has stored for a job of so many ranks.
func Read(pages result.PageReader, ranks int) (all Queues, err error) {
	err = pages.Pages(queueTable, func(_, page []byte) error {
		var part Queues
		err := gob.NewDecoder(bytes.NewReader(page)).Decode(&part)
		all = append(all, part...)
		return err
	})
	for _, p := range all {
		if len(all) != ranks || p.FirstQueue() < 1 {
			err = errors.New("they do not fit the job's ranks and threads")
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading the names of the streams: %w", err)
	}
	return all, nil
}

// Of lists a rank's queues, and gives the thread of the first.
func (q Queues) Of(rank trace.Rank) (queues []trace.Queue, first int64) {
	if uint64(rank) >= uint64(len(q)) {
		return nil, 0
	}
	return q[rank].Queues, int64(q[rank].FirstQueue())
}

// At describes a thread, or is nil if that is no queue.
func (q Queues) At(rank trace.Rank, thread int64) *trace.Queue {
	if uint64(rank) >= uint64(len(q)) {
		return nil
	}
	return q[rank].Queue(int(thread))
}

// IsStream reports whether a thread is a GPU's stream.
func (q Queues) IsStream(rank trace.Rank, thread int64) bool {
	queue := q.At(rank, thread)
	return queue != nil && queue.Device != trace.OnHost
}

// Name is a queue's own, such as "GPU 0 stream 7", or else like "thread 3". It is empty for thread 0.
func (q Queues) Name(rank trace.Rank, thread int64) string {
	if queue := q.At(rank, thread); queue != nil && queue.Name != "" {
		return text.Safe(queue.Name)
	}
	if thread == 0 {
		return ""
	}
	return fmt.Sprint("thread ", thread)
}
