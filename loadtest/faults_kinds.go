package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"longpole/internal/cluster/bus"
	"longpole/internal/testing/rig"
)

// A fault is something that happens to some processes, and is then undone.
type fault struct {
	name string
	// share is how many a deck has. Those that stop a service for long are few.
	share int
	// aim waits for the moment. It returns an error if the jobs end first.
	aim func(working context.Context, random *rand.Rand, column int) (target, error)
	// signal is 0 for a fault that fills the disk instead.
	signal syscall.Signal
}

// target is whom a fault hits, and where.
type target struct {
	victims []*rig.Process
	// held are paused, which keeps the job where it is until the fault has hit.
	held []*rig.Process
	// stage is empty if the fault is aimed at none.
	stage  string
	column int
}

const commitStage = "commit"

func (f *faultRun) kinds() []fault {
	kinds := []fault{
		{"worker killed", 14, f.busyWorker, syscall.SIGKILL},
		{"worker paused", 3, f.busyWorker, syscall.SIGSTOP},
		{"worker terminated", 3, f.busyWorker, syscall.SIGTERM},
		{"coordinator killed", 7, f.busyLeader, syscall.SIGKILL},
		{"coordinator paused", 2, f.busyLeader, syscall.SIGSTOP},
		{"coordinator terminated", 3, f.busyLeader, syscall.SIGTERM},
		{"coordinator killed during commit", 1, f.committingLeader, syscall.SIGKILL},
		{"jobs removed, then NATS and coordinator killed", 1, f.afterRemovals, syscall.SIGKILL},
	}
	if f.serve {
		return append(kinds, fault{"disk filled", 2, f.busyLeader, 0}, fault{"disk filled during commit", 1, f.committingLeader, 0})
	}
	kinds = append(kinds, fault{"NATS restarted", 1, f.allServers, syscall.SIGTERM}, fault{"NATS killed and restarted", 1, f.allServers, syscall.SIGKILL})
	if len(f.servers) > 1 {
		kinds = append(kinds, fault{"one NATS server of three killed", 1, f.oneServer, syscall.SIGKILL})
	}
	return kinds
}

