package api

import (
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
)

// response remembers what became of a request. It also gives each write its own
// deadline, as one for the whole response would cut off large exports and long waits.
type response struct {
	http.ResponseWriter
	control *http.ResponseController
	status  int
	user    string
	err     error
}

func (w *response) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *response) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *response) Write(p []byte) (n int, err error) {
	const piece = 256 << 10
	if w.status == 0 {
		w.status = http.StatusOK
	}
	defer w.disarm()
	for n < len(p) && err == nil {
		w.arm()
		var more int
		more, err = w.ResponseWriter.Write(p[n:min(len(p), n+piece)])
		n += more
	}
	return n, err
}

// FlushError is what http.ResponseController calls.
func (w *response) FlushError() error {
	w.arm()
	defer w.disarm()
	return w.control.Flush()
}

// Setting a deadline fails only on a closed connection, which the next read or write reports.
func (w *response) arm()    { _ = w.control.SetWriteDeadline(time.Now().Add(stallTimeout)) }
func (w *response) disarm() { _ = w.control.SetWriteDeadline(time.Time{}) }

// steadyBody lets a body take any time, so long as it keeps coming. It keeps its first error.
type steadyBody struct {
	body    io.Reader
	control *http.ResponseController
	begun   bool
	err     error
}

func (b *steadyBody) Read(p []byte) (n int, err error) {
	if b.begun = true; b.err == nil {
		_ = b.control.SetReadDeadline(time.Now().Add(stallTimeout))
		n, b.err = b.body.Read(p)
	}
	return n, b.err
}

// observe logs and counts requests. It logs no query or header, where a token may be.
func observe(mux *http.ServeMux, registry *prometheus.Registry, log *zap.Logger) http.Handler {
	seconds := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "longpole_http_request_seconds", Help: "Time taken by HTTP requests.",
		Buckets: []float64{0.01, 0.1, 0.3, 1, 10, 60},
	}, []string{"route", "status"})
	if known, again := registry.Register(seconds).(prometheus.AlreadyRegisteredError); again { //nolint:errorlint // it is never wrapped
		seconds = known.ExistingCollector.(*prometheus.HistogramVec)
	}
	return http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
		began, w := time.Now(), &response{ResponseWriter: to, control: http.NewResponseController(to)}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		defer func() {
			w.arm() // for what is still buffered
			status, took := max(w.status, http.StatusOK), time.Since(began)
			seconds.WithLabelValues(r.Pattern, strconv.Itoa(status)).Observe(took.Seconds())
			level := zap.DebugLevel
			switch {
			case status == http.StatusInternalServerError:
				level = zap.ErrorLevel
			case status == http.StatusUnauthorized, status == http.StatusForbidden, w.err != nil && status == http.StatusOK && r.Context().Err() == nil:
				level = zap.InfoLevel
			}
			log.Log(level, "http request", zap.String("route", r.Pattern), zap.String("job", r.PathValue("job")), zap.Int("status", status),
				zap.String("user", w.user), zap.String("from", r.RemoteAddr), zap.Duration("took", took), zap.Error(w.err))
		}()
		mux.ServeHTTP(w, r)
	})
}
