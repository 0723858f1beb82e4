package usermetric

import (
	"fmt"
	"strings"
	"testing"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

func TestSampledFunctionsHaveNoVisits(t *testing.T) {
	defs := &trace.Definitions{Processes: make([]trace.Process, 2)}
	sampled := []trace.Region{{Name: "time_step", Code: trace.Code{Sampled: true}}, {Name: "step", Code: trace.Code{Sampled: true}}}
	for text, refused := range map[string]bool{
		"per time_step\nx = time": true, "per end of time_step\nx = time": true, `x = calls("time_step")`: true,
		`x = time.inside("time_step")`: false, "per step\nx = time": false,
	} {
		if err := mustParse(t, text).Check(defs, sampled); (err != nil) != refused || refused && !strings.Contains(fmt.Sprint(err), "per step") {
			t.Errorf("%q gives %v", text, err)
		}
	}
	f := mustParse(t, "per step\nx = time")
	if needs, err := f.NeedsLoop(defs, sampled, true); !needs || err != nil {
		t.Errorf("a sampled function stands in for the main loop: %v", err)
	}
	if needs, err := f.NeedsLoop(defs, []trace.Region{{Name: "step"}}, false); needs || err != nil {
		t.Errorf("a recorded region named step is passed over: %v", err)
	}
}

func TestVisitsLeaveOutSampledFunctions(t *testing.T) {
	s := newScript(1)
	p := &pen{script: s}
	p.in("solve", 1, func() { p.send(0, 1) }, func() { p.send(0, 1) })
	s.defs.Regions[0].Sampled = true
	got := s.evaluate(mustParse(t, `x = sum(visits.inside("solve"), ranks)`), analysis.Scope{To: trace.MaxTicks}, 1)
	if x := got.Metrics[0].Value; x == nil || *x != 2 {
		t.Errorf("two sends in a sampled function give %+v", got.Metrics[0])
	}
}
