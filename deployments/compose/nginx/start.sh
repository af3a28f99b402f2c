# Runs nginx with the files of deployments/gateways/nginx, at this stack's addresses, and rotates its log.
# shellcheck shell=sh
set -eu

for file in /gateways/*.conf; do
  sed -e "s|127.0.0.1:9752|$HOOKS|" -e "s|127.0.0.1:3000|$UPSTREAM|" "$file" >"/etc/nginx/${file##*/}"
done

log=/var/log/nginx/levee.log
while sleep 60; do
  if [ -n "$(find "$log" -size +102400k)" ]; then
    mv "$log" "$log.1"
    nginx -c /compose/nginx.conf -s reopen
  fi
done &

exec nginx -c /compose/nginx.conf -g 'daemon off;'
