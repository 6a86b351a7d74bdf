#!/bin/sh
# A web shop: each order's steps run in turn, the shop waits for an invoice's number, and a schedule
# takes stock.
# Usage: shop.sh URL URL
set -eu
here=$(dirname "$0")
export BLASTER_URL="$1"

# Shipping is the most urgent, and still waits for the steps before it.
for order in 7 8; do
  blaster --domain JOBS enqueue orders "charge $order" --key "order-$order" >/dev/null
  invoice=$(blaster --domain JOBS enqueue orders "bill $order" --key "order-$order")
  blaster --domain JOBS enqueue orders "ship $order" --key "order-$order" --priority 9 >/dev/null
done
blaster --url "$2" --domain JOBS work orders --count 6 --result -- "$here/step.sh" 2>&1 &
number=$(blaster --domain JOBS result orders "$invoice" --wait 30s)
wait $!
echo "the shop hears that order 8 has $number"

blaster --domain JOBS schedule nightly stock count --cron '30 2 * * *' --timezone Europe/Berlin >/dev/null
blaster --domain JOBS schedule spot-check stock glance --every 300ms >/dev/null
blaster --domain JOBS list schedules
blaster --url "$2" --domain JOBS work stock --count 2 -- sed 's/$/ at the stock\n/'
blaster --domain JOBS unschedule spot-check >/dev/null
