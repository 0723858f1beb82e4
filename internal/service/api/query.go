package api

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// query reads a request's parameters, and keeps the first error.
type query struct {
	url.Values
	err error
}

// parseQuery refuses parameters that are not known, which are most often misspelt ones.
func parseQuery(r *http.Request, known ...string) *query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	q := &query{Values: values}
	if err != nil {
		q.fail("the query is malformed: %v", err)
	}
	for name := range values {
		if !slices.Contains(known, name) {
			q.fail("%.80q is not a parameter here; those are %s", name, strings.Join(known, ", "))
		}
	}
	return q
}

func (q *query) fail(format string, args ...any) { q.err = cmp.Or(q.err, invalid(format, args...)) }

func (q *query) number(name string, absent, least, most int) int {
	if !q.Has(name) {
		return absent
	}
	n, err := strconv.Atoi(q.Get(name))
	if err != nil || n < least || n > most {
		q.fail("%s must be a whole number from %d to %d", name, least, most)
	}
	return n
}

func (q *query) flag(name string) bool {
	set, err := strconv.ParseBool(q.Get(name))
	if err != nil && q.Has(name) {
		q.fail("%s must be true or false", name)
	}
	return set
}

func (q *query) labels() map[string]string {
	labels := map[string]string{}
	for _, label := range q.Values["label"] {
		key, value, found := strings.Cut(label, "=")
		if !found {
			q.fail("the label %.80q is not KEY=VALUE", label)
		}
		labels[key] = value
	}
	return labels
}

const (
	defaultLimit = 1000
	maxLimit     = 10_000
)

func (q *query) limit() int { return q.number("limit", defaultLimit, 1, maxLimit) }

// cursor reads the "next" of an earlier page, which is whole numbers that are not negative.
func (q *query) cursor(into ...*int) {
	if q.Get("cursor") == "" {
		return
	}
	parts := strings.Split(q.Get("cursor"), ".")
	for i, to := range into {
		n, err := strconv.ParseUint(parts[min(i, len(parts)-1)], 10, strconv.IntSize-1)
		if *to = int(n); err != nil || len(parts) != len(into) {
			q.fail(`cursor must be the "next" of an earlier page`)
		}
	}
}
