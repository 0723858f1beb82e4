package text

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/ianlancetaylor/demangle"
)

// nameWidth is the most columns that a short name takes.
const nameWidth = 60

var (
	// gfortran writes __module_MOD_procedure, and Intel's compiler module_mp_procedure_.
	fortranModule = regexp.MustCompile(`^(?:__(\w+?)_MOD_(\w+)|(\w+?)_mp_(\w+)_)$`)
	cxxStart      = regexp.MustCompile(`^[A-Za-z_~]`)
	cxxNoise      = regexp.MustCompile(`\(anonymous namespace\)::|\{anonymous\}::|\[abi:\w+\]| \[(?:with|clone) .*$`)
	cxxOperator   = regexp.MustCompile(`^operator(?:\(\)|\[\]|<=>|<<=?|>>=?|->\*?|[<>]=?|[-+*/%^&|~!=,]{1,2}| [^(]+)`)
	cxxQualifiers = regexp.MustCompile(`^(?: const| volatile| &&?)*::`)
	cxxLambda     = regexp.MustCompile(`^[{<]lambda\b`)
)

// ShortName gives a region's name as its author would say it: demangled, and without
// return type, template arguments or parameters. The result is Safe and of modest width.
func ShortName(name string) string {
	if strings.HasPrefix(name, "_Z") {
		name = demangle.Filter(name, demangle.NoParams, demangle.NoTemplateParams, demangle.NoClones, demangle.MaxLength(12))
	}
	if m := fortranModule.FindStringSubmatch(name); m != nil {
		name = m[1] + m[3] + "::" + m[2] + m[4]
	}
	if short, ok := functionName(cxxNoise.ReplaceAllString(name, "")); ok {
		name = short
	}
	name = cmp.Or(Safe(name), "(unnamed)")
	if Width(name) > nameWidth && strings.Contains(name, "::") {
		return ClipLeft(name, nameWidth)
	}
	return Clip(name, nameWidth)
}

// functionName extracts the qualified name from a C++ signature. It declines
// any other text, since brackets in a user's own label may be what tells it apart.
func functionName(signature string) (string, bool) {
	if !cxxStart.MatchString(signature) {
		return "", false
	}
	var name []byte
	for rest := signature; rest != ""; {
		startsWord := len(name) == 0 || name[len(name)-1] == ':'
		if startsWord {
			if operator := cxxOperator.FindString(rest); operator != "" {
				name, rest = append(name, operator...), strings.TrimPrefix(rest[len(operator):], " ")
				continue
			}
		}
		c := rest[0]
		if strings.ContainsRune(`'"$%+,-./;=?@\|`, rune(c)) {
			return "", false
		}
		if !strings.ContainsRune("(<{", rune(c)) {
			name, rest = append(name, c), rest[1:]
			if c == ' ' || c == '*' || c == '&' {
				name = name[:0] // That was the return type.
			}
			continue
		}
		end := closingBracket(rest)
		switch {
		case end < 0:
			return "", false
		case cxxLambda.MatchString(rest):
			name = append(name, "lambda"...)
		case startsWord || c == '{' || (c == '(' && rest[1] >= '0' && rest[1] <= '9'):
			return "", false
		case c == '(' && string(name) != "decltype":
			scope := cxxQualifiers.FindString(rest[end:])
			if scope == "" {
				return string(name), true
			}
			end += len(scope) - len("::")
		}
		rest = rest[end:]
	}
	return string(name), strings.Contains(string(name), "::") && signature[0] == name[0]
}

// closingBracket returns the length of the bracketed text that s starts with, or -1.
// Inside round brackets only those count, as < and > may be comparisons there.
func closingBracket(s string) int {
	round, other := 0, 0
	for i := range len(s) {
		switch c := s[i]; {
		case c == '(':
			round++
		case c == ')':
			round--
		case round > 0:
		case c == '<' || c == '{':
			other++
		case c == '>' || c == '}':
			other--
		}
		if round == 0 && other == 0 {
			return i + 1
		}
	}
	return -1
}

// Nearest returns up to three candidates that name may have been meant for, the likeliest
// first. It compares short names too, and returns the nearest even if all are far.
func Nearest(name string, candidates []string) []string {
	type match struct {
		candidate string
		distance  float64
	}
	wanted := strings.ToLower(ShortName(name))
	var matches []match
	for _, candidate := range slices.Compact(slices.Sorted(slices.Values(candidates))) {
		matches = append(matches, match{candidate, distance(wanted, strings.ToLower(ShortName(candidate)))})
	}
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(a.distance, b.distance) })
	const near = 0.5
	var nearest []string
	for _, m := range matches[:min(len(matches), 3)] {
		if m.distance <= near || matches[0].distance > near {
			nearest = append(nearest, m.candidate)
		}
	}
	return nearest
}

// distance runs from 0 for equal names to 1 for names with nothing in common.
func distance(wanted, candidate string) float64 {
	d := float64(levenshtein.ComputeDistance(wanted, candidate)) / float64(max(len(wanted), len(candidate)))
	if strings.Contains(candidate, wanted) {
		return d / 3
	}
	return d
}
