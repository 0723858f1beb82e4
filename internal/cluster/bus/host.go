package bus

import (
	"errors"
	"net"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
)

// Host is a NATS server inside this process, which others can join if they know a secret.
type Host struct {
	server *server.Server
	conn   *nats.Conn
}

// StartHost starts the server of one job, on a free port of the given address. It keeps its streams under dir.
func StartHost(dir, address, secret string, log *zap.Logger) (*Host, error) {
	if secret == "" {
		return nil, errors.New("starting NATS: no secret")
	}
	s, conn, err := launch(&server.Options{
		StoreDir: dir, Host: address, Port: server.RANDOM_PORT, Authorization: secret, AuthTimeout: time.Minute.Seconds(),
		// A job that was suspended must not find its connections dropped as slow or stale.
		WriteDeadline: forever, PingInterval: forever,
	}, log, nats.Token(secret))
	if err != nil {
		return nil, err
	}
	return &Host{server: s, conn: conn}, nil
}

// Conn is this process's connection to the server.
func (h *Host) Conn() *nats.Conn { return h.conn }

// Port is where the server listens.
func (h *Host) Port() int { return h.server.Addr().(*net.TCPAddr).Port } //nolint:forcetypeassert // It has no other kind.

// Clients counts the connections of other processes.
func (h *Host) Clients() int { return h.server.NumClients() - 1 }

// Close stops the server. It leaves the directory to the caller.
func (h *Host) Close() {
	if h.conn != nil {
		h.conn.Close()
	}
	stopServer(h.server)
}
