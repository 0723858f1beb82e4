package record

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// openMPIList is the variable in which Open MPI takes more variables to pass on. It cannot be combined with -x.
const openMPIList = "OMPI_MCA_mca_base_env_list"

var (
	launcherName   = regexp.MustCompile(`^(mpirun|mpiexec|orterun)\b`)
	openMPIVersion = regexp.MustCompile(`Open MPI|OpenRTE`)
)

// forward returns a command and variables with which the settings reach the ranks on other nodes.
// srun and MPICH's launcher pass on the whole environment, but Open MPI's only what it is told to.
func forward(ctx context.Context, command, settings []string) (_, env []string) {
	var names, flags []string
	for _, setting := range settings {
		name, _, _ := strings.Cut(setting, "=")
		names, flags = append(names, name), append(flags, "-x", name)
	}
	if list := os.Getenv(openMPIList); list != "" {
		return command, append(settings, openMPIList+"="+list+";"+strings.Join(names, ";"))
	}
	if slices.Contains(command, "mca_base_env_list") || !isOpenMPI(ctx, command[0]) {
		return command, settings
	}
	var extended []string
	for i, arg := range command {
		// Each program after a colon has its own environment.
		if extended = append(extended, arg); i == 0 || arg == ":" {
			extended = append(extended, flags...)
		}
	}
	return extended, settings
}

func isOneOfManyRanks() bool {
	return slices.ContainsFunc([]string{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}, func(name string) bool {
		size, _ := strconv.Atoi(os.Getenv(name)) // It is 0 if unset.
		return size > 1
	})
}

func isOpenMPI(ctx context.Context, launcher string) bool {
	if !launcherName.MatchString(filepath.Base(launcher)) {
		return false
	}
	version, _ := exec.CommandContext(ctx, launcher, "--version").Output() // Any other launcher may fail.
	return openMPIVersion.Match(version)
}
