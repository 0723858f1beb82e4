package web_test

import (
	"testing"

	"github.com/chromedp/chromedp"

	"longpole/internal/testing/testenv"
)

func TestFromASlowGPUToItsKernel(t *testing.T) {
	jobs := newStore(t)
	job := jobs.analyze(testenv.Shared(t, "traces", "pytorch", "sim-slow-gpu"))
	b := newTab(jobs.start("view"))
	b.open(job)
	b.sees("#gpus", "computing", "55%", "only communicating", "44%")
	b.click(".moment")
	b.sees("#explanation", ", GPU ", "for rank 5, GPU ")
	b.sees("#origin", "It began on rank 5, GPU 5 stream 7", "ampere_sgemm_128x64_nn")

	// The keys pass over the hosts, which do not wait, to a stream of NCCL's.
	b.open(job + "/timeline?ranks=4-5")
	b.do(chromedp.Focus(chromedp.ID("timeline")))
	b.press("n")
	b.sees("#tip", "Rank 4, GPU 4 stream", "ncclDevKernel_AllReduce", "Waiting: ")
}
