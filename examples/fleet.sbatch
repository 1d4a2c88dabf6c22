#!/bin/bash
# Benchmarks every GPU of the nodes that it gets, and fails if one is slow or does not answer:
#
#   sbatch --nodes=16 --gpus-per-node=8 fleet.sbatch [FLAGS OF gpuscope bench]
#
# gpuscope must be on the PATH, and the cluster's MPI and NCCL loaded (docs/fleet.md).
#SBATCH --job-name=gpuscope
#SBATCH --exclusive
#SBATCH --time=00:30:00
#SBATCH --output=gpuscope-%j.log
set -euo pipefail

ranks_per_node=${SLURM_NTASKS_PER_NODE:-${SLURM_GPUS_ON_NODE:-1}}

# Where the site has chosen no way for MPI's ranks to meet, take the best that it has.
if [ -z "${SLURM_MPI_TYPE:-}" ] && scontrol show config | grep -E '^MpiDefault *= *(none|\(null\))' >/dev/null; then
  if srun --mpi=list 2>&1 | grep pmix_v >/dev/null; then
    export SLURM_MPI_TYPE=pmix
  else
    export SLURM_MPI_TYPE=pmi2
  fi
fi

# Unbound, since gpuscope moves each rank next to its card. Ranks end together, so one that is still
# there 30 s after the first has hung.
exec srun --ntasks-per-node="$ranks_per_node" --cpu-bind=none --kill-on-bad-exit=0 --wait=30 \
  gpuscope bench --preset quick --check --no-open --out "gpuscope-results/job-$SLURM_JOB_ID" "$@"