// shuffled returns a deck of faults. The first has one of each kind, so that even a short run has all.
func (f *faultRun) shuffled(random *rand.Rand, first bool) (deck []fault) {
	for _, kind := range f.kinds() {
		if deck = append(deck, kind); !first {
			deck = append(deck, slices.Repeat([]fault{kind}, kind.share-1)...)
		}
	}
	random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

// inject leaves the victims dead or paused for up to twice the time after which others take over. The next fault does not wait for that.
func (f *faultRun) inject(ctx, working context.Context, random *rand.Rand, next fault) (hit bool, err error) {
	length, column := time.Duration(random.Int64N(int64(2*silence))), otherInside
	if next.signal == syscall.SIGKILL {
		column = killInside
	}
	t, err := next.aim(working, random, column)
	if errors.Is(err, context.Canceled) {
		return false, ctx.Err()
	} else if err != nil {
		return false, err
	}
	if next.signal == 0 {
		signalAll(t.held, syscall.SIGCONT)
		f.note(t, next, length)
		return true, f.fillDisk(ctx, t.victims[0], length)
	}
	for _, p := range t.victims {
		f.down.Store(p, true)
		p.Signal(next.signal)
	}
	if next.signal == syscall.SIGSTOP {
		signalAll(f.up(t.held), syscall.SIGCONT)
	} else {
		signalAll(t.held, syscall.SIGCONT)
		for _, p := range t.victims {
			if _, err := p.Wait(ctx); err != nil {
				return false, err
			}
		}
	}
	if hit = t.stage != commitStage || len(f.Commits()) > 0; hit {
		f.note(t, next, length)
	}
	f.healing.Go(func() error { return f.heal(t.victims, length) })
	return hit, nil
}

func (f *faultRun) heal(victims []*rig.Process, after time.Duration) error {
	time.Sleep(after)
	signalAll(victims, syscall.SIGCONT)
	err := start(victims...)
	for _, p := range victims {
		f.down.Delete(p)
	}
	return err
}

func signalAll(processes []*rig.Process, signal syscall.Signal) {
	for _, p := range processes {
		p.Signal(signal)
	}
}

func (f *faultRun) isDown(p *rig.Process) bool {
	_, down := f.down.Load(p)
	return down
}

func (f *faultRun) up(processes []*rig.Process) []*rig.Process {
	return slices.DeleteFunc(slices.Clone(processes), f.isDown)
}

func (f *faultRun) awaitUp(working context.Context, processes []*rig.Process, count int) error {
	return rig.Await(working, "victims to be back", func() bool { return len(f.up(processes)) >= count })
}

func (f *faultRun) note(t target, next fault, length time.Duration) {
	f.score.change(func() { f.score.struck[next.name]++ })
	where := ""
	if t.stage != "" {
		if where = " (in " + t.stage + ")"; t.column == rightAfter {
			where = " (right after " + t.stage + ")"
		}
		f.score.add(t.stage, t.column, 1)
	}
	f.log.Printf("%s: %s%s, for %s", t.victims[0].Name, next.name, where, length.Round(time.Millisecond))
}

// fillDisk goes on taking what the service frees, and wants it to say that it is not ready.
func (f *faultRun) fillDisk(ctx context.Context, serve *rig.Process, length time.Duration) error {
	for end := time.Now().Add(silence/2 + length); time.Now().Before(end); _ = bus.Sleep(ctx, silence/4) {
		if err := f.disk.Fill(); err != nil {
			return err
		}
	}
	if err := f.disk.Fill(); err != nil {
		return err
	} else if serve.Ready() {
		return errors.New("serve says that it is ready, though its disk is full")
	}
	return f.disk.Free()
}

// afterRemovals removes jobs, and aims at all that keep the queue.
func (f *faultRun) afterRemovals(working context.Context, _ *rand.Rand, _ int) (target, error) {
	victims := slices.Concat(f.coordinators, f.servers)
	if err := f.awaitUp(working, victims, len(victims)); err != nil {
		return target{}, err
	}
	// A removal that is cut short would leave it open whether the job should be there.
	return target{victims: victims}, bounded(context.WithoutCancel(working), f.ledger.removeSome)
}

// holdInStage waits for a stage that is due for a fault, and pauses the workers there, as a stage may last only
// milliseconds. Given the leader, it pauses that too, and also aims at the times when the leader works alone.
func (f *faultRun) holdInStage(working context.Context, column int, leader ...*rig.Process) (t target, tasks int, err error) {
	columnOf := func(run *stageRun) int {
		if run.finished() {
			return rightAfter
		}
		return column
	}
	fits := func(run *stageRun) bool { return len(run.open) > 0 || len(leader) > 0 }
	for {
		run, err := f.stages.await(working, func(run *stageRun) bool { return fits(run) && (f.anyStage || f.score.lacks(run.stage, columnOf(run))) })
		if err != nil {
			return t, 0, err
		}
		t.held = append(f.up(f.workers), leader...)
		signalAll(t.held, syscall.SIGSTOP)
		if run = f.stages.now(run); fits(run) && len(t.held) > 0 {
			t.stage, t.column = run.stage, columnOf(run)
			return t, len(run.open), nil
		}
		signalAll(t.held, syscall.SIGCONT)
	}
}

// busyWorker aims at a worker, or at all if only one task is out, since it does not show who has that.
func (f *faultRun) busyWorker(working context.Context, random *rand.Rand, column int) (target, error) {
	// With fewer, no tasks would run together.
	if err := f.awaitUp(working, f.workers, 2); err != nil {
		return target{}, err
	}
	t, tasks, err := f.holdInStage(working, column)
	if t.victims = t.held; err == nil && tasks > 1 {
		t.victims = []*rig.Process{t.held[random.IntN(len(t.held))]}
	}
	return t, err
}

func (f *faultRun) busyLeader(working context.Context, _ *rand.Rand, column int) (target, error) {
	leader, err := f.leader(working)
	if err != nil {
		return target{}, err
	}
	t, _, err := f.holdInStage(working, column, leader)
	t.victims = []*rig.Process{leader}
	return t, err
}

func (f *faultRun) committingLeader(working context.Context, _ *rand.Rand, column int) (target, error) {
	leader, err := f.leader(working)
	for err == nil && len(f.Commits()) == 0 {
		err = bus.Sleep(working, 2*time.Millisecond)
	}
	return target{victims: []*rig.Process{leader}, stage: commitStage, column: column}, err
}

func (f *faultRun) allServers(working context.Context, _ *rand.Rand, column int) (target, error) {
	if err := f.awaitUp(working, f.servers, len(f.servers)); err != nil {
		return target{}, err
	}
	t, _, err := f.holdInStage(working, column)
	t.victims = f.servers
	return t, err
}

func (f *faultRun) oneServer(working context.Context, random *rand.Rand, column int) (target, error) {
	t, err := f.allServers(working, random, column)
	t.victims = []*rig.Process{f.servers[random.IntN(len(f.servers))]}
	return t, err
}
