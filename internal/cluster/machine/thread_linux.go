package machine

import "golang.org/x/sys/unix"

// ThreadID tells the calling thread from all others. Lock the goroutine to it first.
func ThreadID() int { return unix.Gettid() }
