package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"longpole/internal/cluster/machine"
	"longpole/internal/service"
)

const probeTimeout = 30 * time.Second

func (a *app) workerCommand() *cobra.Command {
	var (
		s        site
		remote   natsFlags
		slots    int
		address  string
		insecure bool
	)
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Run a service's tasks",
		Long: `Run the tasks of a service that 'longpole serve' or 'longpole coordinator' leads.

A worker keeps nothing, so any number may come and go. SIGTERM hands its tasks back.`,
		Example: `  longpole worker --nats nats://nats:4222
  longpole worker --nats tls://nats:4222 --nats-creds worker.creds --workers 8 --memory 4GiB`,
		Args:    arguments(),
		PreRunE: remote.require,
		RunE: action(func(ctx context.Context, _ []string) error {
			log := a.jsonLogger()
			conn, err := remote.attend(log)
			if err != nil {
				return err
			}
			defer conn.Close()
			registry := service.NewRegistry()
			w := s.worker(conn, s.share(cmp.Or(slots, machine.Cores())), registry, log)
			if address == "" {
				return w.Run(ctx)
			}
			probes, err := listenForProbes(address, insecure, w, registry)
			if err != nil {
				return err
			}
			return together(ctx, probes, w.Run)
		}),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	remote.addFlags(cmd)
	flags.Var(value(&slots, countUpTo(maxWorkers)), "workers", "run `N` tasks at once (default: suits the machine)")
	s.addFlags(cmd, "the coordinator's")
	flags.Var(value(&address, parseName), "listen", "serve /healthz, /readyz and /metrics at `HOST:PORT`")
	flags.BoolVar(&insecure, "insecure", false, "let --listen name an address beyond loopback")
	return cmd
}

func (s *site) worker(conn *nats.Conn, budget machine.Budget, registry *prometheus.Registry, log *zap.Logger) *service.Worker {
	return &service.Worker{
		Conn: conn, Scratch: s.scratch, TraceRoots: s.roots, S3: s.s3,
		Slots: budget.Slots, TaskMemory: budget.Task, Memory: budget.Memory(), Registry: registry, Log: log,
	}
}

// resolveAddress reads HOST:PORT. An empty host is loopback.
func resolveAddress(address string) (*net.TCPAddr, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen at %q; want HOST:PORT: %w", address, err)
	}
	if resolved.IP == nil {
		resolved.IP = net.IPv4(127, 0, 0, 1)
	}
	return resolved, nil
}

// listenForProbes binds a worker's HTTP address, and returns the function that serves it.
func listenForProbes(address string, insecure bool, w *service.Worker, registry *prometheus.Registry) (func(context.Context) error, error) {
	at, err := resolveAddress(address)
	if err != nil {
		return nil, err
	}
	if !at.IP.IsLoopback() && !insecure {
		return nil, fmt.Errorf("%s can be reached from other machines: give --insecure to show them this worker's health and metrics", address)
	}
	listener, err := net.ListenTCP("tcp", at)
	if err != nil {
		return nil, fmt.Errorf("cannot serve HTTP: %w", err)
	}
	routes := http.NewServeMux()
	healthy := func(to http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(to, "ok\n") }
	routes.HandleFunc("GET /healthz", healthy)
	routes.HandleFunc("GET /readyz", func(to http.ResponseWriter, r *http.Request) {
		if err := w.Ready(); err != nil {
			http.Error(to, err.Error(), http.StatusServiceUnavailable)
		} else {
			healthy(to, r)
		}
	})
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	server := &http.Server{Handler: routes, ReadTimeout: probeTimeout, WriteTimeout: probeTimeout, ErrorLog: zap.NewStdLog(w.Log)}
	w.Log.Info("listening", zap.String("url", "http://"+listener.Addr().String()), zap.String("version", version()))
	return func(ctx context.Context) error {
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}, nil
}
