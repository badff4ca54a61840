#!/usr/bin/env bash
# Installs the real servers that the tests start, on Debian. It changes the machine, so only CI runs it unasked.
# No system service is started: each test starts its own server on loopback.
set -euo pipefail

DEBIAN_PACKAGES=(
  chromium
  dovecot-imapd
  openssh-server
  pgbouncer
  postgresql
  mariadb-server
  tmux
)

# Each entry is a micromamba specification and gets an environment of its own: $JDF_TEST_SERVERS/NAME/bin.
CONDA_PACKAGES=(
  nodejs=24
  librdkafka
  minio-server
  mongodb=8.0
  moto
  otel-tui
  mysql-client=8.4
  mysql-server=8.4
  postgresql=18
  powershell
  pyarrow
  temporalio-cli
  trino-server
  'mssql-scripter --no-deps'
  'opensearch=3.5 openjdk=21'
  'pyspark=3.5.5 --no-deps' # for its jars of Hive, which run on OpenSearch's Java
)

KAFKA_CLIENT=@confluentinc/kafka-javascript@1.11.1
ORC_LIBRARY=chdb@3.4.0

SERVERS=${JDF_TEST_SERVERS:-$HOME/.cache/jdf-test-servers}
POLICY=/usr/sbin/policy-rc.d

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_debian() (
  missing=()
  for package in "$@"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || exit 0

  # Debian starts a service as it installs it, unless this policy says no. One that is already there is left alone.
  if [ ! -e $POLICY ]; then
    trap 'as_root rm -f $POLICY' EXIT
    printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin $POLICY
  fi
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
)

install_conda() {
  for specification in "$@"; do
    prefix=$SERVERS/${specification%%[=<> ]*}
    # PostgreSQL refuses to run as root, and no other user can read root's home.
    if [[ $specification = postgresql* && $prefix = /root/* ]]; then prefix=/opt/jdf-test-servers/postgresql; fi
    [ -e "$prefix/.installed" ] && continue
    if ! command -v micromamba >/dev/null; then
      echo "$specification comes from conda-forge: install micromamba, and run this again" >&2
      return 1
    fi
    rm -rf "$prefix"
    # Unquoted, so that an entry may carry flags such as --no-deps.
    micromamba create -y -q -p "$prefix" --override-channels -c conda-forge $specification
    touch "$prefix/.installed"
  done
}

# The Kafka client's own install step downloads a binary or compiles all of librdkafka, so it is no devDependency.
# Here only its binding is compiled, against conda-forge's library.
install_kafka_client() (
  folder=$SERVERS/kafka-client library=$SERVERS/librdkafka
  [ -e "$folder/.installed-$(node -p process.versions.modules)" ] && exit 0
  rm -rf "$folder"
  npm install --prefix "$folder" --ignore-scripts --no-audit --no-fund "$KAFKA_CLIENT"
  BUILD_LIBRDKAFKA=0 JOBS=2 CXXFLAGS="-O0 -I$library/include/librdkafka" LDFLAGS="-L$library/lib -Wl,-rpath,$library/lib" \
    npm explore --prefix "$folder" "${KAFKA_CLIENT%@*}" -- node-gyp rebuild --loglevel=error >/dev/null
  touch "$folder/.installed-$(node -p process.versions.modules)"
)

install_debian "${DEBIAN_PACKAGES[@]}"
install_conda "${CONDA_PACKAGES[@]}"
install_kafka_client
# It takes over 500 MB, so it is no devDependency.
[ -e "$SERVERS/chdb/node_modules/chdb" ] || npm install --prefix "$SERVERS/chdb" --no-audit --no-fund "$ORC_LIBRARY"
