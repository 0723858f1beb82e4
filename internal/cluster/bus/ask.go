package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"longpole/internal/job"
)

const (
	askSubject = "longpole.v1.ask"
	// MaxQuestion and maxAnswer are the sizes in bytes of a question's payload and of its answer.
	MaxQuestion = 256 << 10
	maxAnswer   = 16 << 20
	askTimeout  = 30 * time.Second

	// An answer comes in parts, each with the size of the whole, or as one message with the kind of its failure.
	sizeHeader    = "Longpole-Size"
	failureHeader = "Longpole-Failure"
	traceGone     = "trace-gone"
)

// The failures of Ask that are not the question's own.
var (
	ErrTraceGone = errors.New("the trace cannot be read any more")
	ErrNoAnswer  = errors.New("no worker answers")
)

// Question is a short task outside any job. It is not stored, and not tried again.
type Question struct {
	Name string `json:"name"`
	// Trace had this Identity when Job analysed it.
	Job   string `json:"job"`
	Trace string `json:"trace"`
	job.Identity
	Payload []byte `json:"payload"`
}

// Ask has one worker answer a question.
func (b *Bus) Ask(ctx context.Context, q Question) ([]byte, error) {
	data, err := json.Marshal(q)
	if err != nil {
		return nil, err
	}
	nc := b.js.Conn()
	sub, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return nil, err
	}
	defer sub.Unsubscribe() //nolint:errcheck // It fails only if the connection has closed.
	if err := nc.PublishRequest(askSubject, sub.Subject, data); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, askTimeout, ErrNoAnswer)
	defer cancel()
	for answer := []byte{}; ; {
		msg, err := sub.NextMsgWithContext(ctx)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case errors.Is(err, nats.ErrNoResponders):
			return nil, ErrNoAnswer
		case err != nil:
			return nil, err
		case msg.Header.Get(failureHeader) == traceGone:
			return nil, fmt.Errorf("%w%s", ErrTraceGone, msg.Data[min(len(msg.Data), len(ErrTraceGone.Error())):])
		case msg.Header.Get(failureHeader) != "":
			return nil, &Failure{Stage: q.Name, Message: string(msg.Data)}
		}
		if answer = append(answer, msg.Data...); strconv.Itoa(len(answer)) == msg.Header.Get(sizeHeader) {
			return answer, nil
		}
	}
}

// Answer takes a share of a service's questions, one at a time, until ctx ends. It returns at once.
// An error that matches ErrTraceGone must start with its text.
func (b *Bus) Answer(ctx context.Context, answer func(context.Context, Question) ([]byte, error)) error {
	if b.shared == nil {
		return nil
	}
	return subscribe(ctx, b.js.Conn(), askSubject, workersConsumer, func(msg *nats.Msg) {
		body, err := b.answer(ctx, msg, answer)
		header, step := nats.Header{sizeHeader: {strconv.Itoa(len(body))}}, b.partSize()
		if err != nil {
			header, body = nats.Header{failureHeader: {"failed"}}, fmt.Appendf(nil, "%.1000s", err)
			if errors.Is(err, ErrTraceGone) {
				header.Set(failureHeader, traceGone)
			}
		}
		for at := 0; at == 0 || at < len(body); at += step {
			_ = msg.RespondMsg(&nats.Msg{Header: header, Data: body[at:min(len(body), at+step)]}) // or else Ask times out
		}
	})
}

func (b *Bus) answer(ctx context.Context, msg *nats.Msg, answer func(context.Context, Question) ([]byte, error)) (body []byte, err error) {
	var q Question
	if err := json.Unmarshal(msg.Data, &q); err != nil {
		return nil, err
	}
	defer func() {
		if cause := recover(); cause != nil {
			b.Log.Error("answering a question panicked", zap.String("job", q.Job), zap.Any("panic", cause), zap.Stack("stack"))
			err = fmt.Errorf("internal error in answering %s: %v", q.Name, cause)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if body, err = answer(ctx, q); err == nil && len(body) > maxAnswer {
		err = fmt.Errorf("the answer has %d bytes, and the limit is %d; ask for less", len(body), maxAnswer)
	}
	return body, err
}

// partSize is how many bytes of a long body go in one message.
func (b *Bus) partSize() int {
	return max(partRoom, min(maxPart, int(b.js.Conn().MaxPayload())-partRoom))
}
