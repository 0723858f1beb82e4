package bus

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"longpole/internal/cluster/scratch"
	"longpole/internal/job"
)

// version is that of the task and outcome messages. It also changes with the tables between stages,
// so that a worker of another release refuses a task. Adding a field does not change it.
const version = 4

// Task is one piece of a stage's work.
type Task struct {
	// Version is set by Run.
	Version int    `json:"version"`
	Job     string `json:"job"`
	// Stage is spelt like a job id.
	Stage string `json:"stage"`
	Index int    `json:"index"`
	// Orders points at the task's parameters.
	Orders scratch.Range `json:"orders"`
	// Inline is the content of their blob, if that was too short to store.
	Inline []byte `json:"inline,omitempty"`
	// Gang is set by RunTogether, and spelt like a job id.
	Gang string `json:"gang,omitempty"`
}

// LogFields identifies a task in a log.
func (t Task) LogFields() []zap.Field {
	return []zap.Field{zap.String("job", job.OfAttempt(t.Job)), zap.String("task", fmt.Sprintf("%s/%s/%d", t.Job, t.Stage, t.Index))}
}

// Outcome is what came of a task that succeeded.
type Outcome struct {
	Stage string
	Index int
	// Summary is what the handler returned.
	Summary []byte
	// CPU is the processor time of the handler's goroutine.
	CPU time.Duration
	// NATSBytes is the size of the task's message, its summary and its pages.
	NATSBytes int64
}

// Failure is the error of a task that failed. Its text is the handler's, unchanged.
type Failure struct {
	Stage   string
	Index   int
	Message string
}

func (f *Failure) Error() string { return f.Message }

// taskMessage is a task in the queue.
type taskMessage struct {
	Task
	// Run names the call of Run that awaits the outcome.
	Run string `json:"run"`
	// Try counts the earlier tries that returned an error.
	Try int `json:"try,omitempty"`
}

// check makes sure that a task's names can stand in subjects.
func (m taskMessage) check() error {
	if job.CheckID(m.Stage) != nil || job.CheckID(m.Run) != nil || m.Gang != "" && job.CheckID(m.Gang) != nil {
		return fmt.Errorf("a task cannot have the stage %q and the run %q", m.Stage, m.Run)
	}
	return job.CheckID(m.Job)
}

func (m taskMessage) outcomeSubject() string { return outcomeSubjects + m.Job + "." + m.Run }

// partHeader is the NATS header that holds a part as JSON.
const partHeader = "Longpole-Outcome"

// part describes one message of an outcome. The bodies, joined, are the summary, or the text of the failure.
type part struct {
	Version int    `json:"version"`
	Stage   string `json:"stage"`
	Index   int    `json:"index"`
	// Attempt keeps apart the parts from two workers that ran the same task.
	Attempt string `json:"attempt"`
	// Offset is where the body belongs among Size bytes.
	Offset int  `json:"offset"`
	Size   int  `json:"size"`
	Failed bool `json:"failed,omitempty"`
	// Try is the task's, and Tries how many its failure merits in all.
	Try       int           `json:"try,omitempty"`
	Tries     int           `json:"tries,omitempty"`
	CPU       time.Duration `json:"cpu_ns"`
	NATSBytes int64         `json:"nats_bytes"`
}

func (p part) message(subject string, body []byte) (*nats.Msg, error) {
	header, err := json.Marshal(p)
	return &nats.Msg{Subject: subject, Header: nats.Header{partHeader: {string(header)}}, Data: body}, err
}

func parsePart(header nats.Header) (p part, err error) {
	if err := json.Unmarshal([]byte(header.Get(partHeader)), &p); err != nil {
		return p, fmt.Errorf("a worker sent a malformed outcome: %w", err)
	}
	if p.Version != version {
		return p, fmt.Errorf("a worker sent an outcome of version %d, not %d; run the same longpole everywhere", p.Version, version)
	}
	return p, nil
}
