#!/bin/bash
# Analyses a trace with all the tasks of an allocation. No service is needed.
#
#   sbatch analyze.sbatch TRACE [FLAGS...]
#
#SBATCH --job-name=longpole
#SBATCH --ntasks=16
#SBATCH --mem-per-cpu=1G
#SBATCH --time=30
set -euo pipefail

# Task 0 prints the report and stores the job. On several nodes, the tasks meet in $SCRATCH,
# or else in the working directory; --scratch names another directory that all nodes share.
srun longpole analyze "$@"
