// Longpole reads the trace of an MPI run and says what made it slow.
package main

import (
	"os"

	"longpole/internal/cli"
)

func main() { os.Exit(cli.Main()) }
