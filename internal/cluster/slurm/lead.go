package slurm

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"longpole/internal/cluster/bus"
)

const (
	helloSubject = "longpole.v1.step.hello"
	endSubject   = "longpole.v1.step.end"
	// The leader answers a hello with one of these.
	welcome, otherWork = "welcome", "other work"
	// leavingTime is how long the leader waits for the others to stop writing to its directory.
	leavingTime = 2 * time.Second
)

// invitation is the content of the private file.
type invitation struct {
	Addresses []string `json:"addresses"`
	Secret    string   `json:"secret"`
}

func (s *Step) invitationName() string { return "step-" + s.key + ".json" }

// Offer is what a task brings to the job.
type Offer struct {
	// Work identifies what the task was asked to do. Only tasks that agree on it work together.
	Work       string `json:"work"`
	Slots      int    `json:"slots"`
	TaskMemory int64  `json:"task_memory"`
}

type hello struct {
	Task int `json:"task"`
	Offer
}

// Leader is task 0's end of the cluster.
type Leader struct {
	step        *Step
	host        *bus.Host
	dir, secret string
}

// Lead starts NATS in dir, which must be a new scratch.WorkDir.
func (s *Step) Lead(dir string, log *zap.Logger) (*Leader, error) {
	secret := rand.Text()
	host, err := bus.StartHost(filepath.Join(dir, "nats"), s.ListenAddress(), secret, log)
	if err != nil {
		return nil, err
	}
	return &Leader{step: s, host: host, dir: dir, secret: secret}, nil
}

// Conn is the leader's connection.
func (l *Leader) Conn() *nats.Conn { return l.host.Conn() }

// Gather invites the other tasks, and waits until all have answered or its patience ends. It
// returns the sum of the slots and the least memory, own included, and the tasks that did not answer.
func (l *Leader) Gather(ctx context.Context, own Offer) (all Offer, absent []int, err error) {
	hellos, err := l.Conn().SubscribeSync(helloSubject)
	if err != nil {
		return own, nil, err
	}
	defer func() { _ = hellos.Unsubscribe() }() // It fails only if the connection has closed.
	path := filepath.Join(l.dir, l.step.invitationName())
	if err := errors.Join(l.Conn().Flush(), l.invite(path)); err != nil {
		return own, nil, fmt.Errorf("inviting the other tasks: %w", err)
	}
	// The next command of a script in the same step must not find it.
	defer func() { err = errors.Join(err, os.Remove(path)) }()

	waiting, cancel := context.WithTimeout(ctx, l.step.Patience)
	defer cancel()
	all, answered := own, map[int]bool{0: true}
	for len(answered) < l.step.Tasks {
		msg, err := hellos.NextMsgWithContext(waiting)
		if err != nil {
			break
		}
		var h hello
		if json.Unmarshal(msg.Data, &h) != nil || h.Work != own.Work {
			_ = msg.Respond([]byte(otherWork)) // A task that hears nothing asks again.
		} else if msg.Respond([]byte(welcome)) == nil && !answered[h.Task] {
			all.Slots, all.TaskMemory = all.Slots+h.Slots, min(all.TaskMemory, h.TaskMemory)
		}
		answered[h.Task] = true
	}
	for task := range l.step.Tasks {
		if !answered[task] {
			absent = append(absent, task)
		}
	}
	return all, absent, ctx.Err()
}

func (l *Leader) invite(path string) error {
	in := invitation{Secret: l.secret}
	for _, host := range l.step.hosts() {
		in.Addresses = append(in.Addresses, net.JoinHostPort(host, strconv.Itoa(l.host.Port())))
	}
	data, err := json.Marshal(in)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(l.dir))
}

// Close dismisses the other tasks and stops NATS.
func (l *Leader) Close() {
	if l.Conn().Publish(endSubject, nil) == nil {
		for deadline := time.Now().Add(leavingTime); l.host.Clients() > 0 && time.Now().Before(deadline); {
			time.Sleep(2 * time.Millisecond)
		}
	}
	l.host.Close()
}
