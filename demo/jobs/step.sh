#!/bin/sh
# One step of an order: blaster work orders --result -- ./step.sh
# The payload is the step and the order's number. What it prints is the job's result.
set -eu
job=$(cat)
echo "ann does: $job" >&2
case $job in
  bill*) echo "invoice 2027-00${job#bill }" ;;
esac
