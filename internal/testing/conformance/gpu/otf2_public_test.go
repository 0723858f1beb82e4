package gpu

import (
	"math"
	"slices"
	"strings"
	"testing"

	"longpole/internal/cluster/local"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/testenv"
)

func runOTF2(t *testing.T, name string, whatIf *job.WhatIf) *result.Summary {
	t.Helper()
	options := local.Options{Store: t.TempDir(), Scratch: t.TempDir(), Workers: 2, Memory: 256 << 20}
	summary, err := local.Run(t.Context(), options, job.Request{Trace: testenv.Shared(t, "traces", "public", name), WhatIf: whatIf})
	if err != nil {
		t.Fatal(err)
	}
	return summary
}

func TestOTF2PathsNameKernels(t *testing.T) {
	for name, want := range map[string]struct {
		kernel string
		// share is the least of the run that kernels take on the path.
		share float64
	}{
		"otf2/casita-cloverleaf": {"calc_dt_kernel_100_gpu", 0.65},
		"otf2/fastotf2-mi300":    {"heavy_kernel(float*, float const*)", 0.88},
	} {
		t.Run(name, func(t *testing.T) {
			s := runOTF2(t, name, nil)
			var leaves []string
			for _, spot := range s.CriticalPath {
				leaves = append(leaves, spot.CallPath[max(0, len(spot.CallPath)-1):]...)
				if spot.Seconds > 0.01*s.Runtime && strings.HasSuffix(strings.Join(spot.CallPath, "/"), "Synchronize") {
					t.Errorf("%v takes %v s of the path", spot.CallPath, spot.Seconds)
				}
			}
			if !slices.Contains(leaves, want.kernel) || s.GPUs.Path.Compute < want.share*s.Runtime {
				t.Errorf("the path names %q, and has %v s of kernels in %v s", leaves, s.GPUs.Path.Compute, s.Runtime)
			}
			var unexplained float64
			for _, part := range s.NotAnalysed {
				unexplained += part.Share
			}
			if unexplained >= 0.05 || s.Unexplained != nil && s.Unexplained.Share >= 0.05 || len(s.Warnings) > 0 {
				t.Errorf("not analysed: %+v; unexplained: %+v; warnings: %v", s.NotAnalysed, s.Unexplained, s.Warnings)
			}
		})
	}
}

func TestOTF2TracesReplayToTheirMeasuredTime(t *testing.T) {
	for _, name := range []string{
		"otf2/casita-cloverleaf", "otf2/casita-cuda-simple", "otf2/casita-cuda-streams", "otf2/casita-jacobi-hybrid", "otf2/casita-opencl",
		"otf2/casita-xeonphi-jacobi", "otf2/fastotf2-mi300", "gpu/otf2/casita-jacobi-gpu",
	} {
		t.Run(name, func(t *testing.T) {
			if s := runOTF2(t, name, &job.WhatIf{}); s.Runtime <= 0 || s.Predicted != s.Runtime {
				t.Errorf("%v s were measured, and the replay takes %v s", s.Runtime, s.Predicted)
			}
		})
	}
}

func TestOTF2KernelTwiceAsFast(t *testing.T) {
	// By otf2-print, the host waits for all of this kernel's 4.735384 s.
	s := runOTF2(t, "otf2/fastotf2-mi300", &job.WhatIf{Speedups: []job.Speedup{{Region: "heavy_kernel(float*, float const*)", Factor: 2}}})
	if gain := s.Runtime - s.Predicted; math.Abs(gain-4.735384/2) > 1e-4 {
		t.Errorf("the gain is %v s", gain)
	}
}

func TestOTF2LostKernelsAreReported(t *testing.T) {
	s := runOTF2(t, "otf2/casita-jacobi-hybrid", nil)
	if w := s.Warnings; len(w) != 1 || w[0].Kind != "unpaired-gpu-work" || !strings.Contains(w[0].Message, "rank 1, the trace lacks the kernels of 20 of 2,000 launches") {
		t.Errorf("the warnings are %+v", w)
	}
}
