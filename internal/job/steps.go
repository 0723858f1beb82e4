package job

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// StepRange holds the steps from First to Last, both included. The first of a run is 1.
type StepRange struct {
	First int64 `json:"first"`
	// Last is 0 for the last of the run.
	Last int64 `json:"last,omitempty"`
}

// ParseSteps reads FIRST:LAST, of which one may be left out, or the number of one step.
func ParseSteps(arg string) (*StepRange, error) {
	first, last, isRange := strings.Cut(arg, ":")
	if !isRange {
		last = first
	}
	steps := &StepRange{First: 1}
	read := func(text string, to *int64) bool {
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		if text != "" {
			*to = n
		}
		return text == "" || err == nil && n > 0
	}
	if first+last == "" || !read(first, &steps.First) || !read(last, &steps.Last) {
		return nil, errors.New("want FIRST:LAST, counted from 1, such as 10:20, 10:, :20 or 15")
	}
	return steps, steps.check()
}

func (s *StepRange) check() error {
	switch {
	case s.First < 1:
		return fmt.Errorf("steps.first is %d, but steps are counted from 1", s.First)
	case s.Last != 0 && s.Last < s.First:
		return errors.New("the last step must not come before the first")
	}
	return nil
}

// String is what ParseSteps reads.
func (s StepRange) String() string {
	if s.Last == 0 {
		return fmt.Sprintf("%d:", s.First)
	}
	return fmt.Sprintf("%d:%d", s.First, s.Last)
}

// Holds reports whether a step is in the range.
func (s StepRange) Holds(step int64) bool { return step >= s.First && (s.Last == 0 || step <= s.Last) }

// CheckSteps refuses a choice of steps that no run could have.
func (r *Request) CheckSteps() error {
	switch {
	case r.Steps == nil:
		return nil
	case r.Window != nil:
		return errors.New("steps and a window both say which time to cover: give only one")
	}
	return r.Steps.check()
}
