package report

import "longpole/internal/job"

// Changes words each of a what-if's assumptions.
func Changes(what *job.WhatIf) []string { return changes(what) }
