package web

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"longpole/internal/diagnosis/whatif"
	"longpole/internal/job"
)

// changeForm is the what-if form as the user typed it. A row is one flag of `longpole whatif`, and is parsed as that is.
type changeForm struct {
	Rows []changeRow
	// Problem is what is wrong with no one row.
	Problem string
}

type changeRow struct {
	job.Change
	// A row has all of these, and shows those that its kind of change takes.
	Value, Factor, Ranks string
	Problem              string
}

func newChangeRow(region string) changeRow {
	return changeRow{Change: job.Changes[0], Value: region, Factor: "2"}
}

func readChangeForm(values url.Values) (form changeForm) {
	flags := values["change"]
	for i, flag := range flags[:min(len(flags), job.MaxChanges+len(job.Changes))] {
		field := func(name string) string {
			if i >= len(values[name]) {
				return ""
			}
			return values[name][i]
		}
		row := changeRow{Value: field("value"), Factor: field("factor"), Ranks: field("ranks")}
		var known bool
		if row.Change, known = job.ChangeByFlag(flag); !known {
			row.Change, row.Problem = job.Changes[0], fmt.Sprintf("there is no change %.40q", flag)
		}
		form.Rows = append(form.Rows, row)
	}
	return form
}

// formOf is the reverse of parse.
func formOf(changes *job.WhatIf) (form changeForm) {
	// The arguments are the changes' own, so they are well formed.
	_ = job.EachChange(changes.Arguments(), func(c job.Change, value string) error {
		row := changeRow{Change: c, Value: value, Factor: "2"}
		if at := strings.LastIndexByte(value, '@'); c.HasRanks && at > 0 {
			if _, err := job.ParseRanks(value[at+1:]); err == nil {
				row.Value, row.Ranks = value[:at], value[at+1:]
			}
		}
		if at := strings.LastIndexByte(row.Value, '='); c.HasFactor && at >= 0 {
			row.Value, row.Factor = row.Value[:at], row.Value[at+1:]
		}
		if c.Takes == job.TakesAmount {
			row.Value = shortest(c, value, changes)
		}
		form.Rows = append(form.Rows, row)
		return nil
	})
	return form
}

// shortest spells an amount as a user would, such as 5us for 0.000005s, if that means exactly the same.
func shortest(c job.Change, exact string, changes *job.WhatIf) string {
	rate, prefix := humanize.ComputeSI(changes.Bandwidth)
	latency := time.Duration(math.Round(changes.Latency * 1e9))
	for _, short := range []string{strings.Replace(latency.String(), "µ", "u", 1), strconv.FormatFloat(rate, 'g', 12, 64) + prefix + "B/s"} {
		var again job.WhatIf
		if c.Add(&again, short) == nil && slices.Contains(again.Arguments(), exact) {
			return short
		}
	}
	return exact
}

// argument joins the row's fields into the value of its flag.
func (row *changeRow) argument() (string, error) {
	argument, ranks := row.Value, strings.TrimSpace(row.Ranks)
	if row.Takes != job.TakesNothing && strings.TrimSpace(argument) == "" {
		return "", errors.New("give " + row.Example)
	}
	if row.Takes == job.TakesAmount {
		argument = strings.TrimSpace(argument)
	}
	if row.HasFactor {
		argument += "=" + row.Factor
	}
	if !row.HasRanks || ranks == "" || strings.EqualFold(ranks, "all") {
		return argument, nil
	}
	_, err := job.ParseRanks(ranks)
	return argument + "@" + ranks, err
}

// parse gives the form's changes, or notes in it what is wrong with them.
func (f *changeForm) parse(of *run) (changes job.WhatIf, valid bool) {
	changes.Of, valid = of.ID, true
	paths := whatif.NewPaths(of.Tree, of.Name)
	for i := range f.Rows {
		row := &f.Rows[i]
		if !row.Repeats() && slices.ContainsFunc(f.Rows[:i], func(other changeRow) bool { return other.Flag == row.Flag }) {
			row.Problem = "this change is there twice"
		} else if err := row.addTo(&changes, paths, of.Summary.Ranks); err != nil && row.Problem == "" {
			row.Problem = err.Error()
		}
		valid = valid && row.Problem == ""
	}
	submission := job.Submission{Request: job.Request{WhatIf: &changes}}
	if err := submission.Check(); valid && err != nil {
		f.Problem, valid = err.Error(), false
	}
	return changes, valid
}

// addTo first looks the row's names and ranks up as the replay will, so that a mistake shows before the trace is read.
func (row *changeRow) addTo(changes *job.WhatIf, paths *whatif.Paths, ranks int) error {
	var alone job.WhatIf
	argument, err := row.argument()
	if err == nil {
		err = row.Add(&alone, argument)
	}
	switch {
	case err != nil:
	case len(alone.NoSync) > 0: // A stored job does not know which calls wait for a GPU.
		_, err = paths.Select(argument)
	default:
		_, err = paths.Scenario(&alone, ranks)
	}
	if err != nil {
		return err
	}
	return row.Add(changes, argument)
}
