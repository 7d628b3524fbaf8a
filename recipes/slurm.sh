#!/usr/bin/env bash
# Trains on two machines with eight GPUs each, and queues itself again whenever its time runs out:
#
#   sbatch recipes/slurm.sh --base MODEL --train train.json --val dev.json --exp /shared/run --shard
#
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# Open MPI needs --mpi=pmix. Without --kill-on-bad-exit, the others would wait for a rank that died.
srun --mpi=pmi2 --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    stapes train --workers 6 "$@" &
ranks=$!

# The ranks save and exit with 75, but Slurm then kills the last of them, so srun's status may differ.
trap 'scancel --signal=USR1 "$SLURM_JOB_ID"; wait $ranks; scontrol requeue "$SLURM_JOB_ID"' USR1
wait $ranks
