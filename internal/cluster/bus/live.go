package bus

import (
	"encoding/json"
	"regexp"
	"slices"

	"github.com/nats-io/nats.go"

	"longpole/internal/result"
)

// LivePublisher sends the updates of one running program.
type LivePublisher struct {
	// Subject goes on with "window" for every update, and with "deadlock" for the first that shows one.
	Subject    string
	conn       *nats.Conn
	deadlocked bool
}

var notInToken = regexp.MustCompile(`[^\w@-]`)

// NewLivePublisher takes a valid owner, and any text as the run's name.
func NewLivePublisher(conn *nats.Conn, owner, run string) *LivePublisher {
	return &LivePublisher{Subject: LiveSubjects + owner + "." + notInToken.ReplaceAllString(run, "_"), conn: conn}
}

// Publish leaves out the points of the user's metrics if the message would be too large with them.
func (p *LivePublisher) Publish(u *result.Update) error {
	encoded, err := json.Marshal(u)
	if err == nil && int64(len(encoded)) > p.conn.MaxPayload() {
		lighter := *u
		lighter.Metrics = slices.Clone(u.Metrics)
		for i := range lighter.Metrics {
			lighter.Metrics[i].Steps, lighter.Metrics[i].Ranks = nil, nil
		}
		encoded, err = json.Marshal(lighter)
	}
	if err != nil {
		return err
	}
	deadlocked := u.Stall != nil && len(u.Stall.Deadlocked) > 0
	if deadlocked && !p.deadlocked {
		if err := p.conn.Publish(p.Subject+".deadlock", encoded); err != nil {
			return err
		}
	}
	p.deadlocked = deadlocked
	if err := p.conn.Publish(p.Subject+".window", encoded); err != nil || !u.Last {
		return err
	}
	return p.conn.FlushTimeout(requestTimeout)
}
