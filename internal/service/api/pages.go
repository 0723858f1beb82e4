package api

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
)

// ListenForPages is Listen for pages without a service: on loopback, for whoever has its random token.
func ListenForPages(port int, pages http.Handler) (*Server, error) {
	s := &Server{ownToken: rand.Text(), random: true}
	g, err := newGate(Options{}, false, s.ownToken)
	if err != nil {
		return nil, err
	}
	g.alone = true
	s.http = &http.Server{Handler: g.pages(pages), MaxHeaderBytes: maxHeader, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout}
	if s.listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}); err != nil {
		return nil, fmt.Errorf("cannot serve HTTP: %w", err)
	}
	return s, nil
}
