package paraver_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "longpole/internal/format/split/splittest" //nolint:revive // The tests read better.
	"longpole/internal/metric"
)

// library has the events that one of Extrae's writes at each point.
type library struct {
	fork, join, begin, end, barrier, barrierEnd, loopEnd, loopEndEnd, ask, taken, giveBack, givenBack []int64
	// lockWait is the metric for its named lock.
	lockWait metric.ID
}

var libraries = map[string]library{
	"old": {
		fork: []int64{60000001, 3}, join: []int64{60000001, 0}, begin: []int64{60000018, 7}, end: []int64{60000018, 0},
		barrier: []int64{60000005, 1}, barrierEnd: []int64{60000005, 0}, loopEnd: []int64{60000016, 1}, loopEndEnd: []int64{60000016, 0},
		ask: []int64{60000006, 3}, taken: []int64{60000006, 6, 60000032, 4096}, giveBack: []int64{60000006, 5}, givenBack: []int64{60000006, 0, 60000032, 0},
		lockWait: metric.WaitCritical,
	},
	"new": {
		fork: []int64{60000, 43, 60002, 1}, join: []int64{60002, 0, 60000, 0}, begin: []int64{60002, 2, 60012, 7}, end: []int64{60012, 0, 60002, 0},
		barrier: []int64{60000, 3, 60004, 26}, barrierEnd: []int64{60004, 0, 60000, 0}, loopEnd: []int64{60000, 28, 60004, 27}, loopEndEnd: []int64{60004, 0, 60000, 0},
		ask: []int64{60000, 79, 60004, 31, 60005, 38, 60006, 4096}, taken: []int64{60005, 39, 60006, 4096, 60000, 0},
		giveBack: []int64{60000, 80, 60005, 40, 60006, 4096}, givenBack: []int64{60005, 0, 60006, 4096, 60004, 0, 60000, 0},
		lockWait: metric.WaitLock,
	},
}

// regions makes a task of four threads, of which every other parallel region uses three.
// In each, the threads pass a barrier, take a lock in turn, and end a loop with a barrier.
func (l *library) regions(count int) *program {
	p, random := &program{tasks: 1, threads: 4, now: []int64{0}}, rand.New(rand.NewPCG(3, 4))
	for region := range count {
		p.spend(0, 300, 1)
		p.event(0, 0, p.now[0], l.fork...)
		p.spend(0, 10, 7)
		now := slices.Repeat(p.now, 4-region%2)
		pass := func(thread int, until, state int64, events []int64) {
			p.state(0, thread, now[thread], until, state)
			p.event(0, thread, until, events...)
			now[thread] = until
		}
		work := func(events []int64, m metric.ID) int64 {
			for thread := range now {
				pass(thread, now[thread]+100+random.Int64N(500), 1, events)
			}
			for _, at := range now {
				p.waits = append(p.waits, wait{m, at, slices.Max(now)})
			}
			return slices.Max(now)
		}
		barrier := func(enter, leave []int64, m metric.ID) {
			last := work(enter, m)
			for thread := range now {
				pass(thread, last+5+int64(thread), 5, leave)
			}
		}
		for thread := range now {
			p.event(0, thread, now[thread], l.begin...)
		}
		barrier(l.barrier, l.barrierEnd, metric.WaitExplicitBarrier)
		var free int64
		for thread := range now {
			pass(thread, now[thread]+20, 1, l.ask)
			p.waits = append(p.waits, wait{l.lockWait, now[thread], free})
			pass(thread, max(now[thread], free)+3, 5, l.taken)
			pass(thread, now[thread]+80, 1, l.giveBack)
			free = now[thread]
			pass(thread, free+5, 5, l.givenBack)
		}
		barrier(l.loopEnd, l.loopEndEnd, metric.WaitImplicitBarrier)
		pass(0, work(l.end, metric.WaitImplicitBarrier)+10, 7, l.join)
		p.now[0] = now[0]
	}
	p.spend(0, 300, 1)
	return p
}

func TestBarriersAndLocks(t *testing.T) {
	const region = 2400
	for name, l := range libraries {
		t.Run(name, func(t *testing.T) {
			p, metrics := l.regions(7), []metric.ID{metric.WaitExplicitBarrier, metric.WaitImplicitBarrier, l.lockWait}
			whole := totalsOf(t, p.filtered(func(*record) bool { return true }))
			for _, m := range metrics {
				p.within(t, whole, m, 0, p.end(), 0, 0)
			}
			for from := int64(0); from < 2*region; from += 97 {
				// Some cuts lie inside one region.
				to := from + []int64{4*region + from*7%region, region / 2}[from%2]
				totals := totalsOf(t, cutter{breakStates: true}.cut(p, from, to))
				// A barrier whose entry was cut off is of no known kind.
				var got, least, most float64
				for _, m := range metrics[:2] {
					got, least, most = got+totals[m], least+p.waited(m, from, to-600, true), most+p.waited(m, from, to, false)
				}
				if got < least && to-from > region || got > most {
					t.Errorf("from %d to %d, waiting in barriers is %g, want %g to %g", from, to, got, least, most)
				}
				p.within(t, totals, l.lockWait, from, to, 400, 0)
			}
		})
	}
}

// Whatever records a cut lacks, regions nest, and each fork and each part in a team has its end.
func TestAnyRecordsMayBeMissing(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	older, newer := libraries["old"], libraries["new"]
	for i := range 300 {
		p := []*program{steps(4, func(p *program, _ int) { p.reduce(1) }), older.regions(4), newer.regions(4)}[i%3]
		rarity := 2 + random.IntN(30)
		p.records = slices.DeleteFunc(p.records, func(record) bool { return random.IntN(rarity) == 0 })
		from := random.Int64N(p.end() / 2)
		text := cutter{breakStates: i%2 == 0}.cut(p, from, from+p.end()/2)
		for thread := range strings.Lines(Listing(t, read(t, text))) {
			var steps string
			for _, word := range strings.Fields(thread) {
				if slices.Contains([]string{"fork", "begin", "end", "join"}, word) {
					steps += word + " "
				}
			}
			if strings.NewReplacer("fork begin end join ", "", "begin end ", "").Replace(steps) != "" {
				t.Fatalf("a thread has %s in\n%s", steps, text)
			}
		}
	}
}

func TestEventsOfTeams(t *testing.T) {
	for name, l := range libraries {
		p := l.regions(1)
		threads := strings.Split(Listing(t, read(t, p.filtered(func(*record) bool { return true }))), "\n")
		lock := map[string]string{"old": "!$omp critical", "new": "omp_set_lock"}[name]
		want := "Running{ } fork Scheduling and Fork/Join{ } begin function 7{ !$omp barrier{ } " + lock + "{ acquire(0#1) } !$omp unlock{ release(0#1) } " +
			"!$omp implicit barrier{ } !$omp implicit barrier{ } } end join Running{ }"
		untimed := slices.DeleteFunc(strings.Fields(threads[0]), func(word string) bool { return strings.Trim(word, "0123456789") == "" })
		if got := strings.Join(untimed, " "); got != want || !strings.Contains(threads[3], "acquire(0#4)") {
			t.Errorf("the %s library gives\n%s\n%s", name, got, threads[3])
		}
	}
}
