package bus

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"longpole/internal/cluster/streams"
	"longpole/internal/job"
)

// sentBytesKey finds, in a handler's context, the count of the bytes that its task has sent in pages and packets.
type sentBytesKey struct{}

func countBytes(ctx context.Context, bytes int) {
	if count, ok := ctx.Value(sentBytesKey{}).(*atomic.Int64); ok {
		count.Add(int64(bytes))
	}
}

// PutPage stores a page until its job is forgotten, and returns the number to
// ask for it by. The page must fit in one NATS message; 256 KiB is safe. With a
// handler's context, it counts towards that task's NATSBytes.
func (b *Bus) PutPage(ctx context.Context, id string, data []byte) (uint64, error) {
	if err := job.CheckID(id); err != nil {
		return 0, err
	}
	seq, err := b.publish(ctx, &nats.Msg{Subject: pageSubjects + id, Data: data})
	if err != nil {
		return 0, fmt.Errorf("sending a page of %d bytes: %w", len(data), err)
	}
	countBytes(ctx, len(data))
	return seq, nil
}

// Page fetches what PutPage stored.
func (b *Bus) Page(ctx context.Context, seq uint64) (data []byte, err error) {
	err = streams.Retry(ctx, func(ctx context.Context) error {
		msg, err := b.pages.GetMsg(ctx, seq)
		if err == nil {
			data = msg.Data
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("fetching page %d from NATS: %w", seq, err)
	}
	return data, nil
}
