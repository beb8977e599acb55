# From the top of the sources:
#
#   docker build -f scripts/kubernetes/Dockerfile -t nfsplus:0.2.0 .
#
# The libraries below have Debian 12's names.
ARG BASE=debian:12-slim

FROM $BASE AS build
RUN apt-get update && apt-get install -y --no-install-recommends \
        gcc libc6-dev make autoconf automake pkgconf dpkg-dev libnfs-dev libtirpc-dev \
        libevent-dev libjansson-dev libxxhash-dev libssl-dev libhiredis-dev
COPY . /src
WORKDIR /src
RUN eval "$(DEB_BUILD_MAINT_OPTIONS=hardening=+all dpkg-buildflags --export=sh)" && \
    autoreconf --install --force && \
    ./configure --with-hiredis --without-systemd && \
    make -j "$(nproc)" nfsplusd nfsplus nfsplus-status && \
    install -D -t /out/bin nfsplusd nfsplus nfsplus-status scripts/nfsplus-memcached \
        scripts/kubernetes/nfsplus-features scripts/kubernetes/nfsplus-sidecar

FROM $BASE
RUN apt-get update && apt-get install -y --no-install-recommends \
        libnfs13 libtirpc3 libevent-core-2.1-7 libevent-extra-2.1-7 libjansson4 \
        libxxhash0 libssl3 libhiredis0.14 ca-certificates netbase jq socat memcached && \
    rm -rf /var/lib/apt/lists/*
COPY --from=build /out/bin /usr/local/bin
# A file that is mounted alone is never updated, so the conf file comes in a directory.
# The chart's relay stands in for rpcbind's socket.
RUN ln -s nfsplus/conf/nfsplus.conf /etc/nfsplus.conf && \
    ln -s relay/rpcbind.sock /run/rpcbind.sock && nfsplusd --version && nfsplus --version
# The kubelet sends this signal, while systemd sends SIGTERM when the node shuts down. That lets
# "nfsplusd --outlast-mounts" tell an update from a shutdown.
STOPSIGNAL SIGINT
CMD ["nfsplusd"]
