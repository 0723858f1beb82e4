package otf2

import (
	"errors"
	"io/fs"
	"strconv"
	"strings"
	"sync"

	"longpole/internal/format/sion"
	"longpole/internal/source/files"
	"longpole/internal/trace"
)

// containers finds the locations of an archive on the SION substrate, where NAME/K.evt and NAME/K.def hold
// those of many ranks, each under its id as a key. It reads nothing until it is asked, and is safe for concurrent use.
//
// A location is sought where Score-P would put it, then where the rank map says, and last everywhere. Only its key proves a place right.
type containers struct {
	system files.System
	name   string
	// spread has no Containers if it is not known.
	spread sion.Spread
	// opened holds a *lazy[*sion.Container] for each path.
	opened          sync.Map
	mapped, scanned lazy[table[place]]
}

// A place is a task of a container.
type place struct{ container, task uint32 }

// lazy keeps a value or a fault. After any other error it tries again.
type lazy[T any] struct {
	mutex sync.Mutex
	done  bool
	value T
	err   error
}

func (l *lazy[T]) get(load func() (T, error)) (T, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if !l.done {
		l.value, l.err = load()
		l.done = !mayPass(l.err)
	}
	return l.value, l.err
}

// mayPass tells an error of the machine from one that is the file's fault.
func mayPass(err error) bool { return err != nil && asFault(systemError("", "", err)) == nil }

func openContainers(system files.System, name string, ranks int) (*containers, error) {
	s := &containers{system: system, name: name}
	for _, extension := range []string{".evt", ".def"} {
		path := s.path(0, extension)
		switch c, err := s.container(path); {
		case errors.Is(err, sion.ErrUnsupported):
			return nil, errors.New(path + " cannot be read: " + err.Error() + "; record again with SCOREP_TRACING_USE_SION=false")
		case mayPass(err):
			return nil, systemError("read", path, err)
		case err == nil:
			if c.Count <= ranks {
				s.spread = sion.Spread{Tasks: ranks, Containers: c.Count}
			}
			return s, nil
		}
	}
	return s, nil
}

func (s *containers) path(container uint32, extension string) string {
	return s.name + "/" + strconv.FormatUint(uint64(container), 10) + extension
}

func (s *containers) container(path string) (*sion.Container, error) {
	entry, ok := s.opened.Load(path)
	if !ok {
		entry, _ = s.opened.LoadOrStore(path, new(lazy[*sion.Container]))
	}
	return entry.(*lazy[*sion.Container]).get(func() (*sion.Container, error) {
		file, err := s.system.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		return sion.Read(file)
	})
}

// usual returns where Score-P puts a rank, unless that container shows another order. The container is nil if it cannot be read.
func (s *containers) usual(rank trace.Rank) (at place, c *sion.Container, ok bool) {
	if s.spread.Containers == 0 {
		return at, nil, false
	}
	container, task := s.spread.Place(int(rank))
	at = place{uint32(container), uint32(task)}
	c, err := s.container(s.path(at.container, ".evt"))
	return at, c, err != nil || c.Number == container && s.spread.Fits(c)
}

// A taskReader keeps the records of the task that it read last, as a rank's threads share one.
type taskReader struct {
	path  string
	index uint32
	task  *sion.Task
	// file stays open from the walk to the first value, which a bucket has then partly fetched.
	file files.File
}

func (t *taskReader) close() {
	if t.file != nil {
		_ = t.file.Close() // It was only read.
		t.file = nil
	}
}

// seek goes to a task, and fails unless that has the location.
func (t *taskReader) seek(s *containers, at place, extension string, location uint64) error {
	if path := s.path(at.container, extension); t.task == nil || path != t.path || at.task != t.index {
		t.close()
		*t = taskReader{path: path, index: at.task}
		c, err := s.container(path)
		if err != nil {
			return err
		}
		if int(at.task) >= c.Tasks() {
			return errNotThere
		}
		if t.file, err = s.system.Open(path); err != nil {
			return err
		}
		if t.task, err = c.Task(t.file, int(at.task)); err != nil {
			return err
		}
	}
	switch {
	case t.task.Size(location) > 0:
		return nil
	case t.task.Damage != nil:
		return t.task.Damage
	}
	return errNotThere
}

