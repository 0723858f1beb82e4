package job

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Change is a kind of change that a what-if can make: a flag of the command, and an entry of the page's form.
type Change struct {
	Flag string
	// Help is the flag's, and Title the entry's.
	Help, Title string
	Takes       Takes
	// Example says what to give. It is empty for a change that takes nothing.
	Example string
	// HasFactor and HasRanks say whether the value goes on with =F and may end in @RANKS.
	HasFactor, HasRanks bool
	// Add parses a value, and makes the change.
	Add func(w *WhatIf, value string) error
}

// Takes says what a change's value is.
type Takes string

// The kinds of value.
const (
	TakesNothing Takes = ""
	TakesRegion  Takes = "region"
	TakesCall    Takes = "call"
	TakesAmount  Takes = "amount"
)

// Repeats reports whether a what-if may have several changes of the kind.
func (c Change) Repeats() bool { return c.Takes == TakesRegion || c.Takes == TakesCall }

// Changes lists them all. WhatIf.Arguments is its reverse.
var Changes = []Change{
	{
		Flag: "speedup", Help: "`REGION=F[@RANKS]` runs F times as fast, with its callees", Title: "Speed up a region",
		Takes: TakesRegion, Example: "a region", HasFactor: true, HasRanks: true,
		Add: appending(func(w *WhatIf) *[]Speedup { return &w.Speedups }, parseSpeedup),
	},
	{
		Flag: "balance", Help: "spread the work of `REGION[@RANKS]` evenly over the ranks", Title: "Balance a region",
		Takes: TakesRegion, Example: "a region", HasRanks: true,
		Add: appending(func(w *WhatIf) *[]string { return &w.Balance }, parseSelector),
	},
	ofCall("remove", "leave out a `CALL` such as a barrier", "Leave out a call", func(w *WhatIf) *[]string { return &w.Remove }),
	ofCall("instant", "let a `CALL` take no time but its waiting for others", "Let a call only wait", func(w *WhatIf) *[]string { return &w.Instant }),
	ofCall("eager", "let the sends of a `CALL` end without their receives", "Send without waiting", func(w *WhatIf) *[]string { return &w.Eager }),
	ofCall("any-order", "let a `CALL` take messages as they arrive", "Take messages as they arrive", func(w *WhatIf) *[]string { return &w.AnyOrder }),
	ofCall("no-sync", "let a `CALL` return without waiting for the GPU", "Do not wait for the GPU", func(w *WhatIf) *[]string { return &w.NoSync }),
	plain("ideal-network", "let the network take no time", "Let the network take no time", func(w *WhatIf) { w.IdealNetwork = true }),
	{
		Flag: "latency", Help: "add `TIME` to each message and collective, such as +5us", Title: "Change the latency",
		Takes: TakesAmount, Example: "a time to add, such as +5us or -200ns",
		Add: setting(func(w *WhatIf) *float64 { return &w.Latency }, parseLatency),
	},
	{
		Flag: "bandwidth", Help: "move data at `RATE`, such as 10GB/s", Title: "Set the bandwidth",
		Takes: TakesAmount, Example: "a rate, such as 10GB/s",
		Add: setting(func(w *WhatIf) *float64 { return &w.Bandwidth }, parseBandwidth),
	},
	{
		Flag: "with-workers", Help: "hand a master/worker run's tasks to `N` workers", Title: "Set the number of workers",
		Takes: TakesAmount, Example: "a number of workers, such as 32",
		Add: setting(func(w *WhatIf) *int { return &w.Workers }, CountUpTo(maxFarm)),
	},
	plain("first-free", "give each of its tasks to the first free worker", "Give tasks to the first free worker", func(w *WhatIf) { w.FirstFree = true }),
	plain("even-tasks", "make all its tasks the same size", "Make all tasks the same size", func(w *WhatIf) { w.EvenTasks = true }),
	{
		Flag: "faster-master", Help: "make its master `N` times as fast, messages included", Title: "Speed up the master",
		Takes: TakesAmount, Example: "a whole factor, such as 4",
		Add: setting(func(w *WhatIf) *int { return &w.FasterMaster }, CountUpTo(maxFactor)),
	},
}

func ofCall(flag, help, title string, field func(*WhatIf) *[]string) Change {
	return Change{Flag: flag, Help: help, Title: title, Takes: TakesCall, Example: "a call", Add: appending(field, parseSelector)}
}

func plain(flag, help, title string, set func(*WhatIf)) Change {
	return Change{Flag: flag, Help: help, Title: title, Add: func(w *WhatIf, _ string) error {
		set(w)
		return nil
	}}
}

func setting[T any](field func(*WhatIf) *T, parse func(string) (T, error)) func(*WhatIf, string) error {
	return func(w *WhatIf, value string) (err error) {
		*field(w), err = parse(value)
		return err
	}
}

func appending[T any](field func(*WhatIf) *[]T, parse func(string) (T, error)) func(*WhatIf, string) error {
	return func(w *WhatIf, value string) error {
		v, err := parse(value)
		if err == nil {
			*field(w) = append(*field(w), v)
		}
		return err
	}
}

func parseSelector(arg string) (string, error) {
	if arg == "" {
		return "", errors.New("it is empty")
	}
	return arg, nil
}

// ChangeByFlag takes a flag's name without its dashes.
func ChangeByFlag(flag string) (Change, bool) {
	i := slices.IndexFunc(Changes, func(c Change) bool { return c.Flag == flag })
	if i < 0 {
		return Change{}, false
	}
	return Changes[i], true
}

// EachChange visits the changes in what WhatIf.Arguments has given.
func EachChange(arguments []string, visit func(c Change, value string) error) error {
	for len(arguments) > 0 {
		c, known := ChangeByFlag(strings.TrimPrefix(arguments[0], "--"))
		if !known || c.Takes != TakesNothing && len(arguments) == 1 {
			return fmt.Errorf("%.40q is no change of a what-if, or lacks its value", arguments[0])
		}
		value := ""
		if arguments = arguments[1:]; c.Takes != TakesNothing {
			value, arguments = arguments[0], arguments[1:]
		}
		if err := visit(c, value); err != nil {
			return fmt.Errorf("--%s: %w", c.Flag, err)
		}
	}
	return nil
}
