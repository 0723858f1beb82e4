package export

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/text"
)

// Options narrows an export. The zero value holds the defaults.
type Options struct {
	// Metrics is empty for all, and Ranks likewise.
	Metrics []metric.ID
	Ranks   []job.RankRange
	Window  *job.Window
	// NearCritical adds to a graph what would be critical next.
	NearCritical bool
	// Nodes is the most nodes of a graph, or 0 for defaultNodes.
	Nodes int
}

// Option is a setting by the name that it has as a flag and in a URL's query.
type Option struct {
	// Help quotes the name of the value in backticks, unless the option is a Switch.
	Name, Help string
	// Switch is set if the value is "true" or "false".
	Switch bool
	Set    func(o *Options, value string) error
}

const (
	defaultNodes = 40
	minNodes     = 2
	maxNodes     = 10_000
)

// AllOptions lists the options of all formats.
var AllOptions = []Option{
	{Name: "metric", Help: "write only the metrics in `NAMES`, such as time,late_sender", Set: setMetrics},
	{Name: "ranks", Help: "write only `RANKS`, such as 0-3,8", Set: func(o *Options, value string) (err error) {
		o.Ranks, err = job.ParseRanks(value)
		return err
	}},
	{Name: "window", Help: "write only the time `FROM:TO`, such as 1.5:4", Set: func(o *Options, value string) (err error) {
		o.Window, err = job.ParseWindow(value)
		return err
	}},
	{Name: "near-critical", Help: "add what would be critical next", Switch: true, Set: func(o *Options, value string) (err error) {
		if o.NearCritical, err = strconv.ParseBool(value); err != nil {
			return errors.New("want true or false")
		}
		return nil
	}},
	{Name: "nodes", Help: "fold the graph to at most `N` nodes (default: 40)", Set: func(o *Options, value string) (err error) {
		if o.Nodes, err = strconv.Atoi(value); err != nil || o.Nodes < minNodes || o.Nodes > maxNodes {
			return fmt.Errorf("want a whole number from %d to %s", minNodes, text.Count(maxNodes))
		}
		return nil
	}},
}

func setMetrics(o *Options, value string) error {
	for name := range strings.SplitSeq(value, ",") {
		id, ok := metric.ByName(strings.TrimSpace(name))
		if !ok {
			var names []string
			for id := range metric.All {
				names = append(names, id.Name())
			}
			return fmt.Errorf("no metric with cells is called %q; the nearest are %s", name, strings.Join(text.Nearest(name, names), ", "))
		}
		if !slices.Contains(o.Metrics, id) {
			o.Metrics = append(o.Metrics, id)
		}
	}
	return nil
}

// Parse reads options by name, as in a URL's query, and refuses one that does not apply to the format.
func (f Format) Parse(settings map[string][]string) (Options, error) {
	var o Options
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if !slices.Contains(f.Options, name) {
			return o, fmt.Errorf("the format %s has no option %q", f.Name, name)
		}
		option := AllOptions[slices.IndexFunc(AllOptions, func(o Option) bool { return o.Name == name })]
		for _, value := range settings[name] {
			if err := option.Set(&o, value); err != nil {
				return o, fmt.Errorf("%s %q: %w", name, value, err)
			}
		}
	}
	return o, nil
}
