package job

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
)

var idPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*$`)

// CheckID refuses a job id that could not stand as a file name and as one token of a NATS subject.
func CheckID(id string) error {
	if len(id) > 64 || !idPattern.MatchString(id) {
		return fmt.Errorf("%q is not a job id: an id has up to 64 lower-case letters, digits, hyphens and underscores", id)
	}
	return nil
}

// Attempt names one attempt at a job, under which its tasks and blobs are kept apart from those of other attempts.
func Attempt(id string) string { return id + "_" + strings.ToLower(rand.Text()[:6]) }

// IsAttempt tells what Attempt returns from the ids of jobs and uploads.
func IsAttempt(id string) bool { return OfAttempt(id) != id }

// OfAttempt returns the id of the job that an attempt is at. A job's id stands for itself.
func OfAttempt(attempt string) string {
	id, _, _ := strings.Cut(attempt, "_")
	return id
}
