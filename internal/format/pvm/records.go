package pvm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"sync"

	"longpole/internal/format/split"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// never is the time of what the file does not have.
const never = trace.MaxTicks

// task is what the whole file says of one. Times are microseconds since 1970.
type task struct {
	id      int64
	program string
	// parent is by the daemon's word, and listedBy the task whose spawn call names this one. Either may be 0.
	parent, listedBy       int64
	born, firstCall, ended trace.Ticks
	exits                  bool

	rank trace.Rank
	// spawn is the communicator with its parent.
	spawn trace.CommID
	// unlisted are the children that none of its calls names, by their start.
	unlisted []*task
}

// survey is what parsing learns of the file as a whole.
type survey struct {
	records   int64
	tasks     map[int64]*task
	hosts     map[int64]string
	contexts  map[int64]bool
	cutRecord bool
	// callers has, for each group and operation, the tasks that call it.
	callers map[series]map[int64]bool
}

func newSurvey() survey {
	return survey{tasks: map[int64]*task{}, hosts: map[int64]string{}, contexts: map[int64]bool{0: true}, callers: map[series]map[int64]bool{}}
}

func (s *survey) task(id int64) *task {
	if s.tasks[id] == nil {
		s.tasks[id] = &task{id: id, born: never, firstCall: never, ended: never}
	}
	return s.tasks[id]
}

// merge does not depend on the order of the parts.
func (s *survey) merge(part *survey) {
	s.records, s.cutRecord = s.records+part.records, s.cutRecord || part.cutRecord
	maps.Copy(s.contexts, part.contexts)
	for id, host := range part.hosts {
		s.hosts[id] = max(s.hosts[id], host)
	}
	for id, more := range part.tasks {
		t := s.task(id)
		t.program, t.listedBy, t.parent = max(t.program, more.program), max(t.listedBy, more.listedBy), max(t.parent, more.parent)
		t.born, t.firstCall, t.ended, t.exits = min(t.born, more.born), min(t.firstCall, more.firstCall), min(t.ended, more.ended), t.exits || more.exits
	}
	for key, tasks := range part.callers {
		if s.callers[key] == nil {
			s.callers[key] = map[int64]bool{}
		}
		maps.Copy(s.callers[key], tasks)
	}
}

// step is a row of a task's record. A list's entries follow as steps of their own.
type step struct {
	// position is the record's in the file.
	position int64
	time     trace.Ticks
	kind     stepKind
	role     role
	region   int64
	// peer is a task's id, or in a note a communicator. code is the call's return code.
	peer, tag, context, bytes, code int64
}

type stepKind int64

const (
	entryStep = stepKind(entry)
	exitStep  = stepKind(exit)
	listStep  = exitStep + 1
	// noteStep follows the entry to a group operation.
	noteStep = exitStep + 2
)

// noContext is that of a record which names none.
const noContext = math.MinInt64

type parser struct {
	*run
	survey
	steps    *split.Poster[step]
	meetings *split.Poster[meeting]
	shared   *shared
	calls    map[*descriptor]call
	position int64
}

// shared is what the parsers have in common.
type shared struct {
	sync.Mutex
	groups map[string]int64
}

func (r *run) parse() error {
	r.seen = newSurvey()
	common, known := &shared{groups: map[string]int64{}}, map[string]*descriptor{}
	syntax := split.Syntax{Whole: whole, Context: func(chunk *split.Chunk) any {
		before := known
		known = withDescriptors(known, chunk.Text)
		return before
	}}
	err := r.job.Parse(syntax, func(ws *table.Workspace) split.Parser {
		return &parser{run: r, survey: newSurvey(), steps: r.steps.NewPoster(ws), meetings: r.meetings.NewPoster(ws), shared: common, calls: map[*descriptor]call{}}
	})
	r.job.Records = r.seen.records
	return err
}

// withDescriptors adds those in some text to a copy of known. It leaves faults to the text's parser.
func withDescriptors(known map[string]*descriptor, text []byte) map[string]*descriptor {
	for s, copied := (scanner{text}), false; ; {
		at := bytes.IndexByte(s.rest, '#')
		if at < 0 {
			return known
		}
		before := bytes.TrimRight(text[:len(text)-len(s.rest)+at], " \t\r\n")
		if s.rest = s.rest[at:]; len(before) > 0 && !bytes.HasSuffix(before, []byte(";;")) && !bytes.HasSuffix(before, []byte("SDDFA")) {
			s.rest = s.rest[1:]
		} else if d, err := s.descriptor(); err == nil {
			if !copied {
				known, copied = maps.Clone(known), true
			}
			known[d.title] = d
		} else {
			s.rest = s.rest[min(1, len(s.rest)):]
		}
	}
}

func (p *parser) Finish() {
	p.steps.Finish()
	p.meetings.Finish()
	p.shared.Lock()
	defer p.shared.Unlock()
	p.seen.merge(&p.survey)
}

