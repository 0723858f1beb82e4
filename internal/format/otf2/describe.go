package otf2

import "longpole/internal/trace"

// DescribeCall gives an MPI call the traits that it has when it is read from an archive.
func DescribeCall(name string) trace.Region { return classify(name, paradigmMPI, 0) }

// Unrecorded is the region that stands for time with the measurement switched off.
func Unrecorded() trace.Region { return classify(offName, paradigmUnknown, 0) }
