package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"longpole/internal/cluster/machine"
)

const (
	// reserveFile holds disk space back for a restart, after which jobs can end and be removed on a disk that is full.
	reserveFile = "reserve"
	reserveSize = 2 << 20
	// restartRoom is the least free space that the server is restarted in, and jobRoom the least that a job can be stored in.
	restartRoom = 256 << 10
	jobRoom     = 5 << 20
	repairPause = 500 * time.Millisecond
)

// ServiceHost is the NATS server of a service, whose streams outlast it. A stream that has once failed to write,
// as on a full disk, takes nothing more until its server restarts, so a ServiceHost restarts it when there is room.
type ServiceHost struct {
	options *server.Options
	log     *serverLogger
	server  atomic.Pointer[server.Server]
	conn    *nats.Conn

	stop    context.CancelFunc
	tending sync.WaitGroup
}

// StartService starts a server that keeps its streams under dir.
func StartService(dir string, access Access, log *zap.Logger) (*ServiceHost, error) {
	auth := &authenticator{Access: access, own: rand.Text()}
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return nil, fmt.Errorf("starting NATS in %s: %w", dir, err)
	}
	h := &ServiceHost{log: newServerLogger(log), options: &server.Options{
		StoreDir: dir, SyncInterval: time.Second, DontListen: access.Address == nil,
		// The default is a share of what is free at the start, which would stay tiny after a start on a full disk.
		JetStreamMaxStore:          int64(disk.Blocks / 4 * 3 * uint64(disk.Bsize)),
		CustomClientAuthentication: auth, AuthTimeout: requestTimeout.Seconds(),
		TLSConfig: access.TLS, TLSTimeout: requestTimeout.Seconds(),
		// A submitter that stops reading must not hold up the coordinator for long.
		WriteDeadline: requestTimeout,
	}}
	if access.Address != nil {
		if h.options.Host, h.options.Port = access.Address.IP.String(), access.Address.Port; h.options.Port == 0 {
			h.options.Port = server.RANDOM_PORT
		}
	}
	if h.free() < restartRoom {
		h.releaseReserve()
	}
	s, err := startServer(h.options.Clone(), h.log)
	if err != nil {
		return nil, err
	}
	h.server.Store(s)
	if address, listens := s.Addr().(*net.TCPAddr); listens {
		h.options.Port = address.Port
	}
	if h.conn, err = connect(h, h.log, nats.Token(auth.own), nats.MaxReconnects(-1), nats.ReconnectWait(pullPause)); err != nil {
		stopServer(s)
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	h.stop = stop
	h.tending.Go(func() { h.tend(ctx) })
	return h, nil
}

// InProcessConn implements nats.InProcessConnProvider, across restarts.
func (h *ServiceHost) InProcessConn() (net.Conn, error) { return h.server.Load().InProcessConn() }

// Conn is this process's connection to the server.
func (h *ServiceHost) Conn() *nats.Conn { return h.conn }

// Port is where the server listens.
func (h *ServiceHost) Port() int { return h.options.Port }

// Close stops the server.
func (h *ServiceHost) Close() {
	h.stop()
	h.tending.Wait()
	h.conn.Close()
	stopServer(h.server.Load())
}

// CheckDisk returns an error while the disk is too full for a job, or the server awaits its restart.
func (h *ServiceHost) CheckDisk() error {
	if free := h.free(); free < jobRoom {
		return fmt.Errorf("the store's disk is full, with %s free; jobs wait until there is room", humanize.IBytes(uint64(free)))
	}
	if h.log.writeFailed.Load() {
		return errors.New("the queue cannot be written to the store's disk")
	}
	return nil
}

func (h *ServiceHost) free() int64 {
	free, _ := machine.FreeDisk(h.options.StoreDir) // A disk that does not answer has no room.
	return free
}

func (h *ServiceHost) tend(ctx context.Context) {
	for ; ctx.Err() == nil; _ = Sleep(ctx, repairPause) {
		if !h.log.writeFailed.Load() {
			h.fillReserve()
			continue
		}
		if h.releaseReserve(); h.free() < restartRoom {
			continue
		}
		h.log.Warn("restarting NATS, as it has failed to write")
		if err := h.restart(); err != nil {
			h.log.writeFailed.Store(true)
			h.log.Warnw("NATS has not restarted; trying again", zap.Error(err))
		}
	}
}

func (h *ServiceHost) restart() error {
	stopServer(h.server.Load())
	h.log.writeFailed.Store(false)
	s, err := startServer(h.options.Clone(), h.log)
	if err != nil {
		return err
	}
	// A server starts without the streams that it cannot recover, and no client may take those for empty.
	if health := s.Healthz(nil); health.Error != "" {
		stopServer(s)
		return errors.New(health.Error)
	}
	h.server.Store(s)
	return nil
}

func (h *ServiceHost) reservePath() string { return filepath.Join(h.options.StoreDir, reserveFile) }

func (h *ServiceHost) releaseReserve() { _ = os.Remove(h.reservePath()) } // It may be gone already.

func (h *ServiceHost) fillReserve() {
	if info, err := os.Stat(h.reservePath()); (err == nil && info.Size() == reserveSize) || h.free() < jobRoom+reserveSize {
		return
	}
	file, err := os.OpenFile(h.reservePath(), os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil {
		_, err = io.CopyN(file, rand.Reader, reserveSize) // Zeros take no space where files are compressed.
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		h.releaseReserve()
	}
}
