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
}

func (e *ServedError) Error() string {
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
	if err := json.NewEncoder(file).Encode(ServedError{url, token}); err != nil {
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
	return served
}
