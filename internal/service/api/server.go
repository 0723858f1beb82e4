// Package api is the HTTP face of a service, and a client for it. openapi.yaml describes the routes.
package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"

	"longpole/internal/job"
	"longpole/internal/service"
	"longpole/internal/source"
)

// The defaults of Options.
const (
	DefaultAddress   = "127.0.0.1:8080"
	DefaultMaxUpload = source.DefaultUploadBytes
)

const (
	headerTimeout = 10 * time.Second
	// stallTimeout is how long a client may send or take nothing in the middle of a body.
	stallTimeout    = time.Minute
	idleTimeout     = 2 * time.Minute
	shutdownTimeout = 5 * time.Second
	maxHeader       = 128 << 10
)

// Options says where a server listens and whom it lets in. With none set, it
// listens on loopback, and makes a random token for one administrator.
type Options struct {
	// Address is HOST:PORT. An empty host is loopback, and port 0 is any that is free.
	// Beyond loopback it needs TokensFile, Token or Insecure.
	Address string
	// TLSCert and TLSKey name PEM files.
	TLSCert, TLSKey string
	// TokensFile has a line "USER TOKEN" or "USER TOKEN admin" for each token.
	TokensFile string
	// Token is that of the administrator "admin".
	Token string
	// Insecure makes everyone an administrator, unless there is a TokensFile or a Token.
	Insecure bool
	// Hosts are the names that requests may use, besides localhost and numeric addresses.
	// A server beyond loopback that is given none answers to any.
	Hosts []string
	// MaxUpload is the size of the largest upload in bytes.
	MaxUpload int64
	// UI gets the requests outside /api/ once they are authenticated. See Principal.
	UI  http.Handler
	Log *zap.Logger
}

func (o *Options) randomToken() bool { return o.TokensFile == "" && o.Token == "" && !o.Insecure }

// admin is who Options.Token, a random token and an insecure server stand for.
var admin = job.Principal{Name: "admin", Admin: true}

// Server is a listener that is ready to serve.
type Server struct {
	listener net.Listener
	http     *http.Server
	secure   bool
	// ownToken is announced to the store's owner. It is also the user's if random is set.
	ownToken string
	random   bool
}

// Listen checks the options and binds the address. Call Serve next, or else Close.
// Run the service only afterwards, so that it can point local commands to this server.
func Listen(svc *service.Service, o Options) (*Server, error) {
	o.Log = cmp.Or(o.Log, zap.NewNop())
	address, err := resolve(cmp.Or(o.Address, DefaultAddress))
	if err != nil {
		return nil, err
	}
	s := &Server{ownToken: rand.Text(), random: o.randomToken()}
	exposed := !address.IP.IsLoopback()
	if exposed && s.random {
		return nil, fmt.Errorf("%s can be reached from other machines: give --tokens FILE, or --insecure to let everyone in", o.Address)
	}
	g, err := newGate(o, exposed, s.ownToken)
	if err != nil {
		return nil, err
	}
	s.http = &http.Server{
		Handler: newHandler(svc, g, o), MaxHeaderBytes: maxHeader,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: stallTimeout, IdleTimeout: idleTimeout,
	}
	if s.http.ErrorLog, err = zap.NewStdLogAt(o.Log.Named("http"), zap.InfoLevel); err != nil {
		return nil, err
	}
	if s.http.TLSConfig, err = loadCertificate(o.TLSCert, o.TLSKey); err != nil {
		return nil, err
	}
	if s.listener, err = net.ListenTCP("tcp", address); err != nil {
		return nil, fmt.Errorf("cannot serve HTTP: %w", err)
	}
	if s.secure = s.http.TLSConfig != nil; exposed && !s.secure {
		o.Log.Warn("HTTP crosses the network without TLS", zap.Stringer("address", s.listener.Addr()))
	}
	if s.secure {
		svc.Announce(s.URL(), "") // A certificate seldom names the address that is bound, so the user has to give a URL.
	} else {
		svc.Announce(s.URL(), s.ownToken)
	}
	return s, nil
}

func resolve(address string) (*net.TCPAddr, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve HTTP at %q; want HOST:PORT: %w", address, err)
	}
	if resolved.IP == nil {
		resolved.IP = net.IPv4(127, 0, 0, 1)
	}
	return resolved, nil
}

func loadCertificate(certFile, keyFile string) (*tls.Config, error) {
	if certFile == "" && keyFile == "" {
		return nil, nil
	}
	if certFile == "" || keyFile == "" {
		return nil, errors.New("TLS needs both a certificate and its key")
	}
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("cannot load the certificate %s with the key %s: %w", certFile, keyFile, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
}

// URL is where the server is reached from this machine. It has no slash at the end, and no secret.
func (s *Server) URL() string {
	address := s.listener.Addr().(*net.TCPAddr)
	u := url.URL{Scheme: "http", Host: address.String()}
	if address.IP.IsUnspecified() {
		u.Host = net.JoinHostPort("127.0.0.1", strconv.Itoa(address.Port))
	}
	if s.secure {
		u.Scheme = "https"
	}
	return u.String()
}

// Token is the random token, or empty if none was needed. Show it to the user, but never log it.
func (s *Server) Token() string {
	if !s.random {
		return ""
	}
	return s.ownToken
}

// LoginURL opens the page at path, which starts with a slash and has no query, with the random token if there is one.
func (s *Server) LoginURL(path string) string {
	if !s.random {
		return s.URL() + path
	}
	return s.URL() + path + "?token=" + s.ownToken
}

// Close frees the address of a server that will not serve.
func (s *Server) Close() error { return s.listener.Close() }

// Serve answers requests until ctx ends, which also ends theirs. It does not run the service.
func (s *Server) Serve(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var shutdown sync.WaitGroup
	defer shutdown.Wait()
	defer stop()
	shutdown.Go(func() {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		if s.http.Shutdown(grace) != nil {
			_ = s.http.Close() // cuts off the clients that have stalled
		}
	})
	s.http.BaseContext = func(net.Listener) context.Context { return ctx }
	var err error
	if s.secure {
		err = s.http.ServeTLS(s.listener, "", "")
	} else {
		err = s.http.Serve(s.listener)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}
