package bus

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"longpole/internal/cluster/streams"
)

// The state of a service's jobs is a log that relies only on what is appended to it, as a NATS server that
// is killed may bring removed messages back. Above all, it writes no tombstone for a message that a newer one
// on the same subject has displaced, so purging the newer one uncovers the older (removeMsgViaLimits in filestore.go).
//
// A job is therefore dropped by an empty message. To be rid of those, compactJobs copies the states that
// still count to the end of the log, and then records a floor: the sequence below which nothing counts.
const (
	jobStream   = "LONGPOLE_V1_JOBS"
	jobSubjects = "longpole.v1.job."
	// floorSubject has one token more than any job's subject.
	floorSubject = jobSubjects + "log.floor"
	// compactionInterval is also the least time for which DroppedSince remembers a job.
	compactionInterval = 10 * time.Minute
)

// SaveJob keeps the state of a job as JSON, in place of the earlier one.
func (b *Bus) SaveJob(ctx context.Context, id string, state any) error {
	return b.store(ctx, jobSubjects+id, state)
}

// DropJob undoes SaveJob.
func (b *Bus) DropJob(ctx context.Context, id string) error {
	_, err := b.publish(ctx, &nats.Msg{Subject: jobSubjects + id})
	return err
}

// DroppedSince reports whether a job was lately dropped, and after the given time of NATS's clock.
func (b *Bus) DroppedSince(ctx context.Context, id string, since time.Time) (bool, error) {
	last, err := b.lastInJobLog(ctx, jobSubjects+id)
	return err == nil && len(last.Data) == 0 && last.Time.After(since), err
}

// EachJob visits what SaveJob has kept.
func (b *Bus) EachJob(ctx context.Context, visit func(state []byte) error) error {
	floor, _, err := b.floor(ctx)
	if err != nil {
		return err
	}
	return each(ctx, b.shared.jobs, jobSubjects+"*", &floor, func(msg *jetstream.RawStreamMsg) error {
		if len(msg.Data) == 0 {
			return nil
		}
		return visit(msg.Data)
	})
}

// lastInJobLog returns an empty message of sequence 0 if the subject has none.
func (b *Bus) lastInJobLog(ctx context.Context, subject string) (msg *jetstream.RawStreamMsg, err error) {
	err = streams.Retry(ctx, func(ctx context.Context) (err error) {
		msg, err = b.shared.jobs.GetLastMsgForSubject(ctx, subject)
		return err
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return new(jetstream.RawStreamMsg), nil
	}
	return msg, err
}

// floor returns 0 and 0 for a log that was never compacted, or else its floor and the message that holds that.
func (b *Bus) floor(ctx context.Context) (floor, sequence uint64, err error) {
	msg, err := b.lastInJobLog(ctx, floorSubject)
	if err != nil || msg.Sequence == 0 {
		return 0, 0, err
	}
	floor, err = strconv.ParseUint(string(msg.Data), 10, 64)
	return floor, msg.Sequence, err
}

// tendJobs compacts the log until ctx ends, each time up to where it ended an interval before.
func (b *Bus) tendJobs(ctx context.Context) {
	for end := uint64(0); ; {
		err := b.compactJobs(ctx, end)
		if err == nil {
			end, err = b.jobLogEnd(ctx)
		}
		if err != nil && ctx.Err() == nil {
			b.Log.Warn("cannot compact the log of jobs", zap.Error(err))
		}
		if Sleep(ctx, compactionInterval) != nil {
			return
		}
	}
}

// jobLogEnd is the sequence that the next message will have.
func (b *Bus) jobLogEnd(ctx context.Context) (uint64, error) {
	stream, err := b.js.Stream(ctx, jobStream)
	if err != nil {
		return 0, err
	}
	return stream.CachedInfo().State.LastSeq + 1, nil
}

// compactJobs raises the floor to end if that removes a dropped job. Jobs may be saved and dropped meanwhile.
func (b *Bus) compactJobs(ctx context.Context, end uint64) error {
	floor, floorSequence, err := b.floor(ctx)
	// A log without a floor may hide jobs that were dropped by purging them.
	if err == nil && floor == 0 {
		end, err = b.jobLogEnd(ctx)
	}
	if err != nil || end <= floor {
		return err
	}
	var kept, obsolete []*jetstream.RawStreamMsg
	err = each(ctx, b.shared.jobs, jobSubjects+"*", new(uint64), func(msg *jetstream.RawStreamMsg) error {
		switch {
		case msg.Sequence >= end:
		case msg.Sequence >= floor && len(msg.Data) > 0:
			kept = append(kept, msg)
		default:
			obsolete = append(obsolete, msg)
		}
		return nil
	})
	if err != nil || (len(obsolete) == 0 && floor > 0) {
		return err
	}
	for _, msg := range kept {
		if err := b.supersede(ctx, msg.Subject, msg.Sequence, msg.Data); err != nil {
			return err
		}
	}
	if err := b.supersede(ctx, floorSubject, floorSequence, strconv.AppendUint(nil, end, 10)); err != nil {
		return err
	}
	for _, msg := range obsolete {
		_ = b.shared.jobs.DeleteMsg(ctx, msg.Sequence) // It has been displaced, or is left for the next time.
	}
	return nil
}

// supersede publishes data, unless the subject already has a newer message than the given one.
func (b *Bus) supersede(ctx context.Context, subject string, sequence uint64, data []byte) error {
	expected := nats.Header{jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(sequence, 10)}}
	_, err := b.publish(ctx, &nats.Msg{Subject: subject, Header: expected, Data: data})
	if errors.Is(err, &jetstream.APIError{ErrorCode: jetstream.JSErrCodeStreamWrongLastSequence}) {
		return nil
	}
	return err
}