// errNotThere is for a sound container that lacks a location.
var errNotThere error = &fs.PathError{Op: "find", Path: "location", Err: fs.ErrNotExist}

// value opens the location that seek has found.
func (t *taskReader) value(s *containers, location uint64) (_ files.File, err error) {
	file := t.file
	if t.file = nil; file == nil {
		if file, err = s.system.Open(t.path); err != nil {
			return nil, err
		}
	}
	return t.task.Value(file, location), nil
}

// find moves events to a location's task. If there is none, it returns the likeliest place and what is wrong with that.
func (s *containers) find(events *taskReader, rank trace.Rank, location uint64) (place, error) {
	at, _, ok := s.usual(rank)
	lack := errNotThere
	if ok {
		if lack = events.seek(s, at, ".evt", location); lack == nil || mayPass(lack) {
			return at, lack
		}
	}
	places, err := s.mapped.get(s.readRankMap)
	if err != nil {
		return at, err
	}
	if i, ok := places.index(location); ok {
		at = places[i].value
		// Only a sound container can show the map to be wrong.
		if lack = events.seek(s, at, ".evt", location); !errors.Is(lack, errNotThere) {
			return at, lack
		}
	}
	if places, err = s.scanned.get(s.scan); err != nil {
		return at, err
	}
	if i, ok := places.index(location); ok {
		return places[i].value, events.seek(s, places[i].value, ".evt", location)
	}
	return at, lack
}

// scan lists the keys of all the tasks that can be read.
func (s *containers) scan() (places table[place], _ error) {
	entries, err := s.system.List(s.name)
	if mayPass(err) {
		return nil, err
	}
	for _, entry := range entries {
		digits, ok := strings.CutSuffix(entry.Name, ".evt")
		if number, err := strconv.ParseUint(digits, 10, 32); ok && err == nil {
			if err := s.scanContainer(uint32(number), &places); mayPass(err) {
				return nil, err
			}
		}
	}
	places.seal()
	return places, nil
}

func (s *containers) scanContainer(number uint32, places *table[place]) error {
	path := s.path(number, ".evt")
	c, err := s.container(path)
	if err != nil {
		return err
	}
	file, err := s.system.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	for index := range c.Tasks() {
		task, err := c.Task(file, index)
		if err != nil {
			return err
		}
		for _, key := range task.Keys() {
			*places = append(*places, row[place]{key, place{number, uint32(index)}})
		}
	}
	return nil
}

// size reads only the meta blocks, if the container is closed and in Score-P's order.
func (s *containers) size(rank trace.Rank, locations []uint64) (size int64) {
	if at, c, ok := s.usual(rank); ok && c != nil {
		if used, known := c.Used(int(at.task)); known {
			return used
		}
	}
	var events taskReader
	defer events.close()
	for _, location := range locations {
		if _, err := s.find(&events, rank, location); err == nil {
			// A killed writer's last record may claim any size.
			size += min(events.task.Size(location), s.system.Size(events.path))
		}
	}
	return size
}

// openInContainer returns a location's events or definitions, and a name for them in messages.
func (r *reader) openInContainer(location uint64, extension string) (file files.File, name string, err error) {
	s, from := r.archive.containers, &r.eventTask
	at, err := s.find(from, r.rank, location)
	if extension != ".evt" && !mayPass(err) {
		from = &r.definitionTask
		err = from.seek(s, at, extension, location)
	}
	if err == nil {
		file, err = from.value(s, location)
	}
	from.close()
	return file, s.path(at.container, extension) + " (location " + strconv.FormatUint(location, 10) + ")", err
}
