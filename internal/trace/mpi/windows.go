package mpi

import "longpole/internal/trace"

var windowCalls = map[string]trace.WindowCall{
	"mpi_win_fence": trace.WindowFence, "mpi_win_post": trace.WindowPost, "mpi_win_wait": trace.WindowWait, "mpi_win_test": trace.WindowWait,
	"mpi_win_start": trace.WindowStart, "mpi_win_complete": trace.WindowComplete,
	"mpi_win_flush": trace.WindowFlush, "mpi_win_flush_all": trace.WindowFlush,
	"mpi_win_flush_local": trace.WindowFlush, "mpi_win_flush_local_all": trace.WindowFlush,
}