func (p *parser) Parse(chunk *split.Chunk) error {
	p.steps.Turn(chunk.Number)
	p.meetings.Turn(chunk.Number)
	known := maps.Clone(chunk.Context.(map[string]*descriptor)) //nolint:forcetypeassert // parse has put it there.
	s, r := scanner{chunk.Text}, record{}
	p.position = chunk.Number << 32
	for s.skipSpace(); len(s.rest) > 0; s.skipSpace() {
		item := s.rest
		switch err := p.item(&s, known, &r); {
		case err == nil:
		case chunk.Last && !bytes.Contains(item, []byte("};;")):
			p.cutRecord = true
			return nil
		default:
			if item[0] == '#' {
				item = s.rest // A descriptor has many lines.
			}
			line, _, _ := bytes.Cut(item, []byte{'\n'})
			before := bytes.Count(chunk.Text[:len(chunk.Text)-len(item)], []byte{'\n'})
			return &split.LineError{Line: chunk.Line + int64(before), Cause: fmt.Errorf("%w: %s", err, split.Quote(bytes.TrimSpace(line)))}
		}
	}
	return nil
}

func (p *parser) item(s *scanner, known map[string]*descriptor, r *record) error {
	switch {
	case s.rest[0] == '"':
		if err := s.record(known, r); err != nil {
			return err
		}
		return p.take(r)
	case s.rest[0] == '#':
		d, err := s.descriptor()
		if err == nil {
			known[d.title] = d
		}
		return err
	case s.take("SDDFA"):
		return nil
	case s.take("/*"):
		if _, closed := s.takeThrough("*/"); closed {
			s.take(";;")
			return nil
		}
	}
	return errors.New("this is neither a record nor a descriptor")
}

func (p *parser) take(r *record) error {
	p.records++
	isOfTask := r.subject == "newtask" || r.subject == "spntask" || r.subject == "endtask" || r.subject == "host_add"
	// A message's handler runs inside another call, and has no exit.
	if r.phase == event && !isOfTask || r.subject == "mhf_invoke" {
		return nil
	}
	id, whole, part := r.values[taskID], r.values[seconds], r.values[microseconds]
	switch {
	case !r.has[seconds] || !r.has[microseconds] || !r.has[taskID]:
		return errors.New("the record's descriptor lacks one of the fields TS, TU and TID")
	case whole < 0 || whole > 1<<39 || part < 0 || part >= 1e6:
		return errors.New("the record's time is impossible")
	case id <= 0 || id > math.MaxInt32:
		return errors.New("the record's TID is not the id of a task")
	}
	at := trace.Ticks(whole*1e6 + part)
	if r.phase != event {
		return p.takeCall(r, p.task(id), at)
	}
	switch r.subject {
	case "host_add":
		p.hosts[id] = max(p.hosts[id], string(r.name))
	case "endtask":
		p.task(id).ended = min(p.task(id).ended, at)
		p.meetings.Post(0, meeting{time: at, task: id, role: exits})
	default:
		t := p.task(id)
		t.program, t.parent = max(t.program, string(r.name)), max(t.parent, r.values[parentID])
		if r.subject == "newtask" {
			t.born = min(t.born, at)
		}
	}
	return nil
}

func (p *parser) takeCall(r *record, t *task, at trace.Ticks) error {
	c, known := p.calls[r.descriptor]
	if !known {
		var err error
		if c, err = p.describe(r.descriptor); err != nil {
			return err
		}
		p.calls[r.descriptor] = c
	}
	p.position++
	t.firstCall, t.exits = min(t.firstCall, at), t.exits || c.role == exits
	row := step{
		position: p.position, time: at, kind: stepKind(r.phase), role: c.role, region: int64(c.region), code: r.values[returnCode],
		peer: cmp.Or(r.values[destination], r.values[source]), tag: r.values[tag], context: noContext, bytes: r.size(),
	}
	if r.has[context] {
		row.context, p.survey.contexts[r.values[context]] = r.values[context], true
	}
	stream := split.Stream(t.id)
	// The entries of a list come inside the call.
	if r.phase == entry {
		p.steps.Post(stream, row)
	}
	for _, id := range r.list {
		if c.role == spawns && id > 0 {
			p.task(id).listedBy = max(p.task(id).listedBy, t.id)
		}
		listed := row
		listed.kind, listed.peer = listStep, id
		p.steps.Post(stream, listed)
	}
	if r.phase == exit {
		p.steps.Post(stream, row)
	}
	if c.role >= joins {
		p.postMeeting(r, &row)
	}
	return nil
}

func (p *parser) postMeeting(r *record, row *step) {
	m := meeting{time: row.time, task: r.values[taskID], position: row.position, phase: r.phase, role: row.role, count: r.values[barrierCount], code: row.code}
	if r.phase == entry {
		m.group = p.shared.group(string(r.name))
		key := series{m.group, m.role}
		if p.callers[key] == nil {
			p.callers[key] = map[int64]bool{}
		}
		p.callers[key][m.task] = true
	}
	p.meetings.Post(0, m)
}

// group numbers the groups, in no set order.
func (s *shared) group(name string) int64 {
	s.Lock()
	defer s.Unlock()
	if _, known := s.groups[name]; !known {
		s.groups[name] = int64(len(s.groups))
	}
	return s.groups[name]
}
