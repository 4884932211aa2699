#!/bin/sh
# Start a Gitea on loopback, with the users owner, member and stranger. Each one's token is in FOLDER/NAME.token.
#
# Usage: tests/agents/gitea.sh FOLDER PORT
set -eu
folder=$1
cp "$(dirname "$0")/../../target/tools/forges/bin/gitea" "$folder"
cat >"$folder/app.ini" <<INI
WORK_PATH = $folder
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = $2
ROOT_URL = http://127.0.0.1:$2/
DISABLE_SSH = true
OFFLINE_MODE = true
[api]
MAX_RESPONSE_ITEMS = ${PAGE_SIZE:-50}
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = bcrypt
[cron.update_checker]
ENABLED = false
INI

set -- env -i HOME="$folder" USER=git PATH=/usr/local/bin:/usr/bin:/bin "$folder/gitea" -c "$folder/app.ini"
if [ "$(id -u)" -eq 0 ]; then
    chown -R 65534 "$folder"
    set -- setpriv --reuid=65534 --regid=65534 --clear-groups "$@"
fi
cd "$folder"
"$@" migrate
for user in owner member stranger; do
    "$@" admin user create --username $user --password not-a-secret --email $user@example.com --must-change-password=false
    "$@" admin user generate-access-token --username $user --scopes all --raw >$user.token
done
"$@" admin user generate-access-token --username owner --token-name reader --scopes read:user,read:repository --raw >reader.token
exec "$@" web
