package api

import (
	"net/url"
	"testing"
)

func TestMetricsFilesComeWithJobsAndUploads(t *testing.T) {
	s := newSite(t, Options{TokensFile: tokensFile(t)})
	s.work()
	const file = "per time_step\nsent = sum(bytes_sent.partner(3), ranks)"
	s.do(400, ada, "POST /api/v1/jobs", s.traceBody(`, "metrics": "x = sum(wating, ranks)"`))
	for _, id := range []string{
		s.submit(201, ada, "POST /api/v1/jobs", s.traceBody(`, "metrics": "per time_step\nsent = sum(bytes_sent.partner(3), ranks)"`)).ID,
		s.submit(201, ada, "POST /api/v1/uploads?metrics="+url.QueryEscape(file), string(exampleArchive(t)), "Content-Type", binaryType).ID,
	} {
		summary, err := s.client(ada).Summary(t.Context(), s.finish(ada, id))
		must(t, err)
		// Rank 2 sends rank 3 sixteen doubles in each of ten steps.
		if m := summary.Metrics; len(m) != 1 || m[0].Count != 10 || *m[0].Value != 128 {
			t.Errorf("got %+v", m)
		}
	}
}
