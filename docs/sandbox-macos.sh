#!/bin/bash
# For `ctx run --sandbox-cmd` on macOS. This recipe has not been tested.
rules='(version 1) (allow default) (deny file-write*) (allow file-write* (subpath "/dev") (subpath "/private/var/folders"))'
IFS=: read -ra paths <<< "$CTX_SANDBOX_WRITE"
for path in "${paths[@]}"; do rules+=" (allow file-write* (subpath \"$path\"))"; done
for name in .ssh .aws .config/gh; do rules+=" (deny file-read* (subpath \"$HOME/$name\"))"; done
[ "$CTX_SANDBOX_NETWORK" = yes ] || rules+=' (deny network-outbound) (allow network-outbound (remote ip "localhost:*"))'
exec sandbox-exec -p "$rules" "$@"
