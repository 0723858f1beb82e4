package live

import (
	"testing"

	"longpole/internal/trace"
)

func TestNothingIsKeptForARankThatIsNotRecorded(t *testing.T) {
	p := newPairing(&trace.Definitions{
		Processes: make([]trace.Process, 2), Comms: []trace.Comm{{}}, Groups: []trace.Group{trace.NewGroup([]trace.Rank{0, 1})},
	}, 1)
	p.absent[1] = true
	caller := &thread{rank: &rank{collectives: map[series]int64{}}}
	for _, e := range []trace.Event{{Kind: trace.Send, Peer: 1, Tag: 1}, {Kind: trace.Receive, Peer: 1}, {Kind: trace.CollectiveEnd, Collective: trace.Barrier}} {
		c := &call{thread: caller, traits: trace.Communication | trace.AwaitsReceiver, missing: 1}
		p.note(c, &e)
		p.leave(c)
	}
	if ready := p.ready(0, false); len(ready) != 3 || len(p.channels)+len(p.instances) > 0 {
		t.Errorf("%d calls are ready, and %d channels and %d collectives are kept", len(ready), len(p.channels), len(p.instances))
	}
}
