package bus

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"longpole/internal/analysis/exchange"
)

// A gang is tasks that run at the same time, and send each other packets over core NATS, which stores nothing.
// The coordinator leads it: it admits the tasks that workers take up soon enough, finds the standstills, and
// watches the members. Whatever goes wrong, the whole gang is dropped and a new one starts from the stage's input.
//
// This file is the leader's side, and member.go the tasks'.

const (
	// exchangeSubjects goes on with the job, the gang, and then a task's index, toLeader or toAll.
	exchangeSubjects = "longpole.v1.exchange."
	toLeader, toAll  = ".leader", ".all"
	admitted         = "admitted"

	// gangTries is how many gangs may be lost before one task does the work, or the stage fails.
	gangTries = 8
	// A gang waits so long for a further member, at the least and at the most.
	leastPatience, mostPatience = 250 * time.Millisecond, time.Minute
)

// status is what a member tells the leader: when it joins, when it has waited for a while, and at every beat.
type status struct {
	Task int `json:"task"`
	// Idle is the last time that the member had nothing to do.
	Idle *idleness `json:"idle,omitempty"`
	// Busy is the part of Elapsed in which it did not wait.
	Busy    time.Duration `json:"busy_ns"`
	Elapsed time.Duration `json:"elapsed_ns"`
	// Left says why it has given up.
	Left string `json:"left,omitempty"`
}

type idleness struct {
	Epoch int64 `json:"epoch"`
	// Balance adds up a hash of each packet sent, less that of each one taken. If all members' add up to 0,
	// then the same packets were sent as were taken, which equal counts would not show.
	Balance    uint64              `json:"balance"`
	Standstill exchange.Standstill `json:"standstill"`
}

// order is what the leader tells all members, and repeats at every beat. Epoch counts the standstills so far.
type order struct {
	Epoch int64 `json:"epoch"`
	// Roster has the members' tasks in epoch 0, and Standstill the last one after that.
	Roster     []int               `json:"roster,omitempty"`
	Standstill exchange.Standstill `json:"standstill"`
	Stop       bool                `json:"stop,omitempty"`
}

// lostGang is the error of a gang that a new one may make up for.
type lostGang struct{ why string }

func (l *lostGang) Error() string { return l.why }

var errMostlyWaiting = &lostGang{"together they work less than one would alone"}

func (b *Bus) gangBeat() time.Duration { return min(b.Beat(), time.Second/2) }

// RunTogether is Run for as many of the tasks as can run at once, which find their links with Together.
// It reports their outcomes once it has all, with the members' numbers as indexes.
func (b *Bus) RunTogether(ctx context.Context, tasks []Task, terms exchange.Terms, done func(Outcome) error) error {
	terms.Fewest = min(terms.Fewest, len(tasks))
	for try := 1; ; try++ {
		count := len(tasks)
		if b.shared != nil {
			count = min(count, max(b.Capacity().Slots, terms.Fewest))
		}
		if count <= 1 {
			return b.Run(ctx, tasks[:1], done)
		}
		outcomes, err := b.runGang(ctx, slices.Clone(tasks[:count]), terms)
		if lost := (*lostGang)(nil); !errors.As(err, &lost) || ctx.Err() != nil {
			for i := 0; i < len(outcomes) && err == nil; i++ {
				outcomes[i].Index = i
				err = done(outcomes[i])
			}
			return err
		}
		b.Log.Info("starting a stage's tasks again", append(tasks[0].LogFields(), zap.Error(err))...)
		if try == gangTries && terms.Fewest > 1 {
			return &Failure{Stage: tasks[0].Stage, Message: fmt.Sprintf("the %s was given up after %d tries, as %v; it needs more --memory, or more workers that stay", tasks[0].Stage, try, err)}
		}
		if try == gangTries || errors.Is(err, errMostlyWaiting) {
			tasks = tasks[:1]
		}
	}
}

type leader struct {
	*Bus
	exchange.Terms
	subject string
	wanted  int
	// members is keyed by task. The order has a roster or an epoch once they are complete.
	members  map[int]*memberState
	roster   []int
	order    order
	lastJoin time.Time
	// idle counts the members that have been idle in this epoch, and balance adds up theirs.
	idle    int
	balance uint64
	// quiet counts the beats in which no member has worked.
	quiet int
}

type memberState struct {
	status
	// silent counts the beats since it was heard.
	silent  int
	outcome *Outcome
}

