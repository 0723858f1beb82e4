// Package rig runs a service as real processes, for tests and for fault and load runs.
package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"longpole/internal/service/api"
)

// Token is that of the administrator of every service on a rig.
const Token = "the-token-of-the-test-rig"

// Rig is a set of processes with a directory and a loopback address of their own.
type Rig struct {
	// Dir holds the processes' logs and data.
	Dir string
	// Host is the address that everything listens on.
	Host string
	// NATS is the URL that coordinators and workers are given.
	NATS string

	longpole  string
	processes []*Process
	ports     map[int]bool
	// diskHolder is nil unless the store is on a small disk.
	diskHolder *Process
}

// New makes a rig that runs the given longpole binary. Close it.
func New(dir, longpole string) *Rig {
	r := &Rig{Dir: dir, Host: "127.0.0.1", longpole: longpole, ports: map[int]bool{}}
	// On an address that nothing else uses, a port stays free while its process is restarted.
	if runtime.GOOS == "linux" {
		r.Host = fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(256), 1+rand.N(250))
	}
	return r
}

// Close kills all processes, and discards a small disk.
func (r *Rig) Close() {
	if r.Kill(); r.diskHolder != nil {
		r.diskHolder.Kill()
	}
}

// Kill kills all processes.
func (r *Rig) Kill() {
	for _, p := range slices.Backward(r.processes) {
		p.Kill()
	}
}

// Processes lists all that were added.
func (r *Rig) Processes() []*Process { return r.processes }

// Store is the directory of the results.
func (r *Rig) Store() string { return filepath.Join(r.Dir, "store") }

// Address returns a HOST:PORT that is free.
func (r *Rig) Address() (string, error) {
	for {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(r.Host)})
		if err != nil {
			return "", err
		}
		address := listener.Addr().(*net.TCPAddr)
		if err := listener.Close(); err != nil || !r.ports[address.Port] {
			r.ports[address.Port] = true
			return address.String(), err
		}
	}
}

// Add makes a process, but does not start it.
func (r *Rig) Add(role string, args ...string) *Process {
	p := &Process{Name: fmt.Sprintf("%s-%d", role, len(r.processes)), Args: args, dir: r.Dir, counts: map[string]int{}}
	r.processes = append(r.processes, p)
	return p
}

// StartNATS starts one server, or a cluster. more is added to each one's configuration.
func (r *Rig) StartNATS(ctx context.Context, program string, count int, more string) ([]*Process, error) {
	addresses := make([]string, 2*count)
	for i := range addresses {
		var err error
		if addresses[i], err = r.Address(); err != nil {
			return nil, err
		}
	}
	clients, routes := addresses[:count], addresses[count:]
	servers := make([]*Process, count)
	for i := range servers {
		p := r.Add("nats", program, "--config")
		config := fmt.Sprintf("server_name: %s\nlisten: %q\njetstream { store_dir: %q }\n%s\n", p.Name, clients[i], filepath.Join(r.Dir, p.Name), more)
		if count > 1 {
			config += fmt.Sprintf("cluster { name: rig, listen: %q, routes: [\"nats://%s\"] }\n", routes[i], strings.Join(routes, `", "nats://`))
		}
		path := filepath.Join(r.Dir, p.Name+".conf")
		p.Args, servers[i] = append(p.Args, path), p
		if err := errors.Join(os.WriteFile(path, []byte(config), 0o600), p.Start()); err != nil {
			return nil, err
		}
		if err := p.Await(ctx, "start", func() bool { return strings.Contains(p.Log(), "Server is ready") }); err != nil {
			return nil, err
		}
	}
	r.NATS = "nats://" + strings.Join(clients, ",nats://")
	return servers, nil
}

// Role makes a serve, coordinator or worker process, but does not start it. Flags override the rig's settings.
func (r *Rig) Role(command string, flags ...string) (*Process, error) {
	address, err := r.Address()
	if err != nil {
		return nil, err
	}
	p := r.Add(command, append([]string{r.longpole, command}, flags...)...)
	p.URL = "http://" + address
	if command == "serve" {
		if r.NATS, err = r.Address(); err != nil {
			return nil, err
		}
		p.Env = []string{"LONGPOLE_NATS_LISTEN=" + r.NATS}
		r.NATS = "nats://" + Token + "@" + r.NATS
	}
	p.Env = append(p.Env, "LONGPOLE_LISTEN="+address, "LONGPOLE_NATS="+r.NATS, "LONGPOLE_STORE="+r.Store(), "LONGPOLE_TOKEN="+Token)
	return p, nil
}

// Start starts a Role, and waits until it is ready.
func (r *Rig) Start(ctx context.Context, command string, flags ...string) (*Process, error) {
	p, err := r.Role(command, flags...)
	if err == nil {
		err = p.Start()
	}
	if err == nil {
		err = p.Await(ctx, "become ready", p.Ready)
	}
	return p, err
}

// Connect makes a connection that outlasts restarts of NATS.
func (r *Rig) Connect(options ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(r.NATS, append([]nats.Option{nats.MaxReconnects(-1), nats.ReconnectWait(100 * time.Millisecond), nats.Timeout(time.Minute)}, options...)...)
}

// Await returns once a condition holds.
func Await(ctx context.Context, what string, holds func() bool) error {
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 50*time.Millisecond) {
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, context.Cause(ctx))
		case <-time.After(pause):
		}
	}
	return nil
}

// Await is the package's Await, but gives up when the process ends.
func (p *Process) Await(ctx context.Context, toDo string, holds func() bool) error {
	err := Await(ctx, p.Name+" to "+toDo, func() bool { return !p.Running() || holds() })
	if err == nil && !p.Running() {
		err = fmt.Errorf("%s has ended while it was to %s:\n%s", p.Name, toDo, p.LastWords())
	}
	return err
}

// LastWords is the end of the log.
func (p *Process) LastWords() string {
	log := p.Log()
	return log[max(0, len(log)-3000):]
}

// Client is the administrator's client of the process's HTTP API.
func (p *Process) Client() (*api.Client, error) { return api.NewClient(p.URL, Token, "") }

var prober = http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// Get fetches a page that needs no token.
func (p *Process) Get(path string) (string, error) {
	response, err := prober.Get(p.URL + path)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s of %s: %s: %s", path, p.Name, response.Status, body)
	}
	return string(body), err
}

// Ready reports what the readiness probe says.
func (p *Process) Ready() bool {
	_, err := p.Get("/readyz")
	return err == nil
}

// Metrics returns the process's samples by name, with the labels as the page spells them.
func (p *Process) Metrics() (map[string]float64, error) {
	page, err := p.Get("/metrics")
	samples := map[string]float64{}
	for line := range strings.Lines(page) {
		if at := strings.LastIndexByte(line, ' '); err == nil && !strings.HasPrefix(line, "#") {
			samples[line[:at]], err = strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
		}
	}
	return samples, err
}
