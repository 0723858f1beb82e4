package text

import (
	"regexp"
	"strings"
)

// notText matches what a spreadsheet would take for a formula, a number, a date or a truth value,
// and also an apostrophe, so that a reader can always drop a leading one.
var notText = regexp.MustCompile(`(?i)^[\s\p{Z}]*(?:[-=+@'#.\d\p{Sc}＝＋－＠]|\([\d.]|(?:true|false)\s*$|` +
	`(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ .]?\d+\s*$)`)

// CSVField writes text so that a spreadsheet takes it for text. It is always quoted:
// a spreadsheet that splits at semicolons could otherwise find a formula inside a name.
func CSVField(s string) string {
	if s = Safe(s); notText.MatchString(s) {
		s = "'" + s
	}
	return `"` + strings.ReplaceAll(s, `"`, `""`) + `"`
}
