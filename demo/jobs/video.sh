#!/bin/sh
# Encodes films of three priorities with a worker on each of two nodes, and kills one mid-job.
# Usage: video.sh URL URL
set -eu
here=$(dirname "$0")
log=$(mktemp)
worker=
trap 'rm -f "$log"; [ -z "$worker" ] || kill "$worker"' EXIT
export BLASTER_URL="$1"

for film in archive-1 archive-2; do blaster --domain JOBS enqueue encode "$film" --priority 0; done
for film in upload-1 upload-2; do blaster --domain JOBS enqueue encode "$film" --priority 5; done
blaster --domain JOBS enqueue encode breaking-news --priority 9

ENCODE_SECONDS=5 blaster --url "$2" --domain JOBS work encode -- "$here/encode.sh" ann >"$log" &
worker=$!
until grep starts "$log"; do
  kill -0 "$worker"
  sleep 0.1
done
echo "ann is killed"
kill -9 "$worker"
worker=

ENCODE_SECONDS=0.2 blaster --domain JOBS work encode --count 5 -- "$here/encode.sh" joe
blaster --domain JOBS stats encode
