package text

import (
	"strings"

	"github.com/mattn/go-runewidth"
)

const ellipsis = "..."

// Width is the number of terminal columns that Safe text takes.
func Width(s string) int { return runewidth.StringWidth(s) }

// Clip cuts the end off Safe text that is wider than width.
func Clip(s string, width int) string { return runewidth.Truncate(s, width, ellipsis) }

// ClipLeft cuts the start off Safe text that is wider than width.
func ClipLeft(s string, width int) string {
	excess := Width(s) - width
	if excess <= 0 {
		return s
	}
	return runewidth.TruncateLeft(s, excess+len(ellipsis), ellipsis)
}

// Wrap breaks Safe text into lines at its spaces. A word wider than width gets a line to itself, whole,
// so that it can be copied, and a unit stays on the line of its number.
func Wrap(s string, width int) []string {
	var words []string
	for word := range strings.FieldsSeq(s) {
		if len(words) > 0 && isUnit(word) && endsInDigit(words[len(words)-1]) {
			words[len(words)-1] += " " + word
		} else {
			words = append(words, word)
		}
	}
	var lines []string
	for _, word := range words {
		if last := len(lines) - 1; last >= 0 && Width(lines[last])+1+Width(word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

func isUnit(word string) bool {
	switch strings.TrimRight(word, ".,;:)") {
	case "s", "ms", "us", "ns", "B", "KiB", "MiB", "GiB", "TiB":
		return true
	}
	return false
}

func endsInDigit(word string) bool { return strings.TrimRight(word, "0123456789") != word }
