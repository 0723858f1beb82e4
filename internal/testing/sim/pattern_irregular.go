package sim

import (
	"fmt"
	"math"
	"slices"

	"longpole/internal/job"
	"longpole/internal/trace"
)

// masterWorker has rank 0 hand out tasks. It merges each result before it answers,
// which takes so long that it can keep only a third of the workers busy.
func masterWorker(p *Program, size Size) {
	const (
		tagResult, tagTask, tagStop = 1, 2, 3
		noResult                    = -1
		mergeTime                   = 30 * Microsecond
		eventsPerTask               = 16
	)
	var (
		dispatch = Function("dispatch", "master.c", 18)
		merge    = Function("merge_result", "master.c", 66)
		serve    = Function("serve", "worker.c", 15)
		evaluate = Function("evaluate", "worker.c", 49)
	)
	tasks := size.Ranks * size.steps(eventsPerTask)
	taskTime := mergeTime * trace.Ticks(size.Ranks-1) / 3
	p.Masters = 1
	p.Culprit = &Culprit{
		Kinds: []string{"master-bottleneck"}, CallPath: names(mainFunction, dispatch, merge), Ranks: []int{0},
		Fix: job.WhatIf{Speedups: []job.Speedup{{Region: merge.Name(), Factor: 4}}},
	}
	master := func(r *Rank) {
		for next, stopped := 0, 0; stopped < r.Size()-1; {
			result := r.Recv(Message{Peer: Any, Tag: tagResult})
			if result.Value != noResult {
				r.Work(merge, Jitter(mergeTime, noise, size.Seed, result.Value, 0))
			}
			if next < tasks {
				r.Send(Message{Peer: result.Peer, Tag: tagTask, Bytes: 256, Value: next})
				next++
			} else {
				r.Send(Message{Peer: result.Peer, Tag: tagStop})
				stopped++
			}
		}
	}
	worker := func(r *Rank) {
		r.Send(Message{Tag: tagResult, Value: noResult})
		for task := r.Recv(Message{Tag: Any}); task.Tag == tagTask; task = r.Recv(Message{Tag: Any}) {
			r.Work(evaluate, Jitter(taskTime, 0.2, size.Seed, task.Value, 1))
			r.Send(Message{Tag: tagResult, Bytes: 2 << 10, Value: task.Value})
		}
	}
	p.Main = func(r *Rank) {
		if r.ID() == 0 {
			r.Enter(dispatch)
			master(r)
		} else {
			r.Enter(serve)
			worker(r)
		}
		r.Leave()
	}
}

// graph exchanges messages of many sizes with a varying number of neighbours, and
// reduces every fourth step. Ranks sit on a ring in random order, each joined to the
// next and to some more nearby. A few ranks have more contacts to search.
func graph(p *Program, size Size) {
	const reach, density = 12, 0.2
	rankAt := size.shuffledRanks()
	placeOf := make([]int, size.Ranks)
	for place, rank := range rankAt {
		placeOf[rank] = place
	}
	var slow []int
	for _, place := range every(0, max(16, size.Ranks/3+1), size.Ranks) {
		slow = append(slow, rankAt[place])
	}
	slices.Sort(slow)
	var (
		iterate  = Function("iterate", "mesh.cpp", 210)
		assemble = Function("assemble", "elements.cpp", 77)
		exchange = Function("update_ghosts", "ghosts.cpp", 35)
		contacts = imbalance{Function("search_contacts", "contact.cpp", 164), 150 * Microsecond, 900 * Microsecond, slow}
	)
	contacts.plant(p, iterate)
	// edges lists what a rank sends. Opposite ends of an edge have tags that differ in the last bit.
	edges := func(rank int) (sends []Message) {
		for distance := 1; distance <= min(reach, size.Ranks-1); distance++ {
			place := placeOf[rank]
			ahead, behind := (place+distance)%size.Ranks, (place+size.Ranks-distance)%size.Ranks
			for side, edge := range [][2]int{{place, ahead}, {behind, behind}} {
				if from, peer := edge[0], rankAt[edge[1]]; distance == 1 || Uniform(size.Seed, from, distance) < density {
					bytes := int64(math.Exp2(8 + 9*Uniform(size.Seed, from, distance, 0)))
					sends = append(sends, Message{Peer: peer, Tag: 2*distance + side, Bytes: bytes})
				}
			}
		}
		return sends
	}
	ends := 0
	for rank := range size.Ranks {
		ends += len(edges(rank))
	}
	steps := size.steps(11 + 8*float64(ends)/float64(size.Ranks))
	p.Main = func(r *Rank) {
		sends := edges(r.ID())
		for step := range steps {
			r.Enter(iterate)
			r.Work(assemble, r.Jitter(Millisecond, noise, step))
			contacts.work(r, step)
			r.Enter(exchange)
			for _, m := range sends {
				r.Irecv(Message{Peer: m.Peer, Tag: m.Tag ^ 1})
			}
			for _, m := range sends {
				r.Isend(m)
			}
			r.Waitall()
			r.Leave()
			r.Leave()
			if step%4 == 3 {
				r.Allreduce(World, 8)
			}
		}
	}
}

// ensemble runs members side by side, each on a communicator of interleaved ranks in
// which everyone talks to everyone in turn. Every eighth step, the members' first
// ranks pass a message on and all reduce. One rank's chemistry is stiffer.
func ensemble(p *Program, size Size) {
	members := int(math.Sqrt(float64(size.Ranks)))
	var (
		advance   = Function("advance", "model.f90", 58)
		dynamics  = Function("dynamics", "dynamics.f90", 9)
		chemistry = imbalance{Function("chemistry", "chemistry.f90", 311), 200 * Microsecond, 800 * Microsecond, size.shuffledRanks()[:1]}
	)
	chemistry.plant(p, advance)
	var comms []Comm
	for i := range members {
		comms = append(comms, p.AddComm(fmt.Sprint("member ", i), every(i, members, size.Ranks)))
	}
	steps := size.steps(20.5)
	p.Main = func(r *Rank) {
		member, position := r.ID()%members, r.ID()/members
		comm, n := comms[member], (size.Ranks-member+members-1)/members
		swap := func(c Comm, from, to int) {
			r.Irecv(Message{Peer: from, Comm: c})
			r.Isend(Message{Peer: to, Comm: c, Bytes: 16 << 10})
			r.Waitall()
		}
		for step := range steps {
			shift := 1 + int(Uniform(size.Seed, step)*float64(n-1))
			r.Enter(advance)
			r.Work(dynamics, r.Jitter(Millisecond, noise, step))
			chemistry.work(r, step)
			swap(comm, member+(position+n-shift)%n*members, member+(position+shift)%n*members)
			r.Allreduce(comm, 8)
			r.Leave()
			if step%8 == 7 {
				if position == 0 && members > 1 {
					swap(World, (member+members-1)%members, (member+1)%members)
				}
				r.Allreduce(World, 8)
			}
		}
	}
}
