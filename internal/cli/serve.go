package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"longpole/internal/cluster/bus"
	"longpole/internal/cluster/machine"
	"longpole/internal/cluster/scratch"
	"longpole/internal/job"
	"longpole/internal/service/api"
	"longpole/internal/source"
)

// queueDir, in the store, holds what a whole service in one process keeps besides results.
const queueDir = "longpole.queue"

// serving holds the settings of a whole service in one process.
type serving struct {
	leading
	// natsAddress is empty if no other process is to reach NATS.
	natsAddress string
	// workers may be 0.
	workers int
}

func (a *app) serveCommand() *cobra.Command {
	s := serving{natsAddress: "127.0.0.1:0", workers: machine.Cores()}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a whole service in one process: queue, workers and HTTP",
		Long: `Run a whole service in one process: NATS, a coordinator, workers and the HTTP server.

It prints its addresses. Your own commands on the same store use it without being told to.
Others need the HTTP address and a token, and more workers need the NATS address.`,
		Example: `  longpole serve --trace-root /scratch
  longpole serve --listen 0.0.0.0:8443 --tokens users.txt --tls-cert cert.pem --tls-key key.pem --max-age 30d`,
		Args: arguments(),
		RunE: action(func(ctx context.Context, _ []string) error {
			s.config.Log = a.jsonLogger()
			return a.serve(ctx, &s, func(ctx context.Context, server *api.Server, natsURL string) error {
				return printText(ctx, "HTTP  "+server.LoginURL("/")+"\nNATS  "+natsURL+"\n")
			})
		}),
	}
	s.addFlags(cmd, "in the store")
	flags := cmd.Flags()
	flags.Var(value(&s.natsAddress, parseName), "nats-listen", "let workers and NATS clients connect at `HOST:PORT` (default: a free port on loopback)")
	flags.Var(value(&s.workers, func(arg string) (int, error) {
		if arg == "0" {
			return 0, nil
		}
		return countUpTo(maxWorkers)(arg)
	}), "workers", "run `N` tasks at once, or with 0 leave them to other workers (default: suits the machine)")
	return cmd
}

// serve runs a service until ctx ends, and calls started once that takes requests. Set s.config.Log first.
func (a *app) serve(ctx context.Context, s *serving, started func(ctx context.Context, server *api.Server, natsURL string) error) error {
	access, err := a.natsAccess(s)
	if err != nil {
		return err
	}
	dir, lock, err := claimQueue(a.store)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if s.config.QueueDir = dir; s.scratch == "" {
		if s.scratch = source.UploadDir(filepath.Dir(dir)); access.Address != nil && !access.Address.IP.IsLoopback() {
			s.scratch = scratch.JetStream
		}
	}
	// NATS lets in the users of the HTTP server, which cannot be made before NATS.
	identify, known := func(string) (job.Principal, bool) { return job.Principal{}, false }, make(chan struct{})
	settle := sync.OnceFunc(func() { close(known) })
	access.Identify = func(secret string) (job.Principal, bool) { <-known; return identify(secret) }
	host, err := bus.StartService(dir, access, s.config.Log)
	if err != nil {
		return err
	}
	defer host.Close()
	defer settle()

	budget := s.share(max(1, s.workers))
	// The lock rules out a second process, so a restarted one need not wait for the lease.
	s.config.Conn, s.config.TaskMemory, s.config.Holder = host.Conn(), budget.Task, "serve"
	s.config.CheckDisk, s.config.Budget = host.CheckDisk, budget
	svc, server, err := a.listen(&s.leading)
	if err != nil {
		return err
	}
	users, err := server.Identifier(s.http)
	if err != nil {
		return errors.Join(err, server.Close())
	}
	identify = users
	settle()
	parts := []func(context.Context) error{svc.Run, server.Serve, func(ctx context.Context) error {
		if err := svc.AwaitLeading(ctx); err != nil {
			return err
		}
		return started(ctx, server, natsURL(access, host, server.Token()))
	}}
	if s.workers > 0 {
		w := s.worker(host.Conn(), budget, svc.Registry(), s.config.Log)
		parts = append(parts, func(ctx context.Context) error {
			return errors.Join(svc.AwaitLeading(ctx), w.Run(ctx))
		})
	}
	return together(ctx, parts...)
}

// natsAccess holds NATS to the same rules as HTTP.
func (a *app) natsAccess(s *serving) (access bus.Access, err error) {
	if s.natsAddress == "" {
		return access, nil
	}
	if access.Address, err = resolveAddress(s.natsAddress); err != nil {
		return access, err
	}
	exposed := !access.Address.IP.IsLoopback()
	if exposed && s.http.TokensFile == "" && a.token == "" && !s.http.Insecure {
		return access, fmt.Errorf("%s can be reached from other machines: give --tokens FILE, or --insecure to let everyone in", s.natsAddress)
	}
	if s.http.TLSCert == "" || s.http.TLSKey == "" {
		if exposed {
			s.config.Log.Warn("NATS crosses the network without TLS")
		}
		return access, nil
	}
	pair, err := tls.LoadX509KeyPair(s.http.TLSCert, s.http.TLSKey)
	if err != nil {
		return access, fmt.Errorf("cannot load the certificate %s with the key %s: %w", s.http.TLSCert, s.http.TLSKey, err)
	}
	access.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	return access, nil
}

// natsURL is how this machine reaches NATS, with the random token if there is one.
func natsURL(access bus.Access, host *bus.ServiceHost, token string) string {
	if access.Address == nil {
		return ""
	}
	ip := access.Address.IP
	if ip.IsUnspecified() {
		ip = net.IPv4(127, 0, 0, 1)
	}
	u := url.URL{Scheme: "nats", Host: net.JoinHostPort(ip.String(), strconv.Itoa(host.Port()))}
	if access.TLS != nil {
		u.Scheme = "tls"
	}
	if token != "" {
		u.User = url.User(token)
	}
	return u.String()
}

// claimQueue locks a store's queue until the file is closed, as NATS does not guard its own directory.
func claimQueue(store string) (dir string, lock *os.File, err error) {
	if dir, err = filepath.Abs(filepath.Join(store, queueDir)); err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err == nil {
		lock, err = os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	}
	if err == nil {
		if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return dir, lock, nil
		}
		_ = lock.Close()
	}
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = errors.New("another longpole is serving it; stop that, or name another --store")
	}
	return "", nil, fmt.Errorf("cannot use the store %s: %w", store, err)
}
