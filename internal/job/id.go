package job

import (
	"fmt"
	"regexp"
)

var idPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*$`)

// CheckID refuses a job id that could not stand as a file name and as one token of a NATS subject.
func CheckID(id string) error {
	if len(id) > 64 || !idPattern.MatchString(id) {
		return fmt.Errorf("%q is not a job id: an id has up to 64 lower-case letters, digits, hyphens and underscores", id)
	}
	return nil
}