func (b *Bus) runGang(ctx context.Context, tasks []Task, terms exchange.Terms) ([]Outcome, error) {
	name := NewJobID()
	for i := range tasks {
		tasks[i].Gang = name
	}
	l := &leader{Bus: b, Terms: terms, subject: tasks[0].gangSubject(), wanted: len(tasks), members: map[int]*memberState{}}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	heard, outcomes := make(chan *nats.Msg), make(chan Outcome, len(tasks))
	if err := subscribe(ctx, b.js.Conn(), l.subject+toLeader, "", forwardTo(ctx, heard)); err != nil {
		return nil, err
	}
	defer l.tell(order{Stop: true})
	running.Go(func() {
		if err := b.Run(ctx, tasks, func(o Outcome) error { outcomes <- o; return nil }); err != nil {
			cancel(err)
		}
	})
	beat := time.NewTicker(b.gangBeat() / 2)
	defer beat.Stop()
	for finished, answered := 0, 0; l.roster == nil || finished < len(l.roster); {
		var err error
		select {
		case msg := <-heard:
			err = l.hear(msg)
		case o := <-outcomes:
			m := l.members[o.Index]
			switch answered++; {
			case m != nil && len(o.Summary) > 0:
				m.outcome, finished = &o, finished+1
			case m != nil || answered == len(tasks) && l.roster == nil:
				err = &lostGang{"a task lost its worker"}
			}
		case <-beat.C:
			err = l.look()
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	all := make([]Outcome, len(l.roster))
	for i, task := range l.roster {
		all[i] = *l.members[task].outcome
	}
	return all, nil
}

func (t *Task) gangSubject() string { return exchangeSubjects + t.Job + "." + t.Gang }

func forwardTo(ctx context.Context, to chan<- *nats.Msg) nats.MsgHandler {
	return func(msg *nats.Msg) {
		select {
		case to <- msg:
		case <-ctx.Done():
		}
	}
}

func (l *leader) tell(o order) {
	data, _ := json.Marshal(o)                     // It has only plain fields.
	_ = l.js.Conn().Publish(l.subject+toAll, data) // The next beat makes up for it.
}

func (l *leader) over() bool { return l.order.Standstill.Proposal == exchange.Done }

func (l *leader) hear(msg *nats.Msg) error {
	var s status
	if err := json.Unmarshal(msg.Data, &s); err != nil {
		return fmt.Errorf("a worker sent a malformed status: %w", err)
	}
	m := l.members[s.Task]
	switch {
	case msg.Reply != "":
		l.admit(s.Task, msg)
		return nil
	case m == nil:
		return nil
	case s.Left != "":
		return &lostGang{s.Left}
	}
	if m.silent = 0; s.Busy > m.Busy {
		l.quiet = 0
	}
	l.count(m.Idle, -1)
	m.status = s
	if l.count(m.Idle, 1); l.idle == len(l.roster) && l.idle > 0 && l.balance == 0 {
		l.order, l.idle = order{Epoch: l.order.Epoch + 1, Standstill: exchange.Standstill{Proposal: exchange.Done}}, 0
		for _, m := range l.members {
			l.order.Standstill.Merge(m.Idle.Standstill)
		}
		l.tell(l.order)
	}
	return nil
}

func (l *leader) count(idle *idleness, sign int) {
	if idle != nil && idle.Epoch == l.order.Epoch {
		l.idle, l.balance = l.idle+sign, l.balance+uint64(sign)*idle.Balance
	}
}

// admit takes each task once, until the gang has begun.
func (l *leader) admit(task int, request *nats.Msg) {
	if l.roster != nil || l.members[task] != nil {
		_ = request.Respond(nil) // or else it gives up by itself
		return
	}
	_ = request.Respond([]byte(admitted)) // or else it is missed
	if l.members[task], l.lastJoin = (&memberState{}), time.Now(); len(l.members) == l.wanted {
		l.begin()
	}
}

func (l *leader) begin() {
	for task := range l.members {
		l.roster = append(l.roster, task)
	}
	slices.Sort(l.roster)
	l.order.Roster, l.quiet = l.roster, 0
	l.tell(l.order)
}

// look runs twice a beat. It counts those rather than time, so that a process that was suspended blames nobody.
func (l *leader) look() error {
	l.tell(l.order)
	if l.over() || len(l.members) == 0 {
		// JetStream watches over the tasks from here on, and until they start.
		return nil
	}
	// A further member is worth a part of the time that the present ones would take.
	switch patience, waited := l.Work/4/time.Duration(len(l.members)), time.Since(l.lastJoin); {
	case l.roster != nil:
	case len(l.members) >= l.Fewest && waited > min(max(patience, leastPatience), mostPatience):
		l.begin()
	case waited > mostPatience:
		// Another job's gang may be waiting for these slots, and holding the rest.
		return &lostGang{"too few workers were free"}
	}
	const judgedAfter, leastBusy = 2 * time.Second, 0.5
	limit, busy, elapsed := int(2*l.ackWait/l.gangBeat()), 0.0, time.Duration(0)
	for _, m := range l.members {
		if m.silent++; m.silent > limit {
			return &lostGang{"a worker stopped answering"}
		}
		busy, elapsed = busy+m.Busy.Seconds()/cmp.Or(m.Elapsed.Seconds(), 1), max(elapsed, m.Elapsed)
	}
	if l.quiet++; l.roster != nil && l.quiet > limit {
		return &lostGang{"NATS lost a packet"}
	}
	// Ranks that take turns across the members spend their time on round trips.
	if l.Fewest <= 1 && elapsed > judgedAfter && busy < leastBusy {
		return errMostlyWaiting
	}
	return nil
}
