package replay

import (
	"cmp"
	"math"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// node is a message or a collective, from its first mention until its last reader has passed. In other
// shards than its own it has proxies, in which arrived and reads count what has not yet been sent to it.
type node struct {
	key analysis.RecordKey
	// feeds is the node that this one contributes to, or analysis.NoNode.
	feeds analysis.RecordKey
	// needed and readers are 0 until a contributor and a reader has said.
	arrived, needed, reads, readers int32
	// owner is the first contributor, waiter the first of the blocked lanes, and asker the first of the shards that wait.
	owner, waiter, asker int32
	// times and mixed are slots of the pools, or none. Unless it is mixed, all traced variants have the first origin.
	times, mixed int32
	// expected counts the steps that are still to need a proxy.
	expected int32
	first    [1]origin
	peeked   bool
	// A proxy that is wanted has its node's times once it is answered.
	proxy, hasNews, wanted, asked, answered bool
}

func (n *node) complete() bool { return n.needed > 0 && n.arrived == n.needed }

// nodes holds the open nodes of a task's shards. When they outgrow their memory, those that nobody waits for go to disk.
type nodes struct {
	all      pool[node]
	clocks   pool[float64]
	mixtures pool[origin]
	askers   pool[asker]
	overflow flatmap.Map

	evicted        *table.DiskMap
	record         []int64
	limit, evictAt int
}

// nodeIndex finds most of the nodes that a lane names. It stays in the processor's cache while
// the lane and its neighbours run, where one hash table would scatter them.
type nodeIndex struct {
	// near holds slots plus one.
	near [nearNodes]int32
	// overflowed counts the lane's nodes whose entry was taken, and onDisk those that are evicted.
	overflowed, onDisk int32
}

const nearNodes = 13

func (r *runner) initNodes() {
	// A node with its entry in the overflow takes this much, beside its times.
	const nodeBytes, fewestNodes = 192, 64
	r.all.width, r.askers.width, r.clocks.width, r.mixtures.width = 1, 1, len(r.variants), len(r.traced)
	r.record = make([]int64, evictedWords+r.valueWords(len(r.traced)))
	r.evicted = table.NewDiskMap(r.shard.WS, len(r.record))
	r.limit = max(fewestNodes, int(r.shard.WS.Memory()/2)/(nodeBytes+8*len(r.variants)))
	r.evictAt = r.limit
}

func (r *runner) entry(key analysis.RecordKey) (*nodeIndex, *int32) {
	own := &r.lanes[r.places.Of[key.Lane()]].nodeIndex
	return own, &own.near[uint64(key.Number())%nearNodes]
}

// find returns the slot of a node of the task's shards, making one if need be.
func (r *runner) find(key analysis.RecordKey) int32 {
	own, entry := r.entry(key)
	if *entry != 0 && r.all.one(*entry-1).key == key {
		return *entry - 1
	}
	if own.overflowed > 0 {
		if slot := r.overflow.Get(int64(key)); slot != none {
			return int32(slot)
		}
	}
	slot := r.newNode(key)
	if *entry == 0 {
		*entry = slot + 1
	} else {
		own.overflowed++
		r.overflow.Put(int64(key), int64(slot))
	}
	if own.onDisk > 0 && r.evicted.Take(int64(key>>1), r.record) {
		own.onDisk--
		r.restore(r.all.one(slot))
	}
	return slot
}

func (r *runner) newNode(key analysis.RecordKey) int32 {
	slot := r.all.take()
	n := r.all.one(slot)
	*n = node{}
	n.key, n.feeds, n.owner, n.waiter, n.asker, n.times, n.mixed = key, analysis.NoNode, none, none, none, none, none
	return slot
}

func (r *runner) unindex(key analysis.RecordKey, slot int32) {
	if own, entry := r.entry(key); *entry == slot+1 {
		*entry = 0
	} else {
		own.overflowed--
		r.overflow.Take(int64(key))
	}
}

func (r *runner) free(slot int32) {
	n := r.all.one(slot)
	n.key = analysis.NoNode
	r.clocks.giveBack(n.times)
	r.mixtures.giveBack(n.mixed)
	r.all.giveBack(slot)
}

// originsOf says where a node's time came from: once for all traced variants, or for each.
func (r *runner) originsOf(n *node) []origin {
	if n.mixed == none {
		return n.first[:]
	}
	return r.mixtures.at(n.mixed)
}

// raise takes a node's times to the latest of its own and others.
func (r *runner) raise(n *node, times []float64, from []origin) {
	if n.mixed == none && len(r.traced) > 0 && (n.times != none || len(from) > 1) {
		n.mixed = r.mixtures.take()
		for i, origins := 0, r.mixtures.at(n.mixed); i < len(origins); i++ {
			origins[i] = n.first[0]
		}
	}
	origins := r.originsOf(n)
	if n.times == none {
		n.times = r.clocks.take()
		copy(r.clocks.at(n.times), times)
		copy(origins, from)
		return
	}
	own := r.clocks.at(n.times)
	for i, t := range r.traced {
		if other := &from[min(i, len(from)-1)]; times[t.variant] > own[t.variant] || times[t.variant] == own[t.variant] && other.before(&origins[i]) {
			origins[i] = *other
		}
	}
	for l, time := range times[:len(own)] {
		own[l] = max(own[l], time)
	}
}

// valueWords is the size of a node's value as words: the number of its origins, those, and its times.
func (r *runner) valueWords(origins int) int {
	return 1 + originWords*max(1, origins) + len(r.variants)
}

func (r *runner) packValue(words []int64, n *node) {
	origins := r.originsOf(n)
	words[0], words = int64(len(origins)), words[1:]
	for _, o := range origins {
		words[0], words[1], words[2], words = int64(o.lane), int64(o.at), o.jump, words[originWords:]
	}
	for l, time := range r.clocks.at(n.times) {
		words[l] = int64(math.Float64bits(time))
	}
}

// raiseByValue raises a node by what packValue wrote, and returns the words after that.
func (r *runner) raiseByValue(n *node, words []int64) []int64 {
	r.origins, words = slices.Grow(r.origins[:0], int(words[0]))[:words[0]], words[1:]
	for i := range r.origins {
		r.origins[i], words = origin{trace.Lane(words[0]), trace.Ticks(words[1]), words[2]}, words[originWords:]
	}
	for l, word := range words[:len(r.times)] {
		r.times[l] = math.Float64frombits(uint64(word))
	}
	r.raise(n, r.times, r.origins)
	return words[len(r.times):]
}

// evictedWords is how many words come before the value in a node on disk.
const evictedWords = 6

func (r *runner) evict() {
	var idle []int32
	for slot := range r.all.made {
		if n := r.all.one(slot); n.key != analysis.NoNode && !n.proxy && n.waiter == none && n.asker == none {
			idle = append(idle, slot)
		}
	}
	slices.SortFunc(idle, func(a, b int32) int { return cmp.Compare(r.all.one(a).key, r.all.one(b).key) })
	for _, slot := range idle {
		n := r.all.one(slot)
		w := r.evicted.Add(int64(n.key >> 1))
		w[0], w[1], w[2], w[3], w[4], w[5] = int64(n.feeds), int64(n.arrived), int64(n.needed), int64(n.reads), int64(n.readers), int64(n.owner)
		if n.arrived > 0 {
			r.packValue(w[evictedWords:], n)
		}
		own, _ := r.entry(n.key)
		own.onDisk++
		r.unindex(n.key, slot)
		r.free(slot)
	}
	// What is left may be most of the limit.
	r.evictAt = max(r.limit, r.all.inUse()+r.limit/2)
}

func (r *runner) restore(n *node) {
	w := r.record
	n.feeds, n.arrived, n.needed, n.reads, n.readers, n.owner = analysis.RecordKey(w[0]), int32(w[1]), int32(w[2]), int32(w[3]), int32(w[4]), int32(w[5])
	if n.arrived > 0 {
		r.raiseByValue(n, w[evictedWords:])
	}
}
