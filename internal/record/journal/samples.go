package journal

import (
	"slices"

	"longpole/internal/trace"
)

const (
	defineCode = 90 + iota
	defineBlocked
)

const (
	recordWords = 90 + iota
	recordCounters
	recordWeight
)

// usualSamplePeriod is taken for a journal that does not say.
const usualSamplePeriod trace.Ticks = 4e6

// sampling is what a thread's samples are made from.
type sampling struct {
	// addresses is the last sample's, and words lists what lies above the next one's if hasWords is set.
	addresses []uint64
	words     stackWords
	hasWords  bool
	// weight is the CPU time that a sample stands for.
	weight trace.Ticks

	// blocked has the samples that the recorder took from outside, which come ahead of the thread's own records.
	blocked      []sample
	blockedWords stackWords
	lastBlocked  stack

	// readings has the counters' totals that are yet to be emitted, and counted the latest.
	readings []counterReading
	counted  counterReading
}

// blockedRecord is a look at a thread that stood in the kernel. Its address is 0 if nothing has changed since the last.
type blockedRecord struct {
	thread  int
	clock   int64
	weight  trace.Ticks
	address uint64
	words   wordsRecord
	python  []uint64
}

func readBlocked(c *cursor) (r blockedRecord) {
	r.thread, r.clock, r.weight = c.upTo(maxThreads-1), int64(c.number()), readDuration(c)
	if r.address = c.number(); r.address != 0 {
		r.words, r.python = readWords(c), readAddresses(c, nil)
	}
	return r
}

func (t *thread) noteBlocked(r *blockedRecord) {
	if r.address != 0 {
		t.blockedWords.apply(r.words)
		t.lastBlocked = stack{}
		if addresses, found := t.j.callers(r.address, &t.blockedWords); found {
			if addresses = append(addresses, r.address); len(r.python) > 0 {
				addresses = slices.Concat(addresses, []uint64{0}, r.python)
			}
			t.lastBlocked = t.j.resolve(addresses)
		}
	}
	if t.lastBlocked.path != nil && !t.done {
		t.blocked = append(t.blocked, sample{t.j.ticks(r.clock), t.lastBlocked, r.weight, true})
	}
}

// takeBlocked moves the samples up to a time into the gap.
func (t *thread) takeBlocked(until trace.Ticks) {
	for ; len(t.blocked) > 0 && t.blocked[0].at <= until; t.blocked = t.blocked[1:] {
		if s := t.blocked[0]; s.at >= t.now {
			t.now = s.at
			t.sample(s)
		}
	}
}

func (t *thread) readSample(c *cursor) {
	t.addresses = readAddresses(c, t.addresses[:c.upTo(len(t.addresses))])
	addresses := t.addresses
	if t.hasWords && len(addresses) > 0 {
		if outer, found := t.j.callers(addresses[0], &t.words); found {
			addresses = append(outer, addresses...)
		}
	}
	t.hasWords = false
	t.sample(sample{t.now, t.j.resolve(addresses), t.weight, false})
}

// counterReading has a thread's totals.
type counterReading struct {
	at                   trace.Ticks
	cycles, instructions uint64
}

func (t *thread) readCounters(c *cursor) {
	t.counted = counterReading{t.now, t.counted.cycles + c.number(), t.counted.instructions + c.number()}
	if !c.bad {
		t.readings = append(t.readings, t.counted)
	}
}

// emitReadings puts those up to a time among the events, which a gap has held back.
func (t *thread) emitReadings(until trace.Ticks) {
	defs := &t.j.f.defs
	for len(t.readings) > 0 && t.readings[0].at <= until {
		r := t.readings[0]
		t.readings = t.readings[1:]
		t.put(trace.NewSample(r.at, defs.counter(trace.Counter{Name: trace.CyclesCounter, Cumulative: true}), float64(r.cycles), trace.NoStep))
		t.put(trace.NewSample(r.at, defs.counter(trace.Counter{Name: trace.InstructionsCounter, Cumulative: true}), float64(r.instructions), trace.NoStep))
	}
}
