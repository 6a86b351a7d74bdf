#!/bin/sh
# Analyses one bucket of the accounts 1 to 20: blaster work analyse -- ./analyse.sh NAME BUCKETS
set -eu
accounts=$(seq -s ' ' "$((BLASTER_BUCKET + 1))" "$2" 20)
echo "iteration $BLASTER_ITERATION, bucket $BLASTER_BUCKET: $1 analyses accounts $accounts"
sleep 0.1
