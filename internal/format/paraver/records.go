package paraver

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"longpole/internal/format/split"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// item is something that happens on a thread.
type item struct {
	time trace.Ticks
	kind itemKind
	// The meaning of the rest goes by kind.
	which, value, more int64
}

type itemKind int64

const (
	// stateItem has the state in which, and its end in value.
	stateItem itemKind = iota
	// These have an event's type in which, and its value.
	callItem
	functionItem
	teamItem
	detailItem
	// These have the ends of a message: see messageItem.
	sendItem
	postItem
	arrivalItem
)

// message is a communication record, among those of its sender.
type message struct {
	sent, posted, received trace.Ticks
	from, to               split.Stream
	bytes, tag             int64
}

type commKey struct {
	app int
	id  int64
}

// wholeApplication is the id of the communicator for calls that name none.
const wholeApplication = -1

// survey is what parsing learns of the file as a whole.
type survey struct {
	records int64
	// lastStart is the latest time at which a record begins, and lastEnd the latest in any.
	lastStart, lastEnd trace.Ticks
	// running counts the tasks that have begun and not ended.
	running                   int64
	hasUserFunctions, cutLine bool
	comms                     map[commKey][]trace.Rank
}

func (s *survey) merge(other *survey) {
	s.records, s.running = s.records+other.records, s.running+other.running
	s.lastStart, s.lastEnd = max(s.lastStart, other.lastStart), max(s.lastEnd, other.lastEnd)
	s.hasUserFunctions, s.cutLine = s.hasUserFunctions || other.hasUserFunctions, s.cutLine || other.cutLine
	maps.Copy(s.comms, other.comms)
}

type parser struct {
	*header
	items    *split.Poster[item]
	messages *split.Poster[message]
	fields   []int64
	survey
	report func(*survey)
}

func (r *run) parse(messages *split.Exchange[message]) error {
	var mutex sync.Mutex
	r.seen.comms = map[commKey][]trace.Rank{}
	report := func(part *survey) {
		mutex.Lock()
		defer mutex.Unlock()
		r.seen.merge(part)
	}
	err := r.job.Parse(split.Lines, func(ws *table.Workspace) split.Parser {
		return &parser{
			header: r.header, items: r.items.NewPoster(ws), messages: messages.NewPoster(ws),
			survey: survey{comms: map[commKey][]trace.Rank{}}, report: report,
		}
	})
	r.job.Records = r.seen.records
	return err
}

func (p *parser) Finish() {
	p.items.Finish()
	p.messages.Finish()
	p.report(&p.survey)
}

func (p *parser) Parse(chunk *split.Chunk) error {
	p.items.Turn(chunk.Number)
	p.messages.Turn(chunk.Number)
	number := chunk.Line
	for line := range bytes.Lines(chunk.Text) {
		switch err := p.line(bytes.TrimSpace(line)); {
		case err != nil && chunk.Last:
			p.cutLine = true
		case err != nil:
			return &split.LineError{Line: number, Cause: fmt.Errorf("%w: %s", err, split.Quote(bytes.TrimSpace(line)))}
		}
		number++
	}
	return nil
}

var errNotRecord = errors.New("this is not a Paraver record")

func (p *parser) line(line []byte) error {
	switch {
	case len(line) == 0:
		return nil
	case Recognises(line):
		return errors.New("a second trace starts here")
	case line[0] == '#':
		return nil
	case len(line) < 2 || line[1] != ':':
		return errNotRecord
	}
	var parse func(*parser, []int64) error
	switch line[0] {
	case '1':
		parse = (*parser).state
	case '2':
		parse = (*parser).events
	case '3':
		parse = (*parser).message
	case 'c', 'C':
		parse = (*parser).communicator
	case '4', 'i', 'I', 'd':
		// Old tools' summaries of collectives, and inter-communicators, whose collectives are not analysed.
		return nil
	default:
		return errNotRecord
	}
	var err error
	if p.fields, err = numbers(p.fields[:0], line[2:]); err != nil {
		return err
	}
	return parse(p, p.fields)
}

