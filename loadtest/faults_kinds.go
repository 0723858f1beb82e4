package main

import (
	"context"
	"math/rand/v2"
	"syscall"
	"time"

	"longpole/internal/cluster/bus"
	"longpole/internal/testing/rig"
)

// A fault is something that happens to some processes, and is then undone.
type fault struct {
	name string
	// aim waits for the moment, and returns the victims. It returns an error if the jobs end first.
	aim    func(working context.Context, random *rand.Rand) ([]*rig.Process, error)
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
		{name: "NATS restarted", aim: f.allServers, signal: syscall.SIGTERM},
		{name: "NATS killed and restarted", aim: f.allServers, signal: syscall.SIGKILL},
	}
	if len(f.servers) > 1 {
		kinds = append(kinds, fault{name: "one NATS server of three killed", aim: f.oneServer, signal: syscall.SIGKILL})
	}
	return kinds
}

// inject leaves the victims dead or paused for up to twice the time after which others take over.
func (f *faultRun) inject(ctx, working context.Context, random *rand.Rand, next fault) (hit bool, err error) {
	length := time.Duration(random.Int64N(int64(2 * silence)))
	victims, err := next.aim(working, random)
	if err != nil || working.Err() != nil {
		return false, ctx.Err()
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
		f.struck[next.name]++
		f.log.Printf("%s: %s, for %s", victims[0].Name, next.name, length.Round(time.Millisecond))
	}
	_ = bus.Sleep(ctx, length)
	for _, p := range victims {
		p.Signal(syscall.SIGCONT)
	}
	return hit, start(victims...)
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
