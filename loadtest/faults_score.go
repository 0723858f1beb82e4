package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"longpole/internal/text"
)

// The ways in which a fault can fall on a stage. Right after one, the coordinator records it and does its own work.
const (
	killInside = iota
	otherInside
	rightAfter
	columns
)

// score is what all the sites of a fault run have done.
type score struct {
	mutex sync.Mutex
	// struck counts the faults of each kind that have hit.
	struck map[string]int
	// stages is in the order in which they were first seen.
	stages []string
	fell   [columns]map[string]int
	// takeovers counts the times that a job was started again, resumed those that took finished stages over, and afresh those that could not.
	jobs, removed, takeovers, resumed, afresh int
}

func newScore() *score {
	return &score{struck: map[string]int{}, fell: [columns]map[string]int{{}, {}, {}}}
}

func (s *score) change(alter func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	alter()
}

// add counts so many faults for a stage, which may be none.
func (s *score) add(stage string, column, faults int) {
	s.change(func() {
		if s.fell[column][stage] += faults; !slices.Contains(s.stages, stage) {
			s.stages = append(s.stages, stage)
		}
	})
}

// lacks reports whether a stage is due for a fault. It is, unless it has had more than the mean.
func (s *score) lacks(stage string, column int) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if column == rightAfter {
		return 4*s.fell[rightAfter][stage]+2 <= s.fell[killInside][stage]+s.fell[otherInside][stage]
	}
	total := 0
	for _, count := range s.fell[column] {
		total += count
	}
	return len(s.stages)*s.fell[column][stage] <= total
}

func (s *score) report(faults int, took time.Duration) string {
	var out strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(s.struck)) {
		fmt.Fprintf(&out, "%5d  %s\n", s.struck[kind], kind)
	}
	const row = "%-22s %12s %12s %12s\n"
	fmt.Fprintf(&out, "\n"+row, "stage", "kills in it", "others in it", "right after")
	for _, stage := range s.stages {
		count := func(column int) string { return strconv.Itoa(s.fell[column][stage]) }
		fmt.Fprintf(&out, row, stage, count(killInside), count(otherInside), count(rightAfter))
	}
	fmt.Fprintf(&out, "\n%s in %s. All %s ended once, with the result of an undisturbed run, and %d stayed removed.\n",
		text.Plural(faults, "fault"), took.Round(time.Second), text.Plural(s.jobs, "job"), s.removed)
	fmt.Fprintf(&out, "Of %s, %d resumed from a finished stage and %d had to start afresh; the others found no stage finished.\n",
		text.Plural(s.takeovers, "takeover"), s.resumed, s.afresh)
	return out.String()
}
