package pipeline

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"longpole/internal/table"
)

func TestEveryStageIsComplete(t *testing.T) {
	docs, err := os.ReadFile("../../docs/architecture.md")
	source, _ := os.ReadFile("stages.go")
	if declared := regexp.MustCompile(`Row\{"`).FindAll(source, -1); err != nil || len(declared) != len(stages) {
		t.Fatalf("%d stages are declared, and %d in the table: %v", len(declared), len(stages), err)
	}
	var written table.Topics
	var names []string
	var shares float64
	for _, stage := range stages {
		row := stage.row()
		_, runs := stage.(runnable)
		if slices.Contains(names, row.Name) || !strings.Contains(string(docs), " "+row.Name) || runs == (row.FanOut == OnCoordinator) || len(row.Writes) > table.MaxTopics {
			t.Errorf("%s is there twice, is not in the docs, runs in the wrong place or writes too much", row.Name)
		}
		for _, topic := range row.Reads {
			if !slices.Contains(written, topic) {
				t.Errorf("%s reads %v, which no earlier stage writes", row.Name, topic)
			}
		}
		written, names, shares = written.With(row.Writes...), append(names, row.Name), shares+row.Share
	}
	byID := map[int64]any{}
	for _, topic := range written {
		if other, taken := byID[topic.ID()]; taken && other != topic {
			t.Errorf("the topics %#v and %#v collide", other, topic)
		}
		if byID[topic.ID()] = topic; !slices.ContainsFunc(stages, func(s interface{ row() *Row }) bool { return slices.Contains(s.row().Reads, topic) }) {
			t.Errorf("no stage reads %v", topic)
		}
	}
	if shares < 0.99 || shares > 1.01 {
		t.Errorf("the stages' shares add up to %g", shares)
	}
}
