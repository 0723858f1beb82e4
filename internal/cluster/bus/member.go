package bus

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"

	"longpole/internal/analysis/exchange"
)

// A packet starts with its sender, its receiver, its number among those between the two, and the sender's epoch.
// Its content is compressed, as all of a job's mail passes through one server.
const packetHeader = 32

// member is a task's link to its gang.
type member struct {
	*Bus
	ctx     context.Context
	subject string
	roster  []int
	number  int
	packets chan *nats.Msg
	orders  chan order

	epoch int64
	// sent and taken count the packets for each member.
	sent, taken []uint64
	balance     uint64
	// early is a packet of the next epoch, which another member has heard of first.
	early []byte
	// buffer and content are space for a packet to send, and for the last one taken.
	buffer, content []byte
	// eager is set while the member has only just left a standstill, as they often come in a row.
	eager bool

	// mutex guards what the beats read.
	mutex         sync.Mutex
	status        status
	began, waited time.Time
	waiting       time.Duration
}

// errDropped means that the gang goes on without a task, or not at all. That is no failure of the task's.
var errDropped = errors.New("the task's gang has dropped it")

// Together runs a task of RunTogether with its link. Its summary is empty if the gang has no use for it.
func (b *Bus) Together(ctx context.Context, t Task, run func(context.Context, exchange.Link) ([]byte, error)) ([]byte, error) {
	if t.Gang == "" {
		return run(ctx, exchange.Alone{})
	}
	var beating sync.WaitGroup
	defer beating.Wait()
	ctx, drop := context.WithCancelCause(ctx)
	defer drop(nil)
	m := &member{Bus: b, ctx: ctx, subject: t.gangSubject(), status: status{Task: t.Index}, packets: make(chan *nats.Msg, 1024), orders: make(chan order, 2)}
	heard := make(chan *nats.Msg)
	if !m.join(heard) {
		return nil, nil
	}
	beating.Go(func() { drop(m.follow(heard)) })
	var summary []byte
	err := m.awaitRoster()
	if err == nil {
		summary, err = run(ctx, m)
	}
	if err == nil {
		return summary, nil
	}
	dropped := errors.Is(err, errDropped) || errors.Is(context.Cause(ctx), errDropped)
	// Outside a service, a failure ends the job.
	if dropped || b.shared != nil {
		m.report(func(s *status) { s.Left = err.Error() })
	}
	if dropped {
		return nil, nil
	}
	return nil, err
}

// join reports whether the leader has admitted the task.
func (m *member) join(orders chan<- *nats.Msg) bool {
	nc := m.js.Conn()
	// The analyses bound the mail that is under way.
	sub, err := nc.Subscribe(m.subject+"."+strconv.Itoa(m.status.Task), forwardTo(m.ctx, m.packets))
	if err != nil {
		return false
	}
	context.AfterFunc(m.ctx, func() { _ = sub.Unsubscribe() })
	if sub.SetPendingLimits(-1, -1) != nil || subscribe(m.ctx, nc, m.subject+toAll, "", forwardTo(m.ctx, orders)) != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(m.ctx, m.ackWait)
	defer cancel()
	request, _ := json.Marshal(m.status) // It has only plain fields.
	reply, err := nc.RequestWithContext(ctx, m.subject+toLeader, request)
	return err == nil && string(reply.Data) == admitted
}

// follow passes on each new order, and reports at every beat. It returns when the task is to end.
func (m *member) follow(heard <-chan *nats.Msg) error {
	beat := time.NewTicker(m.gangBeat())
	defer beat.Stop()
	for silent, next := 0, int64(0); time.Duration(silent)*m.gangBeat() <= m.ackWait; {
		select {
		case msg := <-heard:
			var o order
			if silent = 0; json.Unmarshal(msg.Data, &o) != nil || o.Stop {
				return errDropped
			}
			// The leader gives no further order until this member has acted on the last.
			if o.Epoch == next && (next > 0 || o.Roster != nil) {
				m.orders <- o
				next++
			}
		case <-beat.C:
			silent++
			m.report(func(*status) {})
		case <-m.ctx.Done():
			return nil
		}
	}
	return errDropped
}