// numbers appends the fields of a line. A number beyond 63 bits, as a counter may be, becomes the greatest that fits.
func numbers(fields []int64, line []byte) ([]int64, error) {
	for i := 0; ; i++ {
		negative := i < len(line) && line[i] == '-'
		if negative {
			i++
		}
		start, value := i, uint64(0)
		for ; i < len(line) && line[i]-'0' <= 9; i++ {
			value = value*10 + uint64(line[i]-'0')
		}
		if i == start || i < len(line) && line[i] != ':' {
			return fields, fmt.Errorf("field %d is not a whole number", len(fields)+2)
		}
		if i-start > 18 && (value > math.MaxInt64 || len(bytes.TrimLeft(line[start:i], "0")) > 19) {
			value = math.MaxInt64
		}
		if negative {
			value = -value
		}
		if fields = append(fields, int64(value)); i == len(line) {
			return fields, nil
		}
	}
}

// note checks a record's times, of which the first is its start, and counts it.
func (p *parser) note(times ...int64) error {
	last := slices.Max(times)
	if slices.Min(times) < 0 || last > int64(trace.MaxTicks) {
		return errors.New("a time is negative or beyond 2^60")
	}
	p.records++
	p.lastStart, p.lastEnd = max(p.lastStart, trace.Ticks(times[0])), max(p.lastEnd, trace.Ticks(last))
	return nil
}

// state takes CPU:APPLICATION:TASK:THREAD:BEGIN:END:STATE.
func (p *parser) state(f []int64) error {
	if len(f) != 7 {
		return fmt.Errorf("a state has 8 fields, not %d", len(f)+1)
	}
	stream, err := p.stream(f[1:])
	switch {
	case err != nil:
		return err
	case f[5] < f[4]:
		return errors.New("the state ends before it begins")
	}
	if err = p.note(f[4], f[5]); err == nil && f[6] != notCreated {
		p.items.Post(stream, item{time: trace.Ticks(f[4]), kind: stateItem, which: f[6], value: f[5]})
	}
	return err
}

// events takes CPU:APPLICATION:TASK:THREAD:TIME and pairs of TYPE:VALUE.
func (p *parser) events(f []int64) error {
	if len(f) < 7 || len(f)%2 == 0 {
		return fmt.Errorf("an event has 6 fields and then pairs of type and value, not %d fields", len(f)+1)
	}
	stream, err := p.stream(f[1:])
	if err == nil {
		err = p.note(f[4])
	}
	for pairs := f[5:]; err == nil && len(pairs) > 0; pairs = pairs[2:] {
		kind, matters := kindOfEvent(pairs[0])
		if !matters {
			continue
		}
		if it := (item{time: trace.Ticks(f[4]), kind: kind, which: pairs[0], value: pairs[1]}); kind == teamItem {
			p.postToTeam(stream, it)
		} else {
			p.items.Post(stream, it)
		}
		switch pairs[0] {
		case userFunction:
			p.hasUserFunctions = true
		case application:
			p.running += 2*min(pairs[1], 1) - 1
		}
	}
	return err
}

// message takes CPU:APPLICATION:TASK:THREAD:LOGICAL:PHYSICAL for the sender and the receiver, and then SIZE:TAG.
func (p *parser) message(f []int64) error {
	if len(f) != 14 {
		return fmt.Errorf("a communication has 15 fields, not %d", len(f)+1)
	}
	from, badSender := p.stream(f[1:])
	to, badReceiver := p.stream(f[7:])
	if err := cmp.Or(badSender, badReceiver); err != nil {
		return err
	}
	if err := p.note(f[4], f[5], f[10], f[11]); err != nil {
		return err
	}
	// A simulator's message may be there before it is asked for.
	p.messages.Post(split.StreamOf(from.Rank(), 0), message{
		sent: trace.Ticks(f[4]), posted: trace.Ticks(f[10]), received: trace.Ticks(max(f[10], f[11])),
		from: from, to: to, bytes: size(f[12]), tag: f[13],
	})
	return nil
}

// size takes a size that has overflowed in the recorder for unknown.
func size(bytes int64) int64 {
	if bytes < 0 || bytes >= 1<<48 {
		return 0
	}
	return bytes
}

// communicator takes APPLICATION:ID:SIZE and the tasks.
func (p *parser) communicator(f []int64) error {
	if len(f) < 3 || f[2] != int64(len(f)-3) {
		return errors.New("the communicator does not list as many tasks as it says it has")
	}
	members := make([]trace.Rank, f[2])
	for i, task := range f[3:] {
		var err error
		if members[i], err = p.rank(f[0], task); err != nil {
			return err
		}
	}
	if len(slices.Compact(slices.Sorted(slices.Values(members)))) < len(members) {
		return errors.New("the communicator lists a task twice")
	}
	p.comms[commKey{int(f[0] - 1), f[1]}] = members
	return nil
}
