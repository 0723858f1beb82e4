package job

import "time"

// State is where a job is in its life.
type State string

// The states. A running job is queued again if its coordinator stops; the last three are final.
const (
	Queued    State = "queued"
	Running   State = "running"
	Done      State = "done"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Ended reports whether the state is final.
func (s State) Ended() bool { return s == Done || s == Failed || s == Cancelled }

// Ticket is what a service knows of a job besides its request. It is stored with the result.
type Ticket struct {
	// Owner is empty for a job that `analyze` stored, which only administrators see.
	Owner          string            `json:"owner"`
	Name           string            `json:"name,omitempty"`
	Labels         map[string]string `json:"labels,omitempty"`
	IdempotencyKey string            `json:"idempotency_key,omitempty"`
	// TraceDigest tells the trace that came with the key from any other. See source.Opener.Digest.
	TraceDigest string    `json:"trace_digest,omitempty"`
	Submitted   time.Time `json:"submitted"`
	Started     time.Time `json:"started,omitzero"`
	Finished    time.Time `json:"finished,omitzero"`
	// Attempts counts how often the job was started.
	Attempts int `json:"attempts,omitempty"`
}

// Status is a job as its owner sees it. Its maps and pointers are shared: do not change them.
type Status struct {
	Version int    `json:"version"`
	ID      string `json:"job"`
	State   State  `json:"state"`
	Ticket
	Request  Request  `json:"request"`
	Progress Progress `json:"progress"`
	// Error says why a job failed.
	Error string `json:"error,omitempty"`
	// Result is set once the job is done.
	Result *Headline `json:"result,omitempty"`
}

// Headline is what a list shows of a result.
type Headline struct {
	Ranks   int     `json:"ranks"`
	Events  int64   `json:"events"`
	Runtime float64 `json:"runtime"`
	// Fingerprint is that of the trace, if the job has one.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Command is the one that was recorded, if that is known.
	Command []string `json:"command,omitempty"`
	// Predicted is set for a what-if job.
	Predicted *float64 `json:"predicted,omitempty"`
	// Finding is the title of the best finding.
	Finding string `json:"finding,omitempty"`
}

// Principal is who asks a service for something.
type Principal struct {
	// Name must pass CheckOwner.
	Name  string
	Admin bool
}

// Sees reports whether p may see, cancel and remove the jobs of an owner.
func (p Principal) Sees(owner string) bool { return p.Admin || (owner != "" && owner == p.Name) }
