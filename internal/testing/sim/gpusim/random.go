package gpusim

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

// Features says what a random program may have besides kernels, copies, graphs, events and communication kernels.
type Features struct {
	// HostQueue allows offloaded work, and HostCalls communication on the host.
	HostQueue, HostCalls bool
	// Orders allows default and blocking streams.
	Orders bool
	// UnevenTransfers lets the members of a collective or a message end far apart.
	UnevenTransfers bool
}

// Random makes a program that does not deadlock. Its ranges are named "range 1" to "range 3" by their depth,
// its kernels "kernel 0" to "kernel 2", and its work on the host "work 0" to "work 2".
func Random(seed uint64, f Features) Program {
	random := rand.New(rand.NewPCG(seed, 0))
	p := Program{Ranks: 2 + random.IntN(4), Streams: make([]Stream, 1+random.IntN(4)), Seed: seed}
	if f.Orders && random.IntN(2) == 0 {
		for i := range p.Streams {
			p.Streams[i].Order = []trace.StreamOrder{trace.Independent, trace.BlockingStream, trace.BlockingStream}[random.IntN(3)]
		}
		p.Streams[0].Order = trace.DefaultStream
	}
	if last := len(p.Streams) - 1; last > 1 && random.IntN(3) == 0 {
		p.Streams[last].Device = 1
	}
	for size := 2; size < p.Ranks; size++ {
		p.Groups = append(p.Groups, slices.Sorted(slices.Values(random.Perm(p.Ranks)[:size])))
	}
	length := 5 + random.IntN(60)
	p.Main = func(h *Host) {
		g := generator{Host: h, Features: f, shared: rand.New(rand.NewPCG(seed, 1)), own: rand.New(rand.NewPCG(seed, uint64(2+h.rank)))}
		h.In("main", func() {
			g.block(1, length)
			h.Await(h.offloaded)
		})
	}
	return p
}

// generator runs one rank's part of a random program. All ranks draw the same from shared, so they communicate in one order.
type generator struct {
	*Host
	Features
	shared, own *rand.Rand
}

func (g generator) block(depth, length int) {
	for range length {
		switch choice := g.shared.IntN(20); {
		case choice < 2 && depth <= 3:
			g.In(fmt.Sprint("range ", depth), func() { g.block(depth+1, g.shared.IntN(8)) })
		case choice == 2 && g.HostQueue && g.thread == 0:
			g.Await(g.Offload("autograd::engine::evaluate_function: Backward", func(worker *Host) {
				g.on(worker).block(depth, g.shared.IntN(8))
			}))
		case choice == 3 && g.HostQueue && g.HostCalls && g.thread == 0:
			g.Offload("background", func(worker *Host) { g.on(worker).collective(true) })
		case choice < 6:
			g.collective(choice == 4 && g.HostCalls)
		case choice < 8:
			g.message(choice == 6 && g.HostCalls && g.thread == 0)
		default:
			g.local()
		}
	}
}

func (g generator) on(h *Host) generator {
	g.Host = h
	return g
}

func (g generator) time() trace.Ticks {
	return g.Jitter([]trace.Ticks{10, 100, 400}[g.own.IntN(3)]*sim.Microsecond, 0.9)
}

// transferTime must be drawn by all ranks.
func (g generator) transferTime() trace.Ticks {
	if g.UnevenTransfers {
		return g.time()
	}
	return 2 * trace.Ticks(1000+g.shared.IntN(200_000))
}

func (g generator) stream() int { return g.own.IntN(len(g.last)) }

func (g generator) collective(onHost bool) {
	group, d := g.shared.IntN(len(g.r.defs.Groups)), g.transferTime()
	switch _, member := g.r.defs.Groups[group].Position(trace.Rank(g.rank)); {
	case member && onHost:
		g.HostAllReduce(group, d)
	case member:
		g.AllReduce(g.stream(), group, d)
	}
}

func (g generator) message(onHost bool) {
	pair, stream, d := g.shared.Perm(g.r.program.Ranks), len(g.last)-1, g.transferTime()
	switch from, to := pair[0], pair[1]; {
	case g.rank == from && onHost:
		g.HostSend(to, d)
	case g.rank == to && onHost:
		g.HostReceive(from, d)
	case g.rank == from:
		g.Send(stream, to, d)
	case g.rank == to:
		g.Receive(stream, from, d)
	}
}

func (g generator) local() {
	number := g.own.IntN(3)
	switch choice := g.own.IntN(24); {
	case choice < 7:
		g.Kernel(g.stream(), fmt.Sprint("kernel ", number), g.time())
	case choice < 10:
		g.Work(fmt.Sprint("work ", number), g.time())
	case choice < 13:
		g.Record(number, g.stream())
	case choice < 18:
		g.useEvent(number, choice == 13)
	case choice == 18:
		nodes := make([]Node, 1+g.own.IntN(4))
		for i := range nodes {
			nodes[i] = Node{g.stream(), fmt.Sprint("kernel ", i%3), g.time()}
		}
		g.Graph(nodes...)
	case choice == 19:
		g.Copy(g.stream(), g.time())
	case choice == 20:
		g.BlockingCopy(g.stream(), g.time())
	case choice == 21:
		g.SyncDevice()
	default:
		g.SyncStream(g.stream())
	}
}

// useEvent records it first if it is new, or else its record could have come before the trace.
func (g generator) useEvent(event int, blocks bool) {
	if _, recorded := g.events[event]; !recorded {
		g.Record(event, g.stream())
	}
	if blocks {
		g.SyncEvent(event)
	} else {
		g.StreamWait(g.stream(), event)
	}
}
