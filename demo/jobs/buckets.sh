#!/bin/sh
# Cuts accounts into four buckets, which two workers on two nodes share for two iterations.
# Usage: buckets.sh URL URL
set -eu
here=$(dirname "$0")

blaster --url "$1" --domain JOBS buckets analyse 4 --period 1s
blaster --url "$1" --domain JOBS work analyse --count 4 -- "$here/analyse.sh" joe 4 &
blaster --url "$2" --domain JOBS work analyse --count 4 -- "$here/analyse.sh" ann 4
wait $!
