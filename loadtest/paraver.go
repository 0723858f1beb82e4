package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"longpole/internal/testing/sim"
)

func (b *bench) paraver() error {
	a, err := b.withinBudget(settings{source: paraverRing{64, int64(b.scaled(1e9))}, memoryMiB: 1024})
	if err != nil {
		return err
	}
	peer, err := b.other(a.input, "awk -F: '{n+=NF}'", command{args: []string{"awk", "-F:", "{n+=NF}", a.Trace}})
	if err == nil {
		b.atMost(a.label, "time / `awk`'s", a.wall/peer.wall, 10)
	}
	return err
}

// paraverRing is a halo exchange on a ring with an allreduce in each step, and one slow rank, as Extrae writes it. It
// has callers but no hardware counters, which would make up most of the bytes and take no analysing.
type paraverRing struct {
	ranks int
	bytes int64
}

func (p paraverRing) label() string { return "Paraver ring" }
func (p paraverRing) name() string  { return fmt.Sprintf("paraver-%d-%d", p.ranks, p.bytes) }

// size counts what the file takes in events of OTF2's size.
func (p paraverRing) size() sim.Size { return sim.Size{Ranks: p.ranks, Events: p.bytes / 16} }

const paraverNames = `EVENT_TYPE
0 70000001 Caller at level 1
0 70000002 Caller at level 2
VALUES
3 main
4 exchange
5 converge
`

// ringWriter simulates a step at a time, and writes its records in the order of time.
type ringWriter struct {
	sim.Truth
	random *rand.Rand
	// now is where each rank's last call ended. All end a step at once.
	now                 []int64
	lateSender, waitNxN int64
	text                []byte
	records             []textRecord
}

type textRecord struct {
	time       int64
	start, end int
}

func (p paraverRing) write(dir string) (truth sim.Truth, err error) {
	w := &ringWriter{random: rand.New(rand.NewPCG(1, 1)), now: make([]int64, p.ranks)}
	w.Trace, w.Ranks = filepath.Join(dir, "ring.prv"), p.ranks
	w.Culprit = &sim.Culprit{Kinds: []string{"load-imbalance"}, CallPath: []string{"main", "exchange", "work before MPI_Irecv"}, Ranks: []int{p.ranks / 3}}
	file, err := os.Create(w.Trace)
	if err != nil {
		return truth, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	out := bufio.NewWriterSize(file, 1<<20)
	out.WriteString(w.header())
	for written := int64(0); written < p.bytes; written += int64(len(w.text)) {
		w.text, w.records = w.text[:0], w.records[:0]
		w.exchange()
		w.converge()
		slices.SortStableFunc(w.records, func(a, b textRecord) int { return cmp.Compare(a.time, b.time) })
		for _, r := range w.records {
			out.Write(w.text[r.start:r.end])
		}
		w.Events += int64(len(w.records))
	}
	err = errors.Join(out.Flush(), os.WriteFile(filepath.Join(dir, "ring.pcf"), []byte(paraverNames), 0o600))
	_, rewritten := file.WriteAt([]byte(w.header()), 0)
	w.Runtime, w.Totals = float64(w.now[0])/1e9, map[string]float64{"late_sender": float64(w.lateSender) / 1e9, "wait_nxn": float64(w.waitNxN) / 1e9}
	return w.Truth, errors.Join(err, rewritten)
}

// header has the same length whatever the time.
func (w *ringWriter) header() string {
	var tasks, world string
	for rank := range w.Ranks {
		tasks, world = tasks+",1:1", world+":"+strconv.Itoa(rank+1)
	}
	return fmt.Sprintf("#Paraver (01/01/2026 at 00:00):%016d_ns:1(%d):1:%[2]d(%s),1\nc:1:1:%[2]d%[4]s\n", w.now[0], w.Ranks, tasks[1:], world)
}

// Extrae's numbers.
const (
	pointToPoint, collective                   = 50000001, 50000002
	isend, irecv, waitAll, allReduce           = 3, 4, 6, 10
	running, waiting, sending, receiving       = 1, 8, 10, 11
	inCollective                               = 13
	inMain, inExchange, inConverge             = 3, 4, 5
	firstCaller, secondCaller                  = 70000001, 70000002
	sentSize, receivedSize, communicator       = 50100001, 50100002, 50100004
	callTime, flightTime, haloBytes      int64 = 700, 2000, 4096
)

func (w *ringWriter) record(kind byte, rank int, time int64, fields ...int64) {
	start := len(w.text)
	w.text = append(w.text, kind)
	for _, part := range [][]int64{{int64(rank + 1), 1, int64(rank + 1), 1, time}, fields} {
		for _, field := range part {
			w.text = strconv.AppendInt(append(w.text, ':'), field, 10)
		}
	}
	w.text = append(w.text, '\n')
	w.records = append(w.records, textRecord{time, start, len(w.text)})
}

// call writes the computation up to a call, and the call. events starts with its type and value.
func (w *ringWriter) call(rank int, enter, leave, state, caller int64, events ...int64) {
	w.record('1', rank, w.now[rank], enter, running)
	w.record('1', rank, enter, leave, state)
	w.record('2', rank, enter, append(events, firstCaller, caller, secondCaller, inMain)...)
	w.record('2', rank, leave, events[0], 0)
	w.now[rank] = leave
}

func (w *ringWriter) exchange() {
	// Both are indexed by rank, and then by 0 for the left neighbour and 1 for the right.
	posted, sent := make([][2]int64, w.Ranks), make([][2]int64, w.Ranks)
	for rank := range w.Ranks {
		work := 100_000 + w.random.Int64N(5000)
		if rank == w.Culprit.Ranks[0] {
			work *= 2
		}
		for side, gap := range []int64{work, 100} {
			w.call(rank, w.now[rank]+gap, w.now[rank]+gap+callTime, receiving, inExchange, pointToPoint, irecv)
			posted[rank][side] = w.now[rank]
		}
		for side := range 2 {
			sent[rank][side] = w.now[rank] + 100
			w.call(rank, sent[rank][side], sent[rank][side]+callTime, sending, inExchange, pointToPoint, isend)
		}
	}
	for rank := range w.Ranks {
		peers, enter := [2]int{(rank + w.Ranks - 1) % w.Ranks, (rank + 1) % w.Ranks}, w.now[rank]+100
		last := max(enter, sent[peers[0]][1], sent[peers[1]][0])
		w.call(rank, enter, last+flightTime, waiting, inExchange, pointToPoint, waitAll)
		for side, peer := range peers {
			at, task := sent[peer][1-side], int64(rank+1)
			w.record('3', peer, at, at+callTime, task, 1, task, 1, posted[rank][side], w.now[rank], haloBytes, int64(side))
		}
		w.lateSender, w.Messages = w.lateSender+last-enter, w.Messages+2
	}
}

func (w *ringWriter) converge() {
	const work = 1000
	last := slices.Max(w.now) + work
	for rank := range w.Ranks {
		w.waitNxN += last - w.now[rank] - work
		w.call(rank, w.now[rank]+work, last+flightTime, inCollective, inConverge, collective, allReduce, sentSize, 8, receivedSize, 8, communicator, 1)
	}
}
