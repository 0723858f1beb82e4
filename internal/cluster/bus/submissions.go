package bus

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"longpole/internal/job"
)

// The subjects that submitters use. Each goes on with the owner's name, which permissions can pin, and all but two with a job's id.
const (
	submitSubjects = "longpole.v1.submit."
	// GetSubjects, SummarySubjects and CancelSubjects take requests.
	SummarySubjects = "longpole.v1.summary."
	GetSubjects     = "longpole.v1.get."
	CancelSubjects  = "longpole.v1.cancel."
	// StatusSubjects carries every change of a job, EndedSubjects the last one, and RefusedSubjects why a submission made no job.
	StatusSubjects  = "longpole.v1.status."
	EndedSubjects   = "longpole.v1.ended."
	RefusedSubjects = "longpole.v1.refused."
	// LiveSubjects go on with the name of a recording, and with what `watch` says of it.
	LiveSubjects = "longpole.v1.live."
)

const (
	submissionStream = "LONGPOLE_V1_SUBMISSIONS"
	intakeConsumer   = "coordinator"
	// maxWaiting is how many of an owner's submissions NATS keeps while no coordinator takes them.
	maxWaiting = 10_000
	// pairingTime is how long one copy of a submission waits for the other.
	pairingTime = 30 * time.Second
	intakeBatch = 64
	// maxStored is the size of the largest submission that NATS keeps.
	maxStored = 2 * job.MaxSubmission
)

// Submission is a request for a job, as it was published to NATS.
type Submission struct {
	Owner string
	Data  []byte
	// Stamp is the same whenever this submission is delivered, and no other has it.
	Stamp string
	Sent  time.Time
	// Redelivered is set if it may have been accepted before.
	Redelivered bool
}

// SubmissionHandler is how a service deals with submissions. The replies are sent as JSON.
type SubmissionHandler struct {
	// Screen returns the reply to a submission that can be refused unread by Accept, or nil.
	Screen func(Submission) (reply any)
	// Accept returns the reply to a submission. After an error, the submission comes again.
	Accept func(context.Context, Submission) (reply any, err error)
}

// TakeSubmissions passes submissions to the handler, in order, until ctx ends. It calls ready once none can be lost.
//
// A stream keeps each submission, whether or not a coordinator is there, but not its reply subject.
// So the leader also listens on the same subject, and pairs the two copies by their content.
func (b *Bus) TakeSubmissions(ctx context.Context, replicas int, handler SubmissionHandler, ready func()) error {
	in := &intake{Bus: b, handler: handler, heard: make(chan *nats.Msg, maxWaiting), callers: unpaired{}, replies: unpaired{}}
	stream, err := replicated(replicas).open(ctx, b.js, jetstream.StreamConfig{
		Name: submissionStream, Subjects: []string{submitSubjects + "*"}, Retention: jetstream.WorkQueuePolicy, NoAck: true,
		MaxMsgSize: maxStored, MaxMsgsPerSubject: maxWaiting, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true,
		// The least there can be: one user's Nats-Msg-Id must not hold back another's.
		Duplicates: 100 * time.Millisecond,
	})
	if err != nil {
		return err
	}
	in.backlog = stream.CachedInfo().State.LastTime
	sub, err := b.js.Conn().ChanSubscribe(submitSubjects+"*", in.heard)
	if err != nil {
		return err
	}
	defer sub.Unsubscribe() //nolint:errcheck // It fails only if the connection has closed.
	config := jetstream.ConsumerConfig{Durable: intakeConsumer, AckPolicy: jetstream.AckExplicitPolicy, AckWait: b.ackWait}
	consumer, err := ensureConsumer(ctx, stream, config)
	if err != nil {
		return err
	}
	go b.repairConsumer(ctx, stream, config)
	ready()
	stored := make(chan jetstream.Msg)
	go in.pull(ctx, consumer, stored)
	expiry := time.NewTicker(pairingTime)
	defer expiry.Stop()
	for {
		select {
		case msg := <-in.heard:
			in.hear(ctx, msg)
		case msg := <-stored:
			in.accept(ctx, msg)
		case <-expiry.C:
			in.callers.expire()
			in.replies.expire()
		case <-ctx.Done():
			return nil
		}
	}
}

type intake struct {
	*Bus
	handler SubmissionHandler
	heard   chan *nats.Msg
	// backlog is the time of the last submission from before the leader listened, and latest that of the
	// last that it has accepted or refused. Their numbers would not do, as those may start again: see repairConsumer.
	backlog, latest time.Time
	// callers holds the heard copies that await their stored ones, and replies the reverse.
	callers, replies unpaired
}

// unpaired holds copies by their content, oldest first.
type unpaired map[[sha256.Size]byte][]unpairedCopy

type unpairedCopy struct {
	caller *nats.Msg
	reply  any
	since  time.Time
}

func (h unpaired) put(s Submission, one unpairedCopy) {
	one.since = time.Now()
	h[s.key()] = append(h[s.key()], one)
}

