// Package conformance holds only tests. They check the whole pipeline against
// stored results, against Scalasca, and against a reference analysis that
// follows docs/metrics.md word for word, in memory, and shares no code with it.
package conformance
