package paraver

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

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
	detailItem
	// stepItem has a step in which. It and a functionItem may have their order within the instant in more.
	stepItem
	// skipItem takes the collective that begins with it out of the analysis. It has the operation in which, and the communicator in value.
	skipItem
	// counterItem has a trace.CounterID in which, and its rise in value.
	counterItem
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

type parser struct {
	*header
	run          *run
	items, marks *split.Poster[item]
	messages     *split.Poster[message]
	fields       []int64
	survey
}

func (r *run) parse() error {
	r.seen, r.tasks = newSurvey(), slices.Repeat([]task{noTask}, len(r.processes))
	err := r.job.Parse(split.Lines, func(ws *table.Workspace) split.Parser {
		return &parser{
			header: r.header, run: r, survey: newSurvey(),
			items: r.items.NewPoster(ws), marks: r.marks.NewPoster(ws), messages: r.messages.NewPoster(ws),
		}
	})
	r.job.Records = r.seen.records
	return err
}

func (p *parser) Finish() {
	p.items.Finish()
	p.marks.Finish()
	p.messages.Finish()
	p.run.mutex.Lock()
	defer p.run.mutex.Unlock()
	p.run.merge(&p.survey)
}

func (p *parser) Parse(chunk *split.Chunk) error {
	p.items.Turn(chunk.Number)
	p.marks.Turn(chunk.Number)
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
		p.comment(line)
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
	case 'i':
		parse = (*parser).interCommunicator
	case '4', 'I', 'd':
		// Old tools' summaries of collectives, and their other definitions.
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
	case f[6] < 0:
		return errors.New("the state is negative")
	}
	if err := p.note(f[4], f[5]); err != nil {
		return err
	}
	it := item{time: trace.Ticks(f[4]), kind: stateItem, which: f[6], value: f[5]}
	t, end := p.task(stream.Rank()), trace.Ticks(f[5])
	t.has |= contentsOfState(it.which)
	if stream.Thread() == 0 {
		if t.first, t.stated = min(t.first, it.time), t.stated+end-it.time; it.which == running {
			t.running += end - it.time
		} else if it.which == tracingOff {
			p.mark(stream, it)
		}
	}
	if p.lastLive = max(p.lastLive, end); it.which != notCreated {
		t.stateEnd, t.live = max(t.stateEnd, end), max(t.live, end)
		p.items.Post(stream, it)
	}
	return nil
}

// mark posts an item for the previewer.
func (p *parser) mark(stream split.Stream, it item) {
	it.more = int64(stream.Thread())
	p.marks.Post(split.StreamOf(stream.Rank(), 0), it)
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
	if err != nil {
		return err
	}
	t, at := p.task(stream.Rank()), trace.Ticks(f[4])
	t.has |= hasEvents
	for pairs := f[5:]; len(pairs) > 0; pairs = pairs[2:] {
		if pairs[1] != 0 {
			t.live = max(t.live, at)
		}
		if kind, matters := kindOfEvent(pairs[0]); matters {
			p.event(stream, t, item{time: at, kind: kind, which: pairs[0], value: pairs[1]})
		} else if id := counterOf(pairs[0]); id != trace.NoCounter {
			t.has |= hasCounters
			p.items.Post(stream, item{time: at, kind: counterItem, which: int64(id), value: pairs[1]})
		}
	}
	return nil
}

func (p *parser) event(stream split.Stream, t *task, it item) {
	if it.value != 0 {
		if t.has |= contentsOfEvent(&it); it.kind == callItem && stream.Thread() == 0 {
			t.firstCall, t.lastCall = min(t.firstCall, it.time), max(t.lastCall, it.time)
		}
	}
	switch {
	case it.which == application:
		p.running += 2*min(it.value, 1) - 1
	case isThreadCall(it.which):
	case it.kind == stepItem, it.kind == functionItem && p.processes[stream.Rank()].Threads > 1:
		p.mark(stream, it)
		return
	case it.which == tracing:
		if it.value == 0 {
			t.has |= hasOffEvents
		}
		p.mark(stream, it)
	case it.kind == callItem && it.which != pointToPoint, sentSize <= it.which && it.which <= communicatorID:
		p.mark(stream, it)
	}
	p.items.Post(stream, it)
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
	// Extrae draws a line from the thread that creates a task or launches a kernel to the one that runs it.
	if from.Rank() == to.Rank() && from != to {
		return nil
	}
	p.has |= hasMessages
	sender := p.task(from.Rank())
	sender.live = max(sender.live, trace.Ticks(f[4]))
	receiver := p.task(to.Rank())
	receiver.live = max(receiver.live, trace.Ticks(max(f[10], f[11])))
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
