package journal

import "longpole/internal/trace"

const recordWindow = 45

// windowKinds is indexed by the recorder's enum window_event. A Missed is a test that an origin has yet to complete.
var windowKinds = [...]trace.Kind{trace.CollectiveEnd, trace.WindowSync, trace.WindowLock, trace.WindowUnlock, trace.WindowTransfer, trace.Missed}

func (t *thread) useWindow(c *cursor) {
	comm, peer := t.j.envelope(c)
	e := trace.Event{Time: t.now, Comm: comm, Peer: int32(peer), Kind: windowKinds[c.upTo(len(windowKinds)-1)]}
	first, second := c.number(), c.number()
	if !t.inside {
		c.fail()
	}
	if c.bad || comm == trace.NoComm {
		return
	}
	await := Await{Kind: e.Kind, Comm: comm, Peer: peer}
	if e.Kind == trace.Missed {
		await.Kind = trace.WindowSync
		t.call.await(await)
		return
	}
	t.loop.call.Open, t.loop.missed = false, false
	switch e.Kind {
	case trace.CollectiveEnd:
		e.Collective, await.Kind, await.Collective = trace.Fence, trace.CollectiveBegin, trace.Fence
		t.collective, t.call.Awaits = e, append(t.call.Awaits[:0], await)
		return
	case trace.WindowSync:
		if peer == trace.NoRank {
			return
		}
	case trace.WindowLock:
		e.Tag = uint32(min(first, trace.Exclusive))
		await.Tag = int64(e.Tag)
	default:
		e.Bytes, e.Received = int64(first), int64(second)
	}
	if e.Kind == trace.WindowLock || e.Kind == trace.WindowSync && !t.isPolling() {
		t.call.await(await)
	}
	t.add(e)
}
