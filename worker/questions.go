package worker

import (
	"context"
	"fmt"

	"longpole/internal/trace"
	"longpole/internal/view/timeline"
)

var timelines = timeline.NewAnswerer()

// Forget frees what Answer has kept of a trace.
func Forget(tr trace.Trace) { timelines.Forget(tr) }

// Answer answers a question from a trace, whose clocks are as recorded. It should take well under a second
// and a few tens of MiB. The payload comes from a user, and the reply may have up to 16 MiB.
func Answer(ctx context.Context, tr trace.Trace, name string, payload []byte) ([]byte, error) {
	if name != timeline.Question {
		return nil, fmt.Errorf("this worker knows no question %q: run the same version of longpole everywhere", name)
	}
	return timelines.Answer(ctx, tr, payload)
}
