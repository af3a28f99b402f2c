# Makes each secret that is missing. The images' users differ, so the volumes keep the secrets apart, and not the modes.
# shellcheck shell=sh
set -eu
umask 022

for folder in /run/secrets/*; do
  [ ! -s "$folder/secret" ] || continue
  od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >"$folder/draft"
  grep -Eq '^[0-9a-f]{64}$' "$folder/draft"
  mv "$folder/draft" "$folder/secret"
done

# On Redis's command line the host's other users could read it.
echo "requirepass $(cat /run/secrets/redis/secret)" >/run/secrets/redis/redis.conf
