package text

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Means reports whether a user's word means a region: it is its name, in full or as reports shorten it, or a pattern that matches that.
func Means(word, region string) bool {
	if word == region {
		return true
	}
	short := ShortName(region)
	return word == short || isPattern(word) && (matches(word, short) || matches(word, region))
}

func isPattern(word string) bool {
	return strings.ContainsAny(strings.ReplaceAll(word, "operator*", ""), "*?")
}

// In a pattern only * and ? are special.
var literally = strings.NewReplacer(`\`, `\\`, "[", `\[`, "/", "\x00")

func matches(pattern, name string) bool {
	found, _ := path.Match(literally.Replace(strings.ToLower(pattern)), strings.ReplaceAll(strings.ToLower(name), "/", "\x00")) // It is well formed.
	return found
}

// Complete turns a word that Means no region into one that does, if it is a part of just one name, in any letter
// case. A whole name counts before one's end, as in "Output::write", and that before any part. Other words stay as they are.
func Complete(word string, regions []string) (string, error) {
	if slices.ContainsFunc(regions, func(region string) bool { return Means(word, region) }) {
		return word, nil
	}
	lower := strings.ToLower(word)
	for _, fits := range []func(short, full string) bool{
		func(short, full string) bool {
			return strings.TrimRight(short, "_") == lower || short == lower || full == lower
		},
		func(short, _ string) bool {
			return strings.HasSuffix(short, "::"+lower) || strings.HasSuffix(short, "."+lower)
		},
		func(short, _ string) bool { return strings.Contains(short, lower) },
		func(_, full string) bool { return strings.Contains(full, lower) },
	} {
		var found []string
		for _, region := range regions {
			if short := ShortName(region); fits(strings.ToLower(short), strings.ToLower(region)) {
				found = append(found, short)
			}
		}
		slices.Sort(found)
		if found = slices.Compact(found); len(found) == 1 {
			return found[0], nil
		} else if len(found) > 1 {
			const listed = 6
			if len(found) > listed {
				found = append(found[:listed], fmt.Sprintf("%d more", len(found)-listed))
			}
			return "", fmt.Errorf("%.80q is a part of several names: %s. Give more of one, or a pattern such as '*%s*' for all", word, strings.Join(found, ", "), Safe(word))
		}
	}
	return word, nil
}
