package stage

import "longpole/internal/source"

// Ingest unpacks an archive or splits a one-file trace into scratch, and answers with where the trace is then.
// It runs before there is a plan.
var Ingest = Stage[source.Location, source.Location]{Name: "ingest", Serial: true}

// Split follows if the trace has several parts. Each task answers with its own.
var Split = Stage[source.Location, source.Location]{Name: "split", Serial: true, Tasks: source.Location.Unsplit}
