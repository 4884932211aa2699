#!/bin/sh
# Usage: test.sh [FUNCTION A B EXPECTED]. With no arguments, it runs the tests in tests/, and prints TAP.
# shellcheck disable=SC1090,SC1091,SC2317
for file in calc.sh more/*.sh; do
    [ ! -f "$file" ] || . "./$file"
done
number=0

expect() {
    number=$((number + 1))
    actual=$("$1" "$2" "$3")
    if [ "$actual" != "$4" ]; then
        echo "not ok $number - $1 $2 $3"
        echo "# expected $4, got ${actual:-nothing}"
        exit 1
    fi
    echo "ok $number - $1 $2 $3"
}

skip() {
    number=$((number + 1))
    echo "ok $number - $1 $2 $3 # SKIP"
}

echo 'TAP version 13'
if [ $# -gt 0 ]; then
    expect "$@"
else
    for file in tests/*.sh; do
        [ ! -f "$file" ] || . "./$file"
    done
fi
echo "1..$number"
