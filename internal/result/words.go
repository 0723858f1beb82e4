package result

import (
	"regexp"
	"slices"
	"strings"

	"longpole/internal/trace/mpi"
)

// Reports are written in MPI's words. A run of another library has them changed, word by word.

// wholeWord finds words between spaces and punctuation, and so none in a path, a flag or a longer name.
var wholeWord = regexp.MustCompile(`[^\s(),;:]+`)

// Say puts a text in the words of the run's library. It leaves a text that it has returned as it is.
func (s *Summary) Say(prose string) string { return s.say(prose, false) }

// WorkWord is what a master hands to a worker: a task, unless that is the word for a rank.
func (s *Summary) WorkWord() string {
	if s.RankWord == "task" {
		return "job"
	}
	return "task"
}

// IsLibraryCall reports whether a region is named like a call of the run's library.
func (s *Summary) IsLibraryCall(name string) bool {
	if s.Library == "" {
		return mpi.IsCall(name)
	}
	return strings.HasPrefix(strings.ToUpper(name), s.Library+"_")
}

// Reword puts the summary's own sentences in the words of the run's library. Call it once.
func (s *Summary) Reword() {
	sentences := []*string{&s.Verdict, &s.Structure.Description}
	for i := range s.Findings {
		f := &s.Findings[i]
		sentences = append(sentences, &f.Title, &f.Evidence, &f.Advice, &f.Fix)
	}
	for i := range s.Caveats {
		sentences = append(sentences, &s.Caveats[i])
	}
	for i := range s.Warnings {
		sentences = append(sentences, &s.Warnings[i].Message)
	}
	for _, sentence := range sentences {
		*sentence = s.say(*sentence, true)
	}
}

func (s *Summary) say(prose string, ofWork bool) string {
	if s.RankWord == "" {
		return prose
	}
	if before, after, found := strings.Cut(prose, s.Trace); found && s.Trace != "" {
		return s.say(before, ofWork) + s.Trace + s.say(after, ofWork)
	}
	return wholeWord.ReplaceAllStringFunc(prose, func(word string) string {
		stem := strings.TrimRight(word, ".'s")
		own := ""
		switch lower := strings.ToLower(stem); {
		case stem == "MPI":
			own = s.Library
		case lower == "rank":
			own = s.RankWord
		case lower == "task" && ofWork:
			own = s.WorkWord()
		}
		if own == "" || s.names(strings.TrimRight(word, ".")) {
			return word
		}
		if stem[0] <= 'Z' {
			own = strings.ToUpper(own[:1]) + own[1:]
		}
		return own + word[len(stem):]
	})
}

// names reports whether a word is also the name of one of the program's regions, which must stay as it is.
func (s *Summary) names(word string) bool {
	has := func(h Hotspot) bool { return slices.Contains(h.CallPath, word) }
	return slices.ContainsFunc(s.CriticalPath, has) || slices.ContainsFunc(s.Waits, has) || slices.ContainsFunc(s.Causes, has)
}
