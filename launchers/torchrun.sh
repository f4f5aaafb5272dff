#!/usr/bin/env bash
# One job on machines with no scheduler. Run the same line on each, with its own NODE_RANK:
#
#   NODES=2 PROCESSES=8 NODE_RANK=0 MASTER_ADDR=first-host launchers/torchrun.sh method=savoir trainer=zero3
set -euo pipefail

: "${NODES:=1}" "${PROCESSES:=1}" "${NODE_RANK:=0}" "${MASTER_ADDR:=127.0.0.1}" "${MASTER_PORT:=29500}"
exec torchrun --nnodes="$NODES" --nproc-per-node="$PROCESSES" --node-rank="$NODE_RANK" \
    --master-addr="$MASTER_ADDR" --master-port="$MASTER_PORT" \
    --module -- socialexp "trainer.nodes=$NODES" "trainer.processes=$PROCESSES" "$@"