func (m *member) awaitRoster() error {
	select {
	case o := <-m.orders:
		m.roster, m.number = o.Roster, slices.Index(o.Roster, m.status.Task)
		m.sent, m.taken = make([]uint64, len(o.Roster)), make([]uint64, len(o.Roster))
		m.mutex.Lock()
		defer m.mutex.Unlock()
		m.began = time.Now()
		return nil
	case <-m.ctx.Done():
		return context.Cause(m.ctx)
	}
}

// report sends the status after a change. It holds the lock meanwhile, so that an older one never overtakes it.
func (m *member) report(change func(*status)) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if change(&m.status); !m.began.IsZero() {
		now := time.Now()
		m.status.Elapsed = now.Sub(m.began)
		if m.status.Busy = m.status.Elapsed - m.waiting; !m.waited.IsZero() {
			m.status.Busy -= now.Sub(m.waited)
		}
	}
	data, _ := json.Marshal(m.status)                 // It has only plain fields.
	_ = m.js.Conn().Publish(m.subject+toLeader, data) // The next beat makes up for it.
}

// Place implements exchange.Link.
func (m *member) Place() (number, members int) { return m.number, len(m.roster) }

// MaxPacket implements exchange.Link.
func (m *member) MaxPacket() int { return m.partSize() }

// Send implements exchange.Link.
func (m *member) Send(to int, packet []byte) error {
	m.sent[to]++
	m.buffer, _ = binary.Append(m.buffer[:0], binary.LittleEndian, []uint64{uint64(m.number), uint64(to), m.sent[to], uint64(m.epoch)}) // They have a fixed size.
	m.balance += xxhash.Sum64(m.buffer)
	m.buffer = slices.Grow(m.buffer, s2.MaxEncodedLen(len(packet)))
	m.buffer = m.buffer[:packetHeader+len(s2.Encode(m.buffer[packetHeader:cap(m.buffer)], packet))]
	countBytes(m.ctx, len(m.buffer))
	if err := m.js.Conn().Publish(m.subject+"."+strconv.Itoa(m.roster[to]), m.buffer); err != nil {
		return errors.Join(errDropped, err)
	}
	// The connection's goroutines may have no core but this one.
	runtime.Gosched()
	return nil
}

// take returns a packet's content, or nil if that has to wait for the next order.
func (m *member) take(packet []byte) ([]byte, error) {
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(packet[8*i:]) }
	if len(packet) <= packetHeader || word(0) >= uint64(len(m.roster)) || word(2) != m.taken[word(0)]+1 {
		return nil, errors.Join(errDropped, errors.New("NATS lost a packet"))
	}
	if m.early = nil; int64(word(3)) > m.epoch {
		m.early = packet
		return nil, nil
	}
	m.taken[word(0)]++
	m.balance -= xxhash.Sum64(packet[:packetHeader])
	var err error
	m.content, err = s2.Decode(m.content[:cap(m.content)], packet[packetHeader:])
	return m.content, err
}

// Poll implements exchange.Link.
func (m *member) Poll() ([]byte, error) {
	if m.early != nil {
		return m.take(m.early)
	}
	select {
	case msg := <-m.packets:
		return m.take(msg.Data)
	default:
		return nil, nil
	}
}

// Wait implements exchange.Link.
func (m *member) Wait(own func() exchange.Standstill) (packet []byte, all exchange.Standstill, err error) {
	if packet, err = m.Poll(); packet != nil || err != nil {
		return packet, all, err
	}
	// Most waits end with a packet, and this pause keeps the leader from hearing of them all.
	const pausePerMember = 40 * time.Microsecond
	pause := time.NewTimer(pausePerMember * time.Duration(len(m.roster)))
	defer pause.Stop()
	if m.eager {
		pause.Reset(0)
	}
	defer m.startWaiting()()
	for packet == nil && err == nil {
		packets := m.packets
		if m.early != nil {
			packets = nil
		}
		select {
		case msg := <-packets:
			packet, err = m.take(msg.Data)
			m.eager = false
		case <-pause.C:
			idle := &idleness{m.epoch, m.balance, own()}
			m.report(func(s *status) { s.Idle = idle })
		case o := <-m.orders:
			m.epoch, m.eager = o.Epoch, true
			return nil, o.Standstill, nil
		case <-m.ctx.Done():
			err = context.Cause(m.ctx)
		}
	}
	return packet, all, err
}

func (m *member) startWaiting() (stop func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.waited = time.Now()
	return func() {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		m.waiting, m.waited = m.waiting+time.Since(m.waited), time.Time{}
	}
}
