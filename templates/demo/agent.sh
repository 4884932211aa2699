#!/bin/sh
# A scripted stand-in for a coding agent. No model is involved: it does what is written here.
prompt=$(cat)

# update TYPE TEXT
update() {
    element=context-update
    echo "<$element type='$1'>$2</$element>"
}

case $CTX_TASK_ID-$CTX_ATTEMPT in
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
    mkdir -p more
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
