package stage

import "longpole/internal/analysis/replay"

// The stages of a replay, in order. Survey runs only to balance, and Retrace only for a traced scenario.
var (
	Survey  = Stage[[]replay.Scenario, []replay.Survey]{Name: "survey", Reads: replay.SurveyReads}
	Compile = Stage[*replay.Experiment, None]{Name: "compile", Reads: replay.CompileReads}
	Replay  = Stage[*replay.Experiment, [][]float64]{Name: "replay", Reads: replay.RunReads, Serial: true}
	Retrace = Stage[*replay.Experiment, []replay.Stretch]{Name: "retrace", Reads: replay.RetraceReads}
)
