package usermetric

import (
	"fmt"
	"strings"

	"longpole/internal/text"
)

// Error is a mistake in a metrics file.
type Error struct {
	// Line counts from 1.
	Line                int
	Problem, Suggestion string
}

func (e *Error) Error() string {
	return text.Safe(fmt.Sprintf("line %d of the metrics file: %s; %s", e.Line, e.Problem, e.Suggestion))
}

// didYouMean suggests the candidates nearest to a name.
func didYouMean(name string, candidates []string) string {
	return "did you mean " + strings.Join(text.Nearest(name, candidates), " or ") + "?"
}
