package report

import (
	"fmt"
	"strings"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

// part is a time with what it goes to.
type part struct {
	seconds float64
	words   string
}

// shares words the parts that are noticeable.
func shares(parts ...part) (total float64, words string) {
	for _, p := range parts {
		total += p.seconds
	}
	var named []string
	for _, p := range parts {
		if share(p.seconds, total) >= noticeable/2 {
			named = append(named, p.words+" "+text.Percent(p.seconds/total))
		}
	}
	return total, strings.Join(named, ", ")
}

// GPUTime divides the GPUs' time, or is empty without any.
func GPUTime(s *result.Summary) string {
	of := func(m metric.ID, words string) part { return part{s.Totals[m.Name()], words} }
	total, words := shares(of(metric.GPUCompute, "computing"), of(metric.GPUExposedCommunication, "only communicating"),
		of(metric.GPUExposedCopy, "only copying"), of(metric.GPUIdle, "idle"))
	if s.GPUs == nil || total == 0 {
		return ""
	}
	return fmt.Sprintf("%s, of the %s from a GPU's first work to its last.", words, text.Seconds(total/float64(s.GPUs.Count)))
}

// PathKinds divides the critical path of a run with GPUs, or is empty.
func PathKinds(s *result.Summary) string {
	if s.GPUs == nil {
		return ""
	}
	p, delays := s.GPUs.Path, "launch latency"
	if s.Totals[metric.GPUUnexplained.Name()] > noticeable*s.Runtime {
		delays += " and unexplained stalls"
	}
	_, words := shares(part{p.Compute, "kernels"}, part{p.Copy, "copies"}, part{p.Transfer, "communication"}, part{p.Host, "host code"}, part{p.Latency, delays})
	return sentence(words)
}

func (w writer) gpus() {
	if words := GPUTime(w.Summary); words != "" {
		w.Paragraph("  GPU time: ", words)
	}
}
