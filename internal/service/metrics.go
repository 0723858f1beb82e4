package service

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"longpole/internal/job"
	"longpole/internal/source"
)

// secondsBuckets runs from 10 ms to three hours.
var secondsBuckets = prometheus.ExponentialBuckets(0.01, 4, 11)

// NewRegistry returns a registry with the metrics of this process.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

type metrics struct {
	registry       *prometheus.Registry
	submitted      prometheus.Counter
	refused, ended *prometheus.CounterVec
	waited, ran    prometheus.Histogram
}

func newMetrics(s *Service) *metrics {
	m := &metrics{registry: NewRegistry()}
	in := promauto.With(m.registry)
	m.submitted = in.NewCounter(prometheus.CounterOpts{Name: "longpole_jobs_submitted_total", Help: "Jobs accepted."})
	m.refused = in.NewCounterVec(prometheus.CounterOpts{Name: "longpole_jobs_refused_total", Help: "Submissions refused."}, []string{"code"})
	m.ended = in.NewCounterVec(prometheus.CounterOpts{Name: "longpole_jobs_ended_total", Help: "Jobs ended."}, []string{"state"})
	m.waited = in.NewHistogram(prometheus.HistogramOpts{Name: "longpole_job_wait_seconds", Help: "Time from submission to the last start.", Buckets: secondsBuckets})
	m.ran = in.NewHistogram(prometheus.HistogramOpts{Name: "longpole_job_run_seconds", Help: "Time from the last start to the end.", Buckets: secondsBuckets})
	for _, state := range []job.State{job.Done, job.Failed, job.Cancelled} {
		m.ended.WithLabelValues(string(state))
	}
	m.registry.MustRegister(gauges{s})
	return m
}

func (m *metrics) observe(ended job.Status) {
	m.ended.WithLabelValues(string(ended.State)).Inc()
	if !ended.Started.IsZero() {
		m.waited.Observe(ended.Started.Sub(ended.Submitted).Seconds())
		m.ran.Observe(ended.Finished.Sub(ended.Started).Seconds())
	}
}

var (
	leaderGauge  = prometheus.NewDesc("longpole_leader", "1 while this coordinator leads.", nil, nil)
	jobsGauge    = prometheus.NewDesc("longpole_jobs", "Jobs that the service knows.", []string{"state"}, nil)
	storeGauge   = prometheus.NewDesc("longpole_store_bytes", "Size of the stored results.", nil, nil)
	uploadGauge  = prometheus.NewDesc("longpole_upload_bytes", "Size of the uploads that are kept with finished jobs.", nil, nil)
	workersGauge = prometheus.NewDesc("longpole_workers", "Workers that the leader hears from.", nil, nil)
	slotsGauge   = prometheus.NewDesc("longpole_slots", "Tasks that those workers can run at once.", nil, nil)
)

// gauges reads the leader's index when it is scraped.
type gauges struct{ *Service }

func (gauges) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{leaderGauge, jobsGauge, storeGauge, uploadGauge, workersGauge, slotsGauge} {
		to <- desc
	}
}

func (g gauges) Collect(to chan<- prometheus.Metric) {
	put := func(desc *prometheus.Desc, value int64, labels ...string) {
		to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	t, err := g.enter()
	if err != nil {
		put(leaderGauge, 0)
		return
	}
	defer t.leave()
	var size, uploads int64
	counts := map[job.State]int64{job.Queued: 0, job.Running: 0, job.Done: 0, job.Failed: 0, job.Cancelled: 0}
	t.mutex.Lock()
	for _, e := range t.jobs {
		counts[e.State]++
		size += e.size
	}
	for _, ref := range t.kept {
		uploads += source.UploadSize(ref)
	}
	t.mutex.Unlock()
	for state, count := range counts {
		put(jobsGauge, count, string(state))
	}
	capacity := t.bus.Capacity()
	put(leaderGauge, 1)
	put(storeGauge, size)
	put(uploadGauge, uploads)
	put(workersGauge, int64(capacity.Workers))
	put(slotsGauge, int64(capacity.Slots))
}
