package paraver

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"

	"longpole/internal/format/split"
)

// labels are the names in the .pcf and the .row file. Either may be missing.
type labels struct {
	states map[int64]string
	// values is indexed by the type of an event, and then by its value.
	values map[int64]map[int64]string
	nodes  []string
	// timesOutsidePolls is set for the old versions of Extrae that give the time between failed polls, not in them.
	timesOutsidePolls bool
}

const longestLabel = 1 << 20

func readLabels(j *split.Job) (*labels, error) {
	l := &labels{states: map[int64]string{}, values: map[int64]map[int64]string{}}
	return l, errors.Join(eachLine(j, ".pcf", l.configuration()), eachLine(j, ".row", l.rows()))
}

func eachLine(j *split.Job, extension string, visit func(string)) error {
	file, err := j.OpenBeside(extension)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		defer func() { _ = file.Close() }()
		lines := bufio.NewScanner(file)
		for lines.Buffer(nil, longestLabel); lines.Scan(); {
			visit(strings.TrimSpace(strings.TrimPrefix(lines.Text(), split.ByteOrderMark)))
		}
		err = lines.Err()
	}
	if err != nil {
		return fmt.Errorf("the %s file beside %s cannot be read: %w", extension, j.Path, err)
	}
	return nil
}

// configuration reads a .pcf file, in which the types of an EVENT_TYPE section share the VALUES that follow it.
func (l *labels) configuration() func(line string) {
	var section string
	var values map[int64]string
	return func(line string) {
		number, rest, isEntry := cutNumber(line)
		switch {
		case line == "" || line[0] == '#':
		case !isEntry:
			if section = line; section == "EVENT_TYPE" {
				values = nil
			}
		case section == "STATES":
			l.states[number] = rest
		case section == "EVENT_TYPE":
			eventType, label, _ := cutNumber(rest)
			if eventType > firstPollCounter && eventType <= lastPollTime && strings.Contains(label, "outside") {
				l.timesOutsidePolls = true
			}
			if _, matters := kindOfEvent(eventType); matters {
				if values == nil {
					values = map[int64]string{}
				}
				l.values[eventType] = values
			}
		case section == "VALUES" && values != nil:
			values[number] = rest
		}
	}
}

func cutNumber(line string) (number int64, rest string, ok bool) {
	rest = strings.TrimLeft(line, "-0123456789")
	number, err := strconv.ParseInt(line[:len(line)-len(rest)], 10, 64)
	return number, strings.TrimSpace(rest), err == nil || errors.Is(err, strconv.ErrRange)
}

// rows reads a .row file.
func (l *labels) rows() func(line string) {
	inNodes := false
	return func(line string) {
		if words := strings.Fields(line); len(words) == 4 && words[0] == "LEVEL" {
			inNodes = words[1] == "NODE"
		} else if inNodes && line != "" {
			l.nodes = append(l.nodes, line)
		}
	}
}

// Extrae shortens a long label to "start..end [the whole]", and writes a place as "LINE (FILE, PROGRAM)".
var (
	shortened = regexp.MustCompile(`^[^\[]*\.\.[^\[]*(?:\[[^\[]*)?? \[(.+)\]$`)
	place     = regexp.MustCompile(`^([1-9]\d{0,8}) \((.+?)(?:, .*)?\)$`)
)

// label is empty for a value that has none.
func (l *labels) label(eventType, value int64) string {
	label := l.values[eventType][value]
	if match := shortened.FindStringSubmatch(label); match != nil {
		return match[1]
	}
	return label
}

func (l *labels) source(eventType, value int64) (file string, line int) {
	match := place.FindStringSubmatch(l.label(eventType, value))
	if match == nil {
		return "", 0
	}
	line, _ = strconv.Atoi(match[1]) // The pattern admits only numbers that fit.
	return match[2], line
}
