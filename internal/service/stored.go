package service

import (
	"longpole/internal/job"
	"longpole/internal/result"
)

// StatusOf describes a stored job as a service would.
func StatusOf(s *result.Summary) job.Status { return statusOf(s) }
