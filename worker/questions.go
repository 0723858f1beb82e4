package worker

import (
	"context"
	"fmt"

	"longpole/internal/trace"
)

// answerer answers one kind of question from a trace, whose clocks are as recorded. It should take well under
// a second and a few tens of MiB. The payload comes from a user, and the reply may have up to 16 MiB.
type answerer func(ctx context.Context, tr trace.Trace, payload []byte) (reply []byte, err error)

// answerers is filled by init functions, by the name of the question.
var answerers = map[string]answerer{}

// Answer answers a question in this process, as a worker would for a service.
func Answer(ctx context.Context, tr trace.Trace, name string, payload []byte) ([]byte, error) {
	answer, known := answerers[name]
	if !known {
		return nil, fmt.Errorf("this worker knows no question %q: run the same version of longpole everywhere", name)
	}
	return answer(ctx, tr, payload)
}
