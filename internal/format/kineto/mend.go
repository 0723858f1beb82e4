package kineto

import (
	"bytes"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"
)

// These match what follows the quote that ends a key, a member's value and an item of a list.
var (
	afterKey   = regexp.MustCompile(`^\s*:`)
	afterValue = regexp.MustCompile(`^\s*(?:,\s*"[^"\n]{1,64}"\s*:|,?\s*\}\s*(?:[,}\]]|$))`)
	afterItem  = regexp.MustCompile(`^\s*(?:,\s*["\[\d]|\]\s*[,}\]])`)
	afterName  = regexp.MustCompile(`^,\s*"pid"\s*:`)
)

// mend rewrites the record at the start of some text as JSON, and returns how much of the text that was, or 0 if it has no end.
// The profiler writes names without escaping them, "inf" for a rate, and nothing for some values.
func mend(text []byte) (mended []byte, length int) {
	if !bytes.HasPrefix(text, []byte("{")) {
		return nil, 0
	}
	mended = append(mended, '{')
	open := []byte{'{'}
	for at := 1; at < len(text); {
		last, taken := mended[len(mended)-1], 1
		switch c := text[at]; c {
		case ' ', '\t', '\n', '\r':
		case '{', '[':
			mended, open = append(mended, c), append(open, c)
		case ':':
			mended = append(mended, c)
		case ',', '}', ']':
			if last == ':' {
				mended = append(mended, "null"...)
			}
			if mended = append(bytes.TrimSuffix(mended, []byte(",")), c); c != ',' {
				if open = open[:len(open)-1]; len(open) == 0 {
					return mended, at + 1
				}
			}
		case '"':
			after := afterKey
			if open[len(open)-1] == '[' {
				after = afterItem
			} else if last == ':' {
				after = afterValue
			}
			mended, taken = mendString(mended, text[at:], after)
		default:
			if taken = bytes.IndexAny(text[at:], ",}]"); taken > 0 && jsontext.Value(text[at:at+taken]).IsValid() {
				mended = append(mended, text[at:at+taken]...)
			} else {
				mended = append(mended, "null"...)
			}
		}
		if at += taken; taken <= 0 {
			break
		}
	}
	return nil, 0
}

// mendString takes a string that is not valid as it stands, backslashes included.
func mendString(mended, text []byte, after *regexp.Regexp) (_ []byte, length int) {
	for at := 1; at < len(text); at++ {
		if text[at] != '"' {
			continue
		}
		content, rest := text[1:at], text[at+1:]
		escaped := (len(content)-len(bytes.TrimRight(content, `\`)))%2 == 1
		if escaped && !afterName.Match(rest) || !after.Match(rest) {
			continue
		}
		if jsontext.Value(text[:at+1]).IsValid(lenient) {
			return append(mended, text[:at+1]...), at + 1
		}
		mended, _ = jsontext.AppendQuote(mended, content) // It replaces what is not UTF-8.
		return mended, at + 1
	}
	return mended, 0
}
