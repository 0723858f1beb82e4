package slurm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"longpole/internal/cluster/scratch"
)

const (
	connectTime = 10 * time.Second
	// A leader whose node has died closes no connection. It is given up after so many unanswered pings.
	pingInterval, maxPings = 10 * time.Second, 6
)

var (
	// ErrOtherWork means that the leader was given another job, so this task must do its own alone.
	ErrOtherWork = errors.New("task 0 has other work")
	// ErrLeaderLost means that the leader went without a word.
	ErrLeaderLost = errors.New("task 0 was killed or cannot be reached any more, and the analysis ends with it")
)

// Follower is another task's end of the cluster.
type Follower struct {
	// Dir is the leader's directory, as this node sees it.
	Dir  string
	Conn *nats.Conn

	ended  chan *nats.Msg
	closed chan struct{}
}

// Follow looks under the scratch directory until it finds the leader.
func (s *Step) Follow(ctx context.Context, scratchDir string, offer Offer) (*Follower, error) {
	deadline := time.Now().Add(s.Patience)
	var refusal error
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		parent, dirs, err := scratch.WorkDirs(scratchDir)
		if err != nil {
			return nil, err
		}
		for _, dir := range dirs {
			// Only its owner can put a file in such a directory.
			data, err := os.ReadFile(filepath.Join(dir, s.invitationName()))
			var in invitation
			if err != nil || json.Unmarshal(data, &in) != nil || len(in.Addresses) == 0 {
				continue
			}
			f, err := s.join(ctx, in, offer)
			if err == nil {
				f.Dir = dir
				return f, nil
			}
			if errors.Is(err, ErrOtherWork) {
				return nil, err
			}
			// The file may be that of a run that was killed.
			refusal = fmt.Errorf("task %d on %s cannot reach task 0 at %s: %w", s.Task, s.Node, strings.Join(in.Addresses, " or "), err)
		}
		if time.Now().After(deadline) {
			return nil, s.giveUp(parent, refusal)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
}

func (s *Step) giveUp(dir string, refusal error) error {
	if refusal != nil {
		return refusal
	}
	return fmt.Errorf("task %d on %s saw no sign of task 0 in %s within %v: all tasks must run longpole, with --scratch on a file system that all their nodes share",
		s.Task, s.Node, dir, s.Patience)
}

func (s *Step) join(ctx context.Context, in invitation, offer Offer) (_ *Follower, err error) {
	f := &Follower{ended: make(chan *nats.Msg, 1), closed: make(chan struct{})}
	f.Conn, err = nats.Connect(strings.Join(in.Addresses, ","), nats.Token(in.Secret), nats.DontRandomize(), nats.NoReconnect(),
		nats.Timeout(min(connectTime, s.Patience)), nats.PingInterval(pingInterval), nats.MaxPingsOutstanding(maxPings),
		nats.ClosedHandler(func(*nats.Conn) { close(f.closed) }),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})) // What matters fails a request.
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			f.Conn.Close()
		}
	}()
	if _, err := f.Conn.ChanSubscribe(endSubject, f.ended); err != nil {
		return nil, err
	}
	greeting, err := json.Marshal(hello{s.Task, offer})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTime)
	defer cancel()
	answer, err := f.Conn.RequestWithContext(ctx, helloSubject, greeting)
	if err != nil {
		return nil, err
	}
	if string(answer.Data) != welcome {
		return nil, ErrOtherWork
	}
	return f, nil
}

// Serve runs work until the leader dismisses this task, which is no error however the job has ended.
func (f *Follower) Serve(ctx context.Context, work func(context.Context) error) error {
	defer f.Conn.Close()
	working, stop := context.WithCancel(ctx)
	defer stop()
	worked := make(chan error, 1)
	go func() { worked <- work(working) }()
	var err error
	select {
	case <-f.ended:
		stop()
		<-worked
		return nil
	case <-f.closed:
		stop()
		<-worked
	case err = <-worked:
	}
	switch {
	case len(f.ended) > 0:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case f.Conn.IsClosed():
		return ErrLeaderLost
	}
	return err
}
