package job

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ParseName checks a name that is to be given to a job.
func ParseName(name string) (string, error) {
	switch {
	case strings.TrimSpace(name) == "":
		return "", errors.New("it is empty")
	case name == "last":
		return "", errors.New(`"last" always stands for the newest job`)
	}
	return name, checkText("the name", name, MaxName)
}

// SharedName ends the error for a name that several jobs have, where one job is needed.
func SharedName(ids []string) string {
	const shown = 5
	listed := ids
	if len(ids) > shown {
		listed = append(slices.Clone(ids[:shown]), "...")
	}
	return fmt.Sprintf("%d jobs have that name (%s); give the id of one", len(ids), strings.Join(listed, ", "))
}
