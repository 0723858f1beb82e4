package export

import (
	"encoding/json"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/testenv"
)

func pipelineOnGPUs(t testing.TB) string {
	return testenv.Shared(t, "traces", "pytorch", "sim-slow-stage")
}

func TestStreamsKeepTheirNames(t *testing.T) {
	j := analysed(t, job.Request{Trace: pipelineOnGPUs(t)})
	for format, parts := range map[string][]string{
		"cube": {"<name>GPU 2 stream 7</name>", "<type>gpu</type>", "<uniq_name>gpu_idle</uniq_name>"},
		"json": {`"gpu_compute"`, `"gpu_busy_efficiency"`},
		"html": {"The time of each rank&#39;s GPUs", "exposed communication"},
	} {
		for _, part := range parts {
			if !strings.Contains(string(written(t, j, format)), part) {
				t.Errorf("%s lacks %s", format, part)
			}
		}
	}
	var file struct {
		TraceEvents []struct {
			Ph, Name string
			Tid      int
			Args     struct{ Name string }
		}
	}
	check(t, json.Unmarshal(written(t, j, "perfetto"), &file))
	tracks, kernels, arrows := map[int]string{}, 0, 0
	for _, e := range file.TraceEvents {
		switch {
		case e.Name == "thread_name":
			tracks[e.Tid] = e.Args.Name
		case strings.HasPrefix(e.Name, "fmha_"):
			if kernels++; tracks[e.Tid] != "GPU 2 stream 7" && tracks[e.Tid] != "GPU 3 stream 7" {
				t.Fatalf("%s is on %q", e.Name, tracks[e.Tid])
			}
		case e.Name == "message":
			if arrows++; !strings.HasPrefix(tracks[e.Tid], "GPU ") {
				t.Fatalf("a message ends on %q", tracks[e.Tid])
			}
		}
	}
	if kernels == 0 || int64(arrows) != 2*j.Summary.Messages {
		t.Errorf("there are %d slow kernels, and %d ends of %d messages", kernels, arrows, j.Summary.Messages)
	}
}
