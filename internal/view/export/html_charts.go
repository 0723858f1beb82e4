package export

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/view/report"
	"longpole/internal/view/timeline"
)

// chart is columns of stacked bars. Its coordinates are percentages of the plot.
type chart struct {
	Title, Note string
	// Top and Bottom label the ends of the scale, and Left and Right those of the other axis. An empty Bottom is 0.
	Top, Bottom, Left, Right string
	Series                   []series
	Columns                  []column
}

// series names a colour, whose Class the style sheet defines.
type series struct{ Name, Class string }

type column struct {
	Tip  string
	Bars []bar
}

type bar struct{ X, Y, Width, Height, Class string }

// maxColumns keeps a column a few pixels wide.
const maxColumns = 128

func percent(share float64) string { return fmt.Sprintf("%.2f%%", 100*share) }

// plot adds a column for each list of values, which holds one value for each series.
func (c *chart) plot(values [][]float64, top, gap float64, tip func(column int) string) {
	width := 1 / float64(len(values))
	for i, stack := range values {
		col, base := column{Tip: tip(i)}, 0.0
		for s, value := range stack {
			if height := min(share(value, top), 1-base); height > 0 {
				base += height
				col.Bars = append(col.Bars, bar{percent((float64(i) + gap/2) * width), percent(1 - base), percent((1 - gap) * width), percent(height), c.Series[s].Class})
			}
		}
		c.Columns = append(c.Columns, col)
	}
}

// The parts of a rank's time.
const (
	working = iota
	communicating
	waiting
	timeParts
)

// timeByRank splits the time of each rank's first thread.
func (p *profile) timeByRank() ([][timeParts]float64, error) {
	times, inCall := make([][timeParts]float64, p.Summary.Ranks), p.tree.InCommunication()
	for _, id := range slices.AppendSeq([]metric.ID{metric.Time}, metric.Waits) {
		err := p.cells(id, func(c result.Cell) error {
			t, part := &times[c.Rank], working
			if inCall[c.Path] {
				part = communicating
			}
			switch {
			case c.Thread > 0:
			case id == metric.Time:
				t[part] += c.Value
			default:
				t[part], t[waiting] = max(0, t[part]-c.Value), t[waiting]+c.Value
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return times, nil
}

// gpuParts divide a GPU's time.
var gpuParts = []struct {
	metric metric.ID
	class  string
}{{metric.GPUCompute, "work"}, {metric.GPUExposedCopy, "threads"}, {metric.GPUExposedCommunication, "wait"}, {metric.GPUIdle, "mpi"}}

// chartOfGPUs takes the place of chartOfRanks, as a host that feeds a GPU says little about its rank.
func (p *profile) chartOfGPUs() (*chart, error) {
	say, times := p.Summary.Say, make([][]float64, p.Summary.Ranks)
	c := &chart{Title: say("The time of each rank's GPUs")}
	for rank := range times {
		times[rank] = make([]float64, len(gpuParts))
	}
	for i, part := range gpuParts {
		c.Series = append(c.Series, series{part.metric.Info().Title, part.class})
		if err := p.cells(part.metric, func(cell result.Cell) error {
			times[cell.Rank][i] += cell.Value
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return c.plotBusiest(times, say, func(parts []float64) string {
		words := make([]string, len(parts))
		for i, seconds := range parts {
			words[i] = c.Series[i].Name + " " + text.Seconds(seconds)
		}
		return strings.Join(words, ", ")
	}), nil
}

func (p *profile) chartOfRanks() (*chart, error) {
	if metric.HasGPUs(p.Summary.Totals) {
		return p.chartOfGPUs()
	}
	times, err := p.timeByRank()
	if err != nil {
		return nil, err
	}
	say, values := p.Summary.Say, make([][]float64, len(times))
	for rank := range times {
		values[rank] = times[rank][:]
	}
	c := &chart{Title: say("Each rank's time"), Series: []series{{"work", "work"}, {say("MPI, not waiting"), "mpi"}, {"waiting", "wait"}}}
	return c.plotBusiest(values, say, func(t []float64) string {
		return fmt.Sprintf(say("work %s, MPI %s, waiting %s"), text.Seconds(t[working]), text.Seconds(t[communicating]), text.Seconds(t[waiting]))
	}), nil
}

// plotBusiest plots each rank's times, of which work comes first, and returns the chart unless it is empty. Of the
// ranks that share a column it shows the busiest, as an average would hide the one that is slow.
func (c *chart) plotBusiest(times [][]float64, say func(string) string, describe func([]float64) string) *chart {
	group := (len(times) + maxColumns - 1) / maxColumns
	var shown []int
	var values [][]float64
	var top float64
	for rank := range times {
		if column := rank / group; column == len(shown) {
			shown, values = append(shown, rank), append(values, times[rank])
		} else if times[rank][working] > values[column][working] {
			shown[column], values[column] = rank, times[rank]
		}
		var sum float64
		for _, part := range times[rank] {
			sum += part
		}
		top = max(top, sum)
	}
	if top == 0 {
		return nil
	}
	c.Top, c.Left, c.Right = text.Seconds(top), say("rank 0"), say("rank ")+text.Count(len(times)-1)
	if group > 1 {
		c.Note = fmt.Sprintf("Each column shows the busiest of %s.", text.Plural(group, say("rank")))
	}
	c.plot(values, top, 0.15, func(i int) string { return fmt.Sprint(say("rank "), shown[i], ": ", describe(values[i])) })
	return c
}

// chartOfWaiting shows how many ranks were waiting as the run went on.
func (p *profile) chartOfWaiting() (*chart, error) {
	run, err := timeline.Open(p.Summary, p.Tables)
	if errors.Is(err, result.ErrNoOverview) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	layout, rows, err := run.WaitingInScope()
	if err != nil {
		return nil, err
	}
	waiters, noun := report.Waiters(p.Summary)
	group := (layout.Bins + maxColumns - 1) / maxColumns
	values := make([][]float64, (layout.Bins+group-1)/group)
	for i := range values {
		values[i] = make([]float64, 3)
	}
	for _, w := range rows {
		column, kind := int(w.Bin)/group, 1
		if w.Metric.IsThreadLoss() {
			kind = 2
		} else if w.Metric.IsPairwise() {
			kind = 0
		}
		bins := min(group, layout.Bins-column*group)
		values[column][kind] += float64(w.Time) / float64(layout.Width) / float64(bins*waiters)
	}
	if len(rows) == 0 {
		return nil, nil
	}
	at := func(bin int) string { return text.Seconds(p.seconds(int64(layout.Start(bin)))) }
	c := &chart{
		Title: "Share of the " + noun + " that were waiting", Top: "100%", Left: at(0), Right: at(layout.Bins),
		Series: []series{{"for a message", "wait"}, {"in a collective", "collective"}},
	}
	if slices.ContainsFunc(values, func(v []float64) bool { return v[2] > 0 }) {
		c.Series = append(c.Series, series{"for other threads", "threads"})
	}
	c.plot(values, 1, 0, func(i int) string { return at(i*group) + ": " + text.Percent(values[i][0]+values[i][1]+values[i][2]) })
	return c, nil
}
