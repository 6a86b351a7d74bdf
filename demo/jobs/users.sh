#!/bin/sh
# Finds the active users who joined in 2026 or later.
# Usage: users.sh URL
set -eu
export BLASTER_URL="$1"

while read -r user joined; do
  blaster --domain JOBS register users Joined "$user" --value "$joined" >/dev/null
done <<END
ann 2025-11-02
bea 2026-02-14
joe 2026-03-01
zoe 2026-05-20
END
blaster --domain JOBS register users Active ann bea zoe >/dev/null

blaster --domain JOBS query users '{"and": ["Active", {"set": "Joined", "from": "2026-01-01"}]}'
