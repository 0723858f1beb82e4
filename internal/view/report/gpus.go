package report

import (
	"fmt"
	"strings"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

// Part is a time with what it goes to. Colour is its class in the pages' palette.
type Part struct {
	Title, Colour string
	Seconds       float64
}

// shares words the parts that are noticeable.
func shares(parts []Part) (total float64, words string) {
	for _, p := range parts {
		total += p.Seconds
	}
	var named []string
	for _, p := range parts {
		if share(p.Seconds, total) >= noticeable/2 {
			named = append(named, p.Title+" "+text.Percent(p.Seconds/total))
		}
	}
	return total, strings.Join(named, ", ")
}

// GPUParts divides the mean GPU's time from its first work to its last, or is nil without any.
func GPUParts(s *result.Summary) []Part {
	if s.GPUs == nil {
		return nil
	}
	mean := func(m metric.ID) float64 { return share(s.Totals[m.Name()], float64(s.GPUs.Count)) }
	return []Part{
		{"computing", "other", mean(metric.GPUCompute)}, {"only communicating", "mpi", mean(metric.GPUExposedCommunication)},
		{"only copying", "io", mean(metric.GPUExposedCopy)}, {"idle", "idle", mean(metric.GPUIdle)},
	}
}

// GPUTime words those parts, or is empty.
func GPUTime(s *result.Summary) string {
	total, words := shares(GPUParts(s))
	if total == 0 {
		return ""
	}
	return fmt.Sprintf("%s, of the %s from a GPU's first work to its last.", words, text.Seconds(total))
}

// PathParts divides the critical path of a run with GPUs, or is nil.
func PathParts(s *result.Summary) []Part {
	if s.GPUs == nil {
		return nil
	}
	p, delays := s.GPUs.Path, "launch latency"
	if s.Totals[metric.GPUUnexplained.Name()] > noticeable*s.Runtime {
		delays += " and unexplained stalls"
	}
	return []Part{{"kernels", "other", p.Compute}, {"copies", "io", p.Copy}, {"communication", "mpi", p.Transfer}, {"host code", "ends", p.Host}, {delays, "idle", p.Latency}}
}

// PathKinds words those parts, or is empty.
func PathKinds(s *result.Summary) string {
	_, words := shares(PathParts(s))
	return sentence(words)
}

func (w writer) gpus() {
	if words := GPUTime(w.Summary); words != "" {
		w.Paragraph("  GPU time: ", words)
	}
}
