package dependency

import (
	"os"
	"slices"
	"testing"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

func TestEveryWaitHasOneKind(t *testing.T) {
	var waits []metric.ID
	owners := map[trace.Kind]string{}
	for _, kind := range Kinds {
		if waits = append(waits, kind.Waits...); kind.Name == "" || (kind.New == nil) == (kind.Rewrite == nil) {
			t.Errorf("the kind %q is incomplete", kind.Name)
		}
		for _, event := range kind.Events {
			if owner, taken := owners[event]; taken {
				t.Errorf("%s and %s both take events of kind %d", owner, kind.Name, event)
			}
			owners[event] = kind.Name
		}
	}
	if slices.Sort(waits); !slices.Equal(waits, slices.Sorted(metric.Waits)) {
		t.Errorf("the kinds have the waits %v, and the metrics %v", waits, slices.Sorted(metric.Waits))
	}
}

func TestEveryUnitHasARow(t *testing.T) {
	if units, err := os.ReadDir("../sync"); err != nil || len(units) > len(Kinds) {
		t.Errorf("there are %d units and %d kinds: %v", len(units), len(Kinds), err)
	}
}
