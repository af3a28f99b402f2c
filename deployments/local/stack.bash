# What up and down share. Each sets here to this folder first.
# shellcheck shell=bash

# shellcheck disable=SC2034 # Both read it.
servers=(kafka redis clickhouse)
state=${LEVEE_LOCAL_DIR:-${here:?}/../../.cache/local}

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# take_turn makes a second up or down wait for the first. Servers must be started with descriptor 9 closed.
take_turn() {
  mkdir -p "$state"
  state=$(cd "$state" && pwd)
  exec 9>"$state/lock"
  if command -v flock >/dev/null; then flock 9; fi
}

# birth prints when a live process began. With the pid it names that process, even once the pid is reused.
birth() {
  local stat fields
  if [[ ! -d /proc/self ]]; then
    LC_ALL=C TZ=UTC ps -o lstart= -p "$1" | tr -d ' '
  elif stat=$(cat "/proc/$1/stat" 2>/dev/null); then
    read -ra fields <<<"${stat##*) }"
    # A dead process's other threads may hold its ports a moment longer.
    [[ ${fields[0]} == Z && ${fields[17]} -le 1 ]] || echo "${fields[19]}@$(cat /proc/sys/kernel/random/boot_id)"
  fi
}

# running says whether the server that up started is alive, and sets pid and its_ports.
running() {
  local born
  # shellcheck disable=SC2034 # up reads its_ports.
  [[ -f $state/$1.pid ]] && read -r pid born its_ports <"$state/$1.pid" && [[ -n $born && $(birth "$pid") == "$born" ]]
}

# stop asks the named servers to end, and kills those that have not after 30 seconds.
stop() {
  local name deadline=$((SECONDS + 30))
  for name; do
    if running "$name"; then
      echo "Stopping $name." >&2
      kill "$pid" || ! running "$name" || fail "cannot stop $name, whose pid is $pid"
    fi
  done
  for name; do
    while running "$name"; do
      ((SECONDS < deadline)) || kill -KILL "$pid" 2>/dev/null || true
      sleep 0.1
    done
    rm -f "$state/$name.pid"
  done
}
