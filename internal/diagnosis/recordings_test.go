package diagnosis_test

import (
	"path/filepath"
	"testing"

	"longpole/internal/job"
)

// The programs in testdata were really run, on fewer cores than ranks. Their headers say what is planted.
func TestOwnRecordings(t *testing.T) {
	recording := func(name string) job.Request {
		return job.Request{Trace: filepath.Join("testdata", "recordings", name+".tar.zst")}
	}
	for name, first := range map[string]want{
		"ocean-coast":    {"load-imbalance", "mix_layers", []int{1, 4}},
		"ocean-shelf":    {"load-imbalance", "mix_layers", []int{2}},
		"ocean-storm":    {"moving-imbalance", "track_storm", []int{0, 1, 2, 3, 4, 5}},
		"ocean-archive":  {"serialization", "compress_fields", []int{0}},
		"ocean-diary":    {"serialization", "append_diary", []int{0, 1, 2, 3, 4, 5}},
		"ocean-fence":    {"needless-barrier", "MPI_Barrier", nil},
		"ocean-floats":   {"small-messages", "MPI_Sendrecv", []int{0, 1, 2, 3, 4, 5}},
		"survey-blocked": {"late-receiver", "MPI_Send", []int{1, 2, 3, 4}},
		"survey-order":   {"message-order", "MPI_Recv", []int{0}},
		"render-blend":   {"master-bottleneck", "blend_tile", []int{5}},
		"render-mirror":  {"uneven-tasks", "trace_rays", nil},
	} {
		t.Run(name, func(t *testing.T) { expectFirst(t, run(t, recording(name)), first) })
	}
	for _, name := range []string{"ocean-none", "render-none"} {
		t.Run(name, func(t *testing.T) { expectAllClear(t, run(t, recording(name))) })
	}
}
