package text

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\pL\pN_=:.,/@%+*-]+$`)

// Command writes a command line for people, with quotes around each word that needs them. The result is Safe.
func Command(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return Safe(strings.Join(quoted, " "))
}
