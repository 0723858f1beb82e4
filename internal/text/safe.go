// Package text turns names, ranks and numbers into words that are fit for a terminal.
package text

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Safe spells out, as Go escapes, all that a terminal would obey or hide instead of
// showing: control characters, direction marks and bytes that are not UTF-8.
// The result is one line, and Safe leaves it unchanged.
func Safe(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if !unicode.IsGraphic(r) || (r == utf8.RuneError && size == 1) {
			quoted := strconv.QuoteToASCII(s[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteString(s[:size])
		}
		s = s[size:]
	}
	return out.String()
}
