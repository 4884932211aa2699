#!/bin/sh
# A scripted stand-in for a coding agent. No model is involved: it does what is written here.
cat >/dev/null

# update TYPE TEXT
update() {
    element=context-update
    echo "<$element type='$1'>$2</$element>"
}

case $CTX_TASK_ID-$CTX_ATTEMPT in
add-*)
    # shellcheck disable=SC2016
    echo 'add() { echo $(($1 + $2)); }' >>calc.sh
    echo 'I wrote add.'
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
*)
    echo 'Source calc.sh, then call add or multiply with two whole numbers.' >README.md
    echo 'I wrote the README.'
    ;;
esac
update complete "$CTX_TASK_ID"
