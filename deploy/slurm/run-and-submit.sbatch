#!/bin/bash
# Runs a program that was built with Score-P, and submits its trace to a service when the run ends.
#
#   export LONGPOLE_SERVER=https://longpole.example.org
#   sbatch --ntasks=64 run-and-submit.sbatch ./solver input.dat
#
#SBATCH --time=60
set -uo pipefail

: "${LONGPOLE_SERVER:?name the service in LONGPOLE_SERVER}"
token=$(cat "$HOME/.longpole-token") || exit

# A job that is requeued keeps its id.
run=$SLURM_JOB_ID-${SLURM_RESTART_COUNT:-0}
export SCOREP_ENABLE_TRACING=true
export SCOREP_EXPERIMENT_DIRECTORY=${SCRATCH:-$PWD}/trace-$run

srun "$@"
status=$?

# The allocation does not wait for the analysis. A trace that the service cannot read is uploaded.
# The key makes it safe to try again, as when the service is restarting.
for pause in 10 60 0; do
	if job=$(LONGPOLE_TOKEN=$token longpole submit "$SCOREP_EXPERIMENT_DIRECTORY" --name "$SLURM_JOB_NAME" \
		--label "slurm-job=$SLURM_JOB_ID" --key "${SLURM_CLUSTER_NAME:-slurm}-$run"); then
		echo "longpole report $job"
		break
	fi
	[ -d "$SCOREP_EXPERIMENT_DIRECTORY" ] || break
	sleep "$pause"
done

# Trouble with the analysis does not fail the run.
exit "$status"
