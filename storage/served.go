package storage

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// ServedError says that a running service holds the store, and how the store's owner can reach it.
type ServedError struct {
	URL   string `json:"url"`
	Token string `json:"token"`
	// Host is set if the service runs on another machine, which shares the store's file system. There is then
	// no Token, which would go to whoever has that port on this machine's loopback.
	Host string `json:"host"`
}

func (e *ServedError) Error() string {
	if e.Host != "" {
		return "a running longpole service on " + e.Host + " holds it; run this there, or use --server or another --store"
	}
	return "a running longpole service holds it; use --server " + e.URL + ", or another --store"
}

// Announce tells other processes not to wait for this store, but to ask the service at url.
// Only the store's owner can read the token.
func (s *Store) Announce(url, token string) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.closed() {
		return s.explain(errClosed)
	}
	if err := s.withdraw(); err != nil {
		return s.explain(err)
	}
	file, err := os.OpenFile(filepath.Join(s.dir, serverFile), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return s.explain(err)
	}
	s.announcement = file
	if err := json.NewEncoder(file).Encode(ServedError{url, token, hostname()}); err != nil {
		return s.explain(err)
	}
	// The lock ends with the process, which tells this file from one that a killed service left.
	return s.explain(syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
}

func (s *Store) withdraw() error {
	file := s.announcement
	if file == nil {
		return nil
	}
	s.announcement = nil
	_ = os.Remove(file.Name()) // or else the next Open does
	return file.Close()
}

// Served returns the announcement of the running service that holds the store in dir, or nil.
func Served(dir string) *ServedError {
	file, err := os.Open(filepath.Join(dir, serverFile))
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	served := new(ServedError)
	held := errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
	if !held || json.NewDecoder(file).Decode(served) != nil {
		return nil
	}
	if served.Host == hostname() {
		served.Host = ""
	} else {
		served.Token = ""
	}
	return served
}

func hostname() string {
	name, _ := os.Hostname() // Machines that have none cannot be told apart.
	return name
}
