package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
)

// Embedded is a NATS server inside this process, which nothing outside can reach.
type Embedded struct {
	server *server.Server
	conn   *nats.Conn
}

// StartEmbedded starts a server that keeps its streams under dir.
func StartEmbedded(dir string, log *zap.Logger) (*Embedded, error) {
	// A process that was suspended must not find its own connection dropped as slow or stale.
	s, conn, err := launch(&server.Options{StoreDir: dir, DontListen: true, WriteDeadline: forever, PingInterval: forever}, log)
	if err != nil {
		return nil, err
	}
	return &Embedded{server: s, conn: conn}, nil
}

// launch starts a server and connects to it.
func launch(o *server.Options, log *zap.Logger, with ...nats.Option) (*server.Server, *nats.Conn, error) {
	logger := newServerLogger(log)
	s, err := startServer(o, logger)
	if err != nil {
		return nil, nil, err
	}
	conn, err := connect(s, logger, with...)
	if err != nil {
		stopServer(s)
		return nil, nil, err
	}
	return s, conn, nil
}

// startServer starts a server with JetStream inside this process.
func startServer(o *server.Options, logger *serverLogger) (*server.Server, error) {
	if o.StoreDir == "" {
		return nil, errors.New("starting NATS: no directory for its streams")
	}
	o.ServerName, o.NoSigs, o.JetStream, o.JetStreamMaxMemory = "longpole", true, true, 16<<20
	s, err := server.NewServer(o)
	if err != nil {
		return nil, fmt.Errorf("starting NATS: %w", err)
	}
	s.SetLoggerV2(logger, false, false, false)
	s.Start()
	if fatal := logger.fatal.Swap(nil); fatal != nil {
		stopServer(s)
		return nil, fmt.Errorf("starting NATS in %s: %s", o.StoreDir, *fatal)
	}
	return s, nil
}

func stopServer(s *server.Server) {
	s.Shutdown()
	s.WaitForShutdown()
}

func connect(s nats.InProcessConnProvider, logger *serverLogger, with ...nats.Option) (*nats.Conn, error) {
	conn, err := nats.Connect("", append(with, nats.InProcessServer(s), nats.Timeout(time.Minute), nats.FlusherTimeout(forever),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { logger.Warnf("%v", err) }))...)
	if err != nil {
		return nil, fmt.Errorf("starting NATS: %w", err)
	}
	return conn, nil
}

const forever = 365 * 24 * time.Hour

// Conn is the connection to the server.
func (e *Embedded) Conn() *nats.Conn { return e.conn }

// Close stops the server. It leaves the directory to the caller.
func (e *Embedded) Close() {
	if e.conn != nil {
		// The server would sleep for 60 ms to let the consumer's clients hear of the shutdown. Its tasks stay queued.
		if js, err := jetstream.New(e.conn, jetstream.WithDefaultTimeout(farewellTimeout)); err == nil {
			_ = js.DeleteConsumer(context.Background(), taskStream, workersConsumer)
		}
		e.conn.Close()
	}
	stopServer(e.server)
}

// serverLogger demotes the server's running commentary, and keeps a fatal error instead of exiting.
type serverLogger struct {
	*zap.SugaredLogger
	fatal atomic.Pointer[string]
	// writeFailed is set when a stream stops taking messages, which the server tells only its log at once.
	writeFailed atomic.Bool
}

func newServerLogger(log *zap.Logger) *serverLogger {
	return &serverLogger{SugaredLogger: log.Named("nats").Sugar()}
}

func (l *serverLogger) Errorf(format string, args ...any) {
	if strings.Contains(strings.ToLower(format), "critical write error") {
		l.writeFailed.Store(true)
	}
	l.SugaredLogger.Errorf(format, args...)
}

func (l *serverLogger) Noticef(format string, args ...any) { l.Debugf(format, args...) }
func (l *serverLogger) Tracef(format string, args ...any)  { l.Debugf(format, args...) }

func (l *serverLogger) Fatalf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	l.fatal.CompareAndSwap(nil, &message)
	l.Debug(message)
}
