package stage

import "longpole/internal/source"

// Ingest unpacks an archive into scratch, and answers with where the trace is then. It runs before there is a plan.
var Ingest = Stage[source.Location, source.Location]{Name: "ingest", Serial: true}
