package result

import (
	"fmt"
	"strings"

	"longpole/internal/trace/mpi"
)

// Say puts a phrase of longpole's own, which is written in MPI's words, in those of the run's library. A rank
// becomes its RankWord, and a master's task a job if that word is taken. The phrase must hold no name from the
// trace or the user, and must not have been through Say.
func (s *Summary) Say(phrase string) string {
	if s.RankWord == "" {
		return phrase
	}
	pairs := []string{"MPI_", "MPI_", "MPI-", "MPI-", "MPI", s.Library, "rank", s.RankWord, "Rank", strings.ToUpper(s.RankWord[:1]) + s.RankWord[1:]}
	if s.RankWord == "task" {
		pairs = append(pairs, "task", "job", "Task", "Job")
	}
	return strings.NewReplacer(pairs...).Replace(phrase)
}

// Sayf builds a sentence from a format for Say. The arguments stay as they are, so names belong there.
func (s *Summary) Sayf(format string, arguments ...any) string {
	if s.RankWord == "" {
		return fmt.Sprintf(format, arguments...) // This also has go vet check the callers.
	}
	return fmt.Sprintf(s.Say(format), arguments...)
}

// RestOfPath stands for the time on a predicted critical path that is in none of the program's own call paths.
func (s *Summary) RestOfPath() Place {
	name := "(all communication)"
	if s.Request.Phase != "" {
		name = "(all communication, and all outside the phase)"
	} else if s.Threads > s.Ranks {
		name = "(all communication and synchronisation)"
	}
	return Place{CallPath: []string{name}}
}

// IsLibraryCall reports whether a region is named like a call of the run's library.
func (s *Summary) IsLibraryCall(name string) bool {
	if s.Library == "" {
		return mpi.IsCall(name)
	}
	return strings.HasPrefix(strings.ToUpper(name), s.Library+"_")
}
