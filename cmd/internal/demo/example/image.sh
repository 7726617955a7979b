# The entry point of the demo's images. DISCOUNT is built into each, and is wrong in a broken one.
[ "$1" = selftest ] || exec sleep 2147483647

expect() {
  if [ "$2" = "$3" ]; then echo "ok    $1"; else echo "FAIL  $1: got $2, want $3"; failed=1; fi
}
echo "testing $APP $VERSION on $CLUSTER"
expect "a coupon leaves an empty cart free" $((0 * (100 - DISCOUNT) / 100)) 0
expect "a 10% coupon on a cart of 50" $((50 * (100 - DISCOUNT) / 100)) 45
exit "${failed:-0}"
