package hybrid

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"longpole/internal/cluster/local"
	"longpole/internal/job"
)

// BenchmarkTeams gives the processor time of the scan, with and without teams, at two sizes.
func BenchmarkTeams(b *testing.B) {
	teamRecords := regexp.MustCompile(`\b(fork|join|end|begin=\S+) `)
	for _, steps := range []int{10_000, 100_000} {
		p := balanced()
		p.ranks, p.steps = 1, steps
		for _, teams := range []bool{false, true} {
			b.Run(fmt.Sprintf("regions=%d/teams=%v", steps, teams), func(b *testing.B) {
				scripts, _ := p.simulate()
				for i := 0; i < p.threads && !teams; i++ {
					scripts[0][i] = strings.ReplaceAll(teamRecords.ReplaceAllString(scripts[0][i], ""), "par", "body")
				}
				request := job.Request{Trace: write(b, scripts...)}
				for b.Loop() {
					summary, err := local.Run(b.Context(), local.Options{Store: b.TempDir(), Scratch: b.TempDir(), Workers: 2, Memory: 256 << 20}, request)
					must(b, err)
					for _, stage := range summary.Stages {
						if stage.Stage == "scan" {
							b.ReportMetric(1e9*stage.CPU/float64(summary.Events), "scan-ns/event")
						}
					}
				}
			})
		}
	}
}
