package job

import (
	"regexp"
	"slices"
	"strings"
)

const (
	mask = "***"
	// maxCommand is the most bytes of a command that are kept. Every entry of a list of jobs has them.
	maxCommand = 4096
	// secretName matches a flag or a variable whose value should not be kept. It errs towards too many.
	secretName = `(?:[\w.-]*(?:token|secret|passw|passphrase|credential|authorization|cookie)[\w.-]*` +
		`|(?:[\w.-]*(?:keys?|pass|pwd)|(?:[\w.-]*[_.-])?(?:pw|auth|creds?|sig|signature))(?:[_.-][\w.-]*)?)`
)

var (
	isSecretName = regexp.MustCompile(`(?i)^` + secretName + `$`)
	// secretWithin ends where a secret starts inside a word: --token=, ALL,KEY=, "password": or "--password ".
	secretWithin = regexp.MustCompile(`(?i)(?:^|[^\w.-])(?:` + secretName + `["']?\s*(?:=|:\s)|` + secretName + `["']\s*:|-` + secretName + `\s)\s*`)
	// urlSecret has a URL's password, or a token that stands in place of user and password.
	urlSecret = regexp.MustCompile(`(://[^\s/:@]*:)\S*@|(://)[^\s/:@]+@`)
	shellFlag = regexp.MustCompile(`^-[a-z]?c$`)
	shellWord = regexp.MustCompile(`(?s)(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|\S)+`)
	// namesVariable lists the flags of launchers and programs that take a name and then a value.
	namesVariable = []string{"env", "genv", "setenv", "mca", "gmca", "var", "v"}
)

// StoredCommand is a command line as it may be kept: with what looks like a secret masked, and cut short if it is very long.
func StoredCommand(words []string) []string {
	words, room := maskWords(words), maxCommand
	for i, word := range words {
		if room -= len(word) + 1; room < 0 {
			return append(words[:i], "...")
		}
	}
	return words
}

func maskWords(words []string) []string {
	masked := slices.Clone(words)
	for i, word := range words {
		before := func(n int) string {
			if i < n {
				return ""
			}
			return words[i-n]
		}
		user, _, hasPassword := strings.Cut(word, ":")
		switch {
		case takesSecret(before(2), before(1)):
			masked[i] = mask
		case hasPassword && (before(1) == "-u" || before(1) == "--user"):
			masked[i] = user + ":" + mask
		case shellFlag.MatchString(before(1)) && len(shellWord.FindAllString(word, 2)) > 1:
			masked[i] = strings.Join(maskWords(shellWord.FindAllString(word, -1)), " ")
		default:
			masked[i] = maskWithin(word)
		}
	}
	return masked
}

// takesSecret reports whether the word after these two is a secret, as after "--password" and "-genv TOKEN".
func takesSecret(first, second string) bool {
	if !isSecretName.MatchString(second) || strings.HasPrefix(second, "--no-") {
		return false
	}
	return strings.HasPrefix(second, "-") || strings.HasPrefix(first, "-") && slices.Contains(namesVariable, strings.TrimLeft(first, "-"))
}

// maskWithin masks up to the end of the word, since a secret may hold any separator.
func maskWithin(word string) string {
	word = urlSecret.ReplaceAllString(word, "${1}${2}"+mask+"@")
	if at := secretWithin.FindStringIndex(word); at != nil {
		return word[:at[1]] + mask
	}
	return word
}
