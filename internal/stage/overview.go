package stage

import (
	"longpole/internal/analysis/overview"
	"longpole/internal/result"
)

// Overview draws the timeline's overview. It can run at any time after Link.
var Overview = Stage[result.Grid, None]{Name: "overview", Reads: overview.DrawReads}
