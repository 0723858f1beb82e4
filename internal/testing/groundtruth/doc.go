// Package groundtruth holds only tests. They take predictions and clock corrections through the whole
// pipeline, and compare them with what is known to be true: a second simulation, a run that was really
// made, a case worked out on paper, or the trace before its clocks were spoilt.
package groundtruth