func (h unpaired) take(s Submission) (one unpairedCopy, found bool) {
	key := s.key()
	if found = len(h[key]) > 0; found {
		one, h[key] = h[key][0], h[key][1:]
	}
	return one, found
}

func (h unpaired) expire() {
	for key, waiting := range h {
		h[key] = slices.DeleteFunc(waiting, func(one unpairedCopy) bool { return time.Since(one.since) > pairingTime })
	}
	maps.DeleteFunc(h, func(_ [sha256.Size]byte, waiting []unpairedCopy) bool { return len(waiting) == 0 })
}

func (s Submission) key() [sha256.Size]byte {
	return sha256.Sum256(append([]byte(s.Owner+" "), s.Data...))
}

func (in *intake) pull(ctx context.Context, from jetstream.Consumer, to chan<- jetstream.Msg) {
	for ctx.Err() == nil {
		batch, err := from.Fetch(intakeBatch, jetstream.FetchContext(ctx), jetstream.FetchHeartbeat(in.Beat()))
		if err == nil {
			for msg := range batch.Messages() {
				select {
				case to <- msg:
				case <-ctx.Done():
					_ = msg.Nak() // or else it comes again later
				}
			}
			err = batch.Error()
		}
		if err != nil && !errors.Is(err, nats.ErrTimeout) {
			_ = Sleep(ctx, pullPause)
		}
	}
}

func (in *intake) hear(ctx context.Context, msg *nats.Msg) {
	submission := Submission{Owner: strings.TrimPrefix(msg.Subject, submitSubjects), Data: msg.Data}
	if refusal := in.handler.Screen(submission); refusal != nil {
		if len(msg.Data) > maxStored {
			_, _ = in.handler.Accept(ctx, submission) // It has no stored copy to be counted and announced by.
		}
		in.reply(msg, submission.Owner, refusal)
	} else if earlier, found := in.replies.take(submission); found {
		in.reply(msg, submission.Owner, earlier.reply)
	} else {
		in.callers.put(submission, unpairedCopy{caller: &nats.Msg{Reply: msg.Reply}})
	}
}

func (in *intake) accept(ctx context.Context, msg jetstream.Msg) {
	meta, err := msg.Metadata()
	if err != nil {
		return
	}
	submission := Submission{
		Owner: strings.TrimPrefix(msg.Subject(), submitSubjects), Data: msg.Data(),
		Stamp: fmt.Sprint(meta.Sequence.Stream, meta.Timestamp.UnixNano()), Sent: meta.Timestamp, Redelivered: meta.NumDelivered > 1,
	}
	reply, err := in.handler.Accept(ctx, submission)
	if err != nil {
		_ = msg.NakWithDelay(in.Beat()) // or else it comes again later
		return
	}
	_ = msg.Ack() // or else it comes again, and makes the same job
	if submission.Sent.After(in.latest) {
		in.latest = submission.Sent
	} else if submission.Redelivered && len(in.callers[submission.key()]) == 0 {
		return
	}
	if !submission.Sent.After(in.backlog) {
		return
	}
	if waiting, found := in.callers.take(submission); found {
		in.reply(waiting.caller, submission.Owner, reply)
	} else if in.handler.Screen(submission) == nil {
		in.replies.put(submission, unpairedCopy{reply: reply})
	}
}

// reply answers only to an inbox. A submitter chooses the reply subject, and could otherwise have the leader publish anywhere.
func (b *Bus) reply(to *nats.Msg, owner string, reply any) {
	if strings.HasPrefix(to.Reply, nats.InboxPrefix) || strings.HasPrefix(to.Reply, Inbox(owner)+".") {
		b.Tell(to.Reply, reply)
	}
}

// SubmitSubject is where an owner's submissions go.
func SubmitSubject(owner string) string { return submitSubjects + owner }

// Inbox is the prefix of the reply subjects that only this owner may listen on.
func Inbox(owner string) string { return "_INBOX_" + owner }

// Tell publishes JSON to whoever listens just now.
func (b *Bus) Tell(subject string, value any) {
	data, err := json.Marshal(value)
	if err == nil {
		err = b.js.Conn().Publish(subject, data)
	}
	if err != nil {
		b.Log.Info("cannot tell a submitter", zap.String("subject", subject), zap.Error(err))
	}
}

// Handle answers requests about one job, a few at a time, until ctx ends. It returns at once.
func (b *Bus) Handle(ctx context.Context, subjects string, handle func(owner, ref string) (reply any)) error {
	busy := make(chan struct{}, intakeBatch)
	return subscribe(ctx, b.js.Conn(), subjects+"*.*", "", func(msg *nats.Msg) {
		owner, ref, _ := strings.Cut(strings.TrimPrefix(msg.Subject, subjects), ".")
		busy <- struct{}{}
		go func() {
			b.reply(msg, owner, handle(owner, ref))
			<-busy
		}()
	})
}
