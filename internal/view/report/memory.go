package report

import (
	"longpole/internal/result"
	"longpole/internal/text"
)

// PeakMemory words the ranks' peaks, or is empty if they are not known.
func PeakMemory(s *result.Summary) string {
	m := s.PeakMemory
	if m == nil {
		return ""
	}
	words := s.Sayf("%s on rank %d", text.Bytes(m.Most), m.MostRank)
	if m.Ranks > 1 {
		words += s.Sayf("; least %s, mean %s, sum over %s ranks %s", text.Bytes(m.Least), text.Bytes(m.Mean), text.Count(m.Ranks), text.Bytes(m.Sum))
	}
	if Scope(s) != "" {
		words += ", in the whole run"
	}
	return words + "."
}

func (w writer) peakMemory() {
	if words := PeakMemory(w.Summary); words != "" && w.Prediction == nil {
		w.Paragraph("Peak memory: ", words)
	}
}
