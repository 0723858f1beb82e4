package bus

import (
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
)

// Host is the NATS server of one job, which other processes can join if they know its secret.
type Host struct {
	server *server.Server
	conn   *nats.Conn
}

// StartHost starts a server on a free port of the given address. It keeps its streams under dir.
func StartHost(dir, address, secret string, log *zap.Logger) (*Host, error) {
	if dir == "" || secret == "" {
		return nil, errors.New("starting NATS: no directory or no secret")
	}
	s, err := server.NewServer(&server.Options{
		ServerName: "longpole", Host: address, Port: server.RANDOM_PORT, NoSigs: true,
		Authorization: secret, AuthTimeout: time.Minute.Seconds(),
		JetStream: true, StoreDir: dir, JetStreamMaxMemory: 16 << 20,
		// A job that was suspended must not find its connections dropped as slow or stale.
		WriteDeadline: forever, PingInterval: forever,
	})
	if err != nil {
		return nil, fmt.Errorf("starting NATS: %w", err)
	}
	logger := &serverLogger{SugaredLogger: log.Named("nats").Sugar()}
	s.SetLoggerV2(logger, false, false, false)
	s.Start()

	h := &Host{server: s}
	if fatal := logger.fatal.Load(); fatal != nil {
		err = errors.New(*fatal)
	} else {
		h.conn, err = nats.Connect("", nats.InProcessServer(s), nats.Token(secret), nats.Timeout(time.Minute), nats.FlusherTimeout(forever),
			nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { logger.Warnf("%v", err) }))
	}
	if err != nil {
		h.Close()
		return nil, fmt.Errorf("starting NATS in %s: %w", dir, err)
	}
	return h, nil
}

// Conn is this process's connection to the server.
func (h *Host) Conn() *nats.Conn { return h.conn }

// Port is where the server listens.
func (h *Host) Port() int { return h.server.Addr().(*net.TCPAddr).Port } //nolint:forcetypeassert // It has no other kind.

// Guests counts the connections of other processes.
func (h *Host) Guests() int { return h.server.NumClients() - 1 }

// Close stops the server. It leaves the directory to the caller.
func (h *Host) Close() {
	if h.conn != nil {
		h.conn.Close()
	}
	h.server.Shutdown()
	h.server.WaitForShutdown()
}
