package stage

import "longpole/internal/analysis/clocks"

// Bound gathers what messages and collectives show of the clocks. It runs only to correct them.
var Bound = Stage[clocks.Layout, clocks.Evidence]{Name: "bound", Reads: clocks.Reads}
