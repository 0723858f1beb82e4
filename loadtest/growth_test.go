package main

import (
	"testing"

	"longpole/internal/cluster/local"
	"longpole/internal/job"
)

func TestEachShapeIsAnalysedAsItsTruthSays(t *testing.T) {
	for i := range shapes {
		s := sizedShape{&shapes[i], 20}
		truth, err := generate(s, t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		summary, err := local.Run(t.Context(), local.Options{Store: t.TempDir()}, job.NewRequest(truth.Trace))
		if err != nil {
			t.Fatal(err)
		}
		if wrong := disagreements(summary, truth); wrong != nil {
			t.Errorf("%s: %v", s.label(), wrong)
		}
	}
}
