# From the repository's root: docker build --file deployments/docker/Dockerfile --tag levee .

# Go compiles for any target, so this stage needs no emulation.
FROM --platform=$BUILDPLATFORM golang:1.26-trixie AS build
WORKDIR /src
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=devel
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    GOOS=$TARGETOS GOARCH=$TARGETARCH make build VERSION="$VERSION"
RUN install -D bin/levee /image/usr/bin/levee \
    && install -D -m 644 LICENSE /image/usr/share/doc/levee/LICENSE \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
    && echo 'levee:x:65532:65532::/var/lib/levee:/sbin/nologin' >/image/etc/passwd \
    && echo 'levee:x:65532:' >/image/etc/group \
    && install -d -m 1777 /image/tmp \
    && install -d -o 65532 -g 65532 /image/var/lib/levee

# The binary is static, and holds the time zones.
FROM scratch AS unchecked
COPY --from=build /image/ /
ENV PATH=/usr/bin
USER 65532:65532
# The default data folder is levee-data in here, so "docker exec NAME levee status" needs no flag.
WORKDIR /var/lib/levee
VOLUME /var/lib/levee
# The admin listener and the auth hooks, by custom. Neither is open to others until a flag or the config says so.
EXPOSE 9750 9752
ENTRYPOINT ["levee"]
CMD ["--help"]

FROM unchecked
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["levee", "status"]
