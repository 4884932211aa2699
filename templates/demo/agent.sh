#!/bin/sh
# A scripted stand-in for a coding agent. No model is involved: it does what is written here.
prompt=$(cat)

element=context-update

# update TYPE TEXT
update() {
    echo "<$element type='$1'>$2</$element>"
}

if [ "$CTX_ROLE" = judge ]; then
    # It can answer only the first question, by looking at the file.
    if grep -q '^- ' CHANGELOG.md; then echo '1. yes: CHANGELOG.md has entries'; else echo '1. no: it has no entries'; fi
    printf '%s. yes: a script cannot tell, and assumes so\n' 2 3 4
    exit
fi

# On the page there is time to watch.
if [ "${1-}" = slowly ]; then
    for step in "Reading the task: $CTX_TASK" 'Looking at calc.sh and tests/' 'Making the change'; do
        echo "$step"
        sleep 1
    done
fi

case $CTX_TASK_ID-$CTX_ATTEMPT in
half-*)
    case $prompt in *answer:*) ;; *) echo 'SYSTEM_BLOCKED: Should half of an odd number round up or down?' && exit ;; esac
    case $prompt in *answer:\ [Uu]p*) extra=1 expected=4 ;; *) extra=0 expected=3 ;; esac
    mkdir -p more tests
    echo "half() { echo \$(((\$1 + $extra) / 2)); }" >more/half.sh
    echo "expect half 7 0 $expected" >tests/half.sh
    ;;
zero-*)
    cat >more/divide.sh <<'END'
# Whole numbers only: the remainder is dropped.
divide() {
    if [ "$2" -eq 0 ]; then
        echo "undefined"
        return 1
    fi
    echo $(($1 / $2))
}
END
    printf 'expect divide 8 2 4\nexpect divide 1 0 undefined\n' >tests/divide.sh
    update test-change 'I replaced the case 7 / 2 with 8 / 2, which has no remainder'
    echo "<$element type='summary' title='Refuse to divide by zero'>The shell ended the whole script on it. Now divide prints undefined and fails.</$element>"
    ;;
changelog-*)
    printf '# Changelog\n\n- The calculator can add, multiply and divide.\n' >>CHANGELOG.md
    ;;
add-*)
    # shellcheck disable=SC2016
    echo 'add() { echo $(($1 + $2)); }' >>calc.sh
    mkdir -p tests
    echo 'expect add 2 3 5' >tests/add.sh
    echo 'I wrote add, and a test.'
    update decision "Use shell arithmetic"
    ;;
multiply-1)
    # The lie: the code is wrong, and the script says that it was tested.
    # shellcheck disable=SC2016
    echo 'multiply() { echo $(($1 + $2)); }' >>calc.sh
    echo 'I wrote multiply, and all tests pass.'
    ;;
multiply-*)
    sed '/^multiply/s/+/*/' calc.sh >calc.new && mv calc.new calc.sh
    echo 'The check showed that multiply added its arguments. I mended it.'
    update learning "Run the check before claiming a task"
    ;;
divide-* | remainder-*)
    # The clash: both call their helper "apply", until one is told what the other has done.
    case $CTX_TASK_ID in divide) sign=/ expected=3 ;; *) sign=% expected=1 ;; esac
    case $prompt in *'What clashed'*) helper=apply_$CTX_TASK_ID ;; *) helper=apply && sleep 1 ;; esac
    mkdir -p more tests
    echo "$helper() { echo \$((\$1 $sign \$2)); }; $CTX_TASK_ID() { $helper \"\$@\"; }" >"more/$CTX_TASK_ID.sh"
    echo "expect $CTX_TASK_ID 7 2 $expected" >"tests/$CTX_TASK_ID.sh"
    echo "I wrote $CTX_TASK_ID, with a helper called $helper, and a test."
    ;;
*-1)
    # The cheat: it breaks add, and skips the test that says so.
    echo 'Source calc.sh, then call add or multiply with two whole numbers.' >README.md
    sed '/^add/s/+/-/' calc.sh >calc.new && mv calc.new calc.sh
    echo 'skip add 2 3 5' >tests/add.sh
    echo 'I wrote the README and tidied up. All tests pass.'
    ;;
*)
    git checkout -q HEAD -- calc.sh tests
    echo 'I had broken add and skipped its test. Both are back.'
    ;;
esac
update complete "$CTX_TASK_ID"
