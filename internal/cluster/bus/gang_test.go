package bus

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"longpole/internal/analysis/exchange"
	"longpole/internal/table"
)

const ringShards, ringLaps = 12, 5

// ringPart passes a count round the shards. Each lap needs a standstill to begin.
type ringPart struct {
	x           *exchange.Exchange
	index, laps int
	due         bool
	count       int64
}

func (p *ringPart) Receive(mail []int64) { p.count, p.due = mail[0], p.index > 0 }

func (p *ringPart) Run() bool {
	if p.due {
		p.x.Send((p.index+1)%ringShards, 1)[0], p.due = p.count+1, false
	}
	return false
}

func (p *ringPart) Propose() exchange.Proposal {
	if p.index == 0 && p.laps < ringLaps {
		return exchange.Proposal{}
	}
	return exchange.Done
}

func (p *ringPart) Adopt(exchange.Proposal) bool {
	p.laps, p.due = p.laps+1, p.index == 0
	return p.due
}

// ring answers with the count that the member's first shard saw last, and the hops of all.
func ring(ctx context.Context, link exchange.Link) (summary []byte, err error) {
	err = table.Run(ctx, os.TempDir(), 1<<20, func(ws *table.Workspace) error {
		x := exchange.New(ws, link, ringShards, func() time.Duration { return 0 })
		var parts []exchange.Part
		for shard := x.First; shard < x.End; shard++ {
			parts = append(parts, &ringPart{x: x, index: shard})
		}
		x.Run(parts)
		summary = fmt.Appendf(nil, "%d after %d hops", parts[0].(*ringPart).count, x.Chain.Hops)
		return nil
	})
	return summary, err
}

// serveRing runs a worker whose links go through wrap.
func serveRing(t *testing.T, b *Bus, slots int, wrap func(exchange.Link) exchange.Link) (stop func()) {
	return serve(t, b, slots, func(ctx context.Context, task Task) ([]byte, error) {
		return b.Together(ctx, task, func(ctx context.Context, link exchange.Link) ([]byte, error) { return ring(ctx, wrap(link)) })
	})
}

func asItIs(link exchange.Link) exchange.Link { return link }

// wantRing returns how many members ran the ring.
func wantRing(t *testing.T, b *Bus, tasks int, terms exchange.Terms) (members int) {
	t.Helper()
	must(t, b.RunTogether(t.Context(), stage("job", "ring", tasks), terms, func(o Outcome) error {
		// A standstill takes two hops.
		if want := fmt.Sprintf("%d after %d hops", ringShards*ringLaps, (ringShards+2)*ringLaps); o.Index != members || members == 0 && string(o.Summary) != want {
			t.Errorf("outcome %d has the index %d and says %q, want %q", members, o.Index, o.Summary, want)
		}
		members++
		return nil
	}))
	return members
}

func TestAGangIsTheTasksThatCanRunAtOnce(t *testing.T) {
	for _, slots := range []int{1, 3, 5} {
		t.Run(strconv.Itoa(slots), func(t *testing.T) {
			t.Parallel()
			b, terms := start(t), exchange.Terms{}
			if serveRing(t, b, slots, asItIs); slots == 5 {
				terms.Work = time.Hour
			}
			if members := wantRing(t, b, 5, terms); members > slots || slots == 5 && members != 5 {
				t.Errorf("%d slots ran %d members", slots, members)
			}
		})
	}
}

// faultyLink has something else happen in place of a packet's sending.
type faultyLink struct {
	exchange.Link
	instead func(exchange.Link, int) (bool, error)
}

func (l faultyLink) Send(to int, packet []byte) error {
	if replaced, err := l.instead(l.Link, to); replaced {
		return err
	}
	return l.Link.Send(to, packet)
}

func TestAGangStartsAgainAfterAFault(t *testing.T) {
	for name, fault := range map[string]func(m *member, to int) error{
		"a packet is lost": func(m *member, to int) error {
			m.sent[to]++
			m.balance++
			return nil
		},
		"a worker is cut off": func(m *member, _ int) error {
			m.js.Conn().Close()
			return errDropped
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := embed(t)
			b, other := join(t, e, time.Second), join(t, e, time.Second)
			var packets atomic.Int64
			serveRing(t, b, 2, asItIs)
			go other.Serve(t.Context(), 1, func(ctx context.Context, task Task) ([]byte, error) { //nolint:errcheck // It may lose its connection.
				return other.Together(ctx, task, func(ctx context.Context, link exchange.Link) ([]byte, error) {
					return ring(ctx, faultyLink{link, func(link exchange.Link, to int) (bool, error) {
						if packets.Add(1) != 2 {
							return false, nil
						}
						return true, fault(link.(*member), to)
					}})
				})
			})
			if wantRing(t, b, 3, exchange.Terms{Work: 16 * time.Second}); packets.Load() < 2 {
				t.Error("the fault never happened")
			}
		})
	}
}

func TestAMembersErrorFailsTheStage(t *testing.T) {
	b := start(t)
	serveRing(t, b, 2, func(link exchange.Link) exchange.Link {
		return faultyLink{link, func(exchange.Link, int) (bool, error) { return true, errors.New("the disk is full") }}
	})
	wantError(t, b.RunTogether(t.Context(), stage("job", "ring", 2), exchange.Terms{Work: time.Hour}, ignore), "the disk is full")
}

func TestAGangThatMostlyWaitsGivesWayToOneTask(t *testing.T) {
	l := &leader{Bus: start(t), Terms: exchange.Terms{Fewest: 2}, subject: "gang", roster: []int{0, 1}, members: map[int]*memberState{
		0: {status: status{Busy: time.Second, Elapsed: 10 * time.Second}}, 1: {status: status{Busy: 3 * time.Second, Elapsed: 10 * time.Second}},
	}}
	must(t, l.look())
	if l.Fewest = 1; !errors.Is(l.look(), errMostlyWaiting) {
		t.Error("two members that are busy for 40% between them go on")
	}
	l.members[1].Busy = 8 * time.Second
	must(t, l.look())
}

func TestAGangWaitsForTheMembersThatItsMemoryNeeds(t *testing.T) {
	l := &leader{Bus: start(t), Terms: exchange.Terms{Fewest: 2}, subject: "gang", members: map[int]*memberState{0: {}}, lastJoin: time.Now().Add(-2 * leastPatience)}
	if must(t, l.look()); l.roster != nil {
		t.Error("one member has begun")
	}
	l.members[3] = &memberState{}
	if must(t, l.look()); len(l.roster) != 2 {
		t.Errorf("the roster is %v", l.roster)
	}
}
