#!/bin/sh
# Records the programs anew into recordings/. Needs longpole, Open MPI and zstd.
# On a busy machine the ranks stall, and then the runs without a fault rightly get a finding too.
set -eu
cd "$(dirname "$0")"
build=$(mktemp -d)
trap 'rm -r "$build"' EXIT

record() {
    program=$1 ranks=$2
    shift 2
    mpicc -g -finstrument-functions -ffile-prefix-map="$PWD"=. "programs/$program.c" -o "$build/$program"
    for fault; do
        longpole record -o "$build/$program-$fault" --no-analyze --sample-period 0 -- \
            mpirun --oversubscribe --bind-to none --mca btl self,vader --mca mpi_yield_when_idle 1 -np "$ranks" "$build/$program" "$fault"
        tar -C "$build" --owner=0 --group=0 -caf "recordings/$program-$fault.tar.zst" "$program-$fault"
    done
}

mkdir -p recordings
record ocean 6 none coast shelf storm archive diary fence floats
record survey 5 blocked order
record render 6 none blend mirror
