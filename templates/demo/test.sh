#!/bin/sh
# Usage: test.sh [FUNCTION A B EXPECTED]. With no arguments, it only checks that calc.sh loads.
# shellcheck disable=SC1091
. ./calc.sh
[ $# -gt 0 ] || exit 0
actual=$("$1" "$2" "$3")
[ "$actual" = "$4" ] || {
    echo "$1 $2 $3: expected $4, got ${actual:-nothing}"
    exit 1
}
