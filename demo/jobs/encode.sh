#!/bin/sh
# Stands in for a video encoder: blaster work encode -- ./encode.sh NAME
# The film's name is the job's payload.
set -eu
film=$(cat)
echo "$1 starts $film (priority $BLASTER_PRIORITY, attempt $BLASTER_ATTEMPT)"
sleep "${ENCODE_SECONDS:-1}"
echo "$1 finished $film"
