package split

import "longpole/internal/table"

// InWorkspace runs work with all the job's memory, for a format that reads its text itself and on one goroutine.
func (j *Job) InWorkspace(work func(*table.Workspace) error) error {
	return table.Run(j.ctx, j.room.TempDir, j.room.Memory, work)
}
