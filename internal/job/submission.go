package job

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Version is that of submissions and statuses. Adding a field does not change it.
const Version = 1

// The limits of a submission.
const (
	// MaxSubmission is the size of its JSON in bytes.
	MaxSubmission = 64 << 10
	// MaxName is the length in bytes of a job's name, its idempotency key and a label's value.
	MaxName   = 256
	MaxLabels = 32
	// MaxChanges bounds the regions and calls that a what-if names.
	MaxChanges = 256

	maxPath      = 4096
	maxRegion    = 16 << 10
	maxSeconds   = 365 * 24 * 3600
	maxLatency   = 3600
	maxBandwidth = 1e18
	maxFarm      = 1 << 24
	minFactor    = 1e-6
	maxFactor    = 1e9
)

// Submission asks a service for a job. Only Trace is needed, or else WhatIf: a
// what-if job takes its trace, phase, window, steps and clocks from the job that it is of.
type Submission struct {
	// Version is 0 for 1.
	Version int `json:"version,omitempty"`
	Request
	Name   string            `json:"name,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// IdempotencyKey makes the owner's later submissions of the same trace with this key return this job, for as long as it is kept.
	IdempotencyKey string `json:"idempotency_key,omitempty"`
}

// ParseSubmission reads and checks one JSON object. It refuses unknown fields, which are most often misspelt ones.
func ParseSubmission(data []byte) (Submission, error) {
	s := Submission{Request: NewRequest("")}
	if len(data) > MaxSubmission {
		return s, fmt.Errorf("the submission has %d bytes; the limit is %d", len(data), MaxSubmission)
	}
	if !utf8.Valid(data) {
		return s, errors.New("the submission is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff"))))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&s)
	if err == nil {
		if _, rest := decoder.Token(); !errors.Is(rest, io.EOF) {
			err = errors.New("more follows the first value")
		}
	}
	// Unknown fields are to be expected in another version.
	if err != nil && (s.Version == 0 || s.Version == Version) {
		return s, fmt.Errorf(`the submission is not a JSON object such as {"trace": "/path"}: %.200s`, strings.TrimPrefix(err.Error(), "json: "))
	}
	return s, s.Check()
}

var (
	labelPattern = regexp.MustCompile(`^[A-Za-z0-9][\w./-]{0,62}$`)
	ownerPattern = regexp.MustCompile(`^\w[\w@-]{0,63}$`)
)

// CheckOwner refuses a user's name that could not stand as one token of a NATS subject.
func CheckOwner(name string) error {
	if !ownerPattern.MatchString(name) {
		return fmt.Errorf("%.80q cannot name a user: a name has up to 64 letters, digits, '_', '-' and '@'", name)
	}
	return nil
}

// Check tests every field against its limits. Whether the trace may be read is for the service to say.
func (s *Submission) Check() error {
	if s.Version != 0 && s.Version != Version {
		return fmt.Errorf("the submission has version %d, and this longpole reads version %d", s.Version, Version)
	}
	errs := []error{s.check(), checkText("name", s.Name, MaxName), checkText("idempotency_key", s.IdempotencyKey, MaxName)}
	if len(s.Labels) > MaxLabels {
		errs = append(errs, fmt.Errorf("there are %d labels; the limit is %d", len(s.Labels), MaxLabels))
	}
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		if !labelPattern.MatchString(key) {
			errs = append(errs, fmt.Errorf("%.80q cannot name a label: use up to 63 letters, digits, '.', '/', '_' and '-'", key))
		}
		errs = append(errs, checkText("the label "+key, s.Labels[key], MaxName))
	}
	return first(errs...)
}

func (r *Request) check() error {
	errs := []error{checkText("trace", r.Trace, maxPath), within("shards", float64(r.Shards), 0, MaxShards), r.CheckSteps()}
	if r.WhatIf != nil {
		errs = append(errs, r.WhatIf.check())
	} else if r.Trace == "" {
		errs = append(errs, errors.New(`the submission names no "trace"`))
	}
	if r.Waits != "" {
		_, err := ParseWaits(r.Waits)
		errs = append(errs, err)
	}
	if r.Phase != "" {
		errs = append(errs, checkRegion("phase", r.Phase))
	}
	if w := r.Window; w != nil {
		errs = append(errs, within("window.from", w.From, 0, maxSeconds), within("window.to", w.To, 0, maxSeconds))
		if w.To != 0 && w.To <= w.From {
			errs = append(errs, errors.New("the window must end after it starts"))
		}
	}
	return first(errs...)
}

func (w *WhatIf) check() error {
	regions := slices.Concat(w.Balance, w.Remove, w.Instant, w.Eager, w.AnyOrder, w.NoSync)
	errs := []error{
		checkText("whatif.trace", w.Trace, maxPath),
		within("whatif.latency", w.Latency, -maxLatency, maxLatency),
		within("whatif.workers", float64(w.Workers), 0, maxFarm),
		within("whatif.faster_master", float64(w.FasterMaster), 0, maxFactor),
		within("the number of a whatif's changes", float64(len(w.Speedups)+len(regions)), 0, MaxChanges),
	}
	if CheckID(w.Of) != nil {
		errs = append(errs, fmt.Errorf("whatif.of is %.80q, which is not a job's id", w.Of))
	}
	if w.Bandwidth != 0 {
		errs = append(errs, within("whatif.bandwidth", w.Bandwidth, 1, maxBandwidth))
	}
	for _, region := range regions {
		errs = append(errs, checkRegion("a region of whatif", region))
	}
	for _, s := range w.Speedups {
		errs = append(errs, checkRegion("a speedup's region", s.Region), within("a speedup's factor", s.Factor, minFactor, maxFactor))
		for _, ranks := range s.Ranks {
			if ranks.First < 0 || ranks.Last < ranks.First || ranks.Last >= 1<<31 {
				errs = append(errs, fmt.Errorf("%d to %d is not a range of ranks", ranks.First, ranks.Last))
			}
		}
	}
	return first(errs...)
}

func within(field string, value, least, most float64) error {
	if value >= least && value <= most {
		return nil
	}
	return fmt.Errorf("%s is %g; it must be from %g to %g", field, value, least, most)
}

func checkText(field, text string, most int) error {
	switch {
	case len(text) > most:
		return fmt.Errorf("%s has %d bytes; the limit is %d", field, len(text), most)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return fmt.Errorf("%s has a control character or is not UTF-8", field)
	}
	return nil
}

// checkRegion lets a region's name hold anything, as a trace does.
func checkRegion(field, name string) error {
	return within("the length of "+field, float64(len(name)), 1, maxRegion)
}

func first(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
