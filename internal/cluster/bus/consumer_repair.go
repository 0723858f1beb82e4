package bus

import (
	"cmp"
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
)

// repairConsumer keeps a work queue's consumer delivering until ctx ends.
//
// A server that was killed may come back with a stream that counts from a lower number than its
// consumer has reached, which then passes over new messages for good. NATS 2.9 does so with a stream
// that was purged, and any version can after a power cut. A new consumer delivers all that is queued.
func (b *Bus) repairConsumer(ctx context.Context, stream jetstream.Stream, config jetstream.ConsumerConfig) {
	for suspect := uint64(0); Sleep(ctx, b.Beat()) == nil; {
		// A message leaves the queue a little after its acknowledgement, so it must be found twice.
		earlier := suspect
		if suspect = passedOver(ctx, stream, config); suspect == 0 || suspect != earlier {
			continue
		}
		suspect = 0
		err := stream.DeleteConsumer(ctx, config.Durable)
		if err == nil || errors.Is(err, jetstream.ErrConsumerNotFound) {
			_, err = ensureConsumer(ctx, stream, config)
		}
		b.Log.Warn("replacing a NATS consumer that passes over messages", zap.String("consumer", config.Durable), zap.Error(err))
	}
}

// passedOver returns the number of the oldest queued message if the consumer will never deliver it, or else 0.
func passedOver(ctx context.Context, stream jetstream.Stream, config jetstream.ConsumerConfig) uint64 {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	oldest, err := stream.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(cmp.Or(config.FilterSubject, ">")))
	if err != nil {
		return 0
	}
	consumer, err := stream.Consumer(ctx, config.Durable)
	if errors.Is(err, jetstream.ErrConsumerNotFound) || (err == nil && oldest.Sequence <= consumer.CachedInfo().AckFloor.Stream) {
		return oldest.Sequence
	}
	return 0
}
