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
	// aim waits for the moment, and returns the victims. It returns an error if the jobs end first.
	aim func(working context.Context, random *rand.Rand) ([]*rig.Process, error)
	// signal is 0 for a fault that fills the disk instead.
	signal syscall.Signal
	// hit, if set, says whether the fault came at the moment that it was meant to.
	hit func() bool
}

func (f *faultRun) kinds() []fault {
	kinds := []fault{
		{name: "worker killed", aim: f.busyWorker, signal: syscall.SIGKILL},
		{name: "worker paused", aim: f.busyWorker, signal: syscall.SIGSTOP},
		{name: "worker terminated", aim: f.busyWorker, signal: syscall.SIGTERM},
		{name: "coordinator killed", aim: f.busyLeader, signal: syscall.SIGKILL},
		{name: "coordinator paused", aim: f.busyLeader, signal: syscall.SIGSTOP},
		{name: "coordinator terminated", aim: f.busyLeader, signal: syscall.SIGTERM},
		{name: "coordinator killed during commit", aim: f.committingLeader, signal: syscall.SIGKILL, hit: func() bool { return len(f.Commits()) > 0 }},
		{name: "jobs removed, then NATS and coordinator killed", aim: f.afterRemovals, signal: syscall.SIGKILL},
	}
	if f.serve {
		return append(kinds, fault{name: "disk filled", aim: f.busyLeader}, fault{name: "disk filled during commit", aim: f.committingLeader})
	}
	kinds = append(kinds, fault{name: "NATS restarted", aim: f.allServers, signal: syscall.SIGTERM},
		fault{name: "NATS killed and restarted", aim: f.allServers, signal: syscall.SIGKILL})
	if len(f.servers) > 1 {
		kinds = append(kinds, fault{name: "one NATS server of three killed", aim: f.oneServer, signal: syscall.SIGKILL})
	}
	return kinds
}

// inject leaves the victims dead or paused for up to twice the time after which others take over.
func (f *faultRun) inject(ctx, working context.Context, random *rand.Rand, next fault) (hit bool, err error) {
	length := time.Duration(random.Int64N(int64(2 * silence)))
	victims, err := next.aim(working, random)
	if errors.Is(err, context.Canceled) {
		return false, ctx.Err()
	} else if err != nil {
		return false, err
	}
	if next.signal == 0 {
		f.note(victims[0], next, length)
		return true, f.fillDisk(ctx, victims[0], length)
	}
	for _, p := range victims {
		p.Signal(next.signal)
	}
	for _, p := range victims {
		if next.signal == syscall.SIGSTOP {
			continue
		}
		if _, err := p.Wait(ctx); err != nil {
			return false, err
		}
	}
	if hit = next.hit == nil || next.hit(); hit {
		f.note(victims[0], next, length)
	}
	_ = bus.Sleep(ctx, length)
	for _, p := range victims {
		p.Signal(syscall.SIGCONT)
	}
	return hit, start(victims...)
}

func (f *faultRun) note(victim *rig.Process, next fault, length time.Duration) {
	f.struck[next.name]++
	f.log.Printf("%s: %s, for %s", victim.Name, next.name, length.Round(time.Millisecond))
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

// afterRemovals removes jobs, and returns all that keep the queue.
func (f *faultRun) afterRemovals(working context.Context, random *rand.Rand) ([]*rig.Process, error) {
	if _, err := f.busyWorker(working, random); err != nil {
		return nil, err
	}
	// A removal that is cut short would leave it open whether the job should be there.
	return slices.Concat(f.coordinators, f.servers), bounded(context.WithoutCancel(working), f.ledger.removeSome)
}

// busyWorker waits for one of the next few tasks to be done, and returns the worker that did it.
func (f *faultRun) busyWorker(working context.Context, random *rand.Rand) ([]*rig.Process, error) {
	const mostTasks = 30
	counts, left := make([]int, len(f.workers)), 1+random.IntN(mostTasks)
	for i, p := range f.workers {
		counts[i] = p.Count("task done")
	}
	for bus.Sleep(working, 2*time.Millisecond) == nil {
		for i, p := range f.workers {
			done := p.Count("task done")
			if left, counts[i] = left-(done-counts[i]), done; left <= 0 {
				return []*rig.Process{p}, nil
			}
		}
	}
	return nil, working.Err()
}

func (f *faultRun) busyLeader(working context.Context, random *rand.Rand) ([]*rig.Process, error) {
	if _, err := f.busyWorker(working, random); err != nil {
		return nil, err
	}
	leader, err := f.leader(working)
	return []*rig.Process{leader}, err
}

func (f *faultRun) committingLeader(working context.Context, random *rand.Rand) ([]*rig.Process, error) {
	victims, err := f.busyLeader(working, random)
	for err == nil && len(f.Commits()) == 0 {
		err = bus.Sleep(working, time.Millisecond)
	}
	return victims, err
}

func (f *faultRun) allServers(working context.Context, random *rand.Rand) ([]*rig.Process, error) {
	_, err := f.busyWorker(working, random)
	return f.servers, err
}

func (f *faultRun) oneServer(working context.Context, random *rand.Rand) ([]*rig.Process, error) {
	victim := f.servers[random.IntN(len(f.servers))]
	_, err := f.busyWorker(working, random)
	return []*rig.Process{victim}, err
}
