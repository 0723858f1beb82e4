package machine

import "syscall"

// ThreadID tells the calling thread from all others. Lock the goroutine to it first.
func ThreadID() int {
	id, _, _ := syscall.RawSyscall(syscall.SYS_THREAD_SELFID, 0, 0, 0) // It cannot fail.
	return int(id)
}
