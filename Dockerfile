# The image of belay-worker. To give agents a toolchain, build on it: see docs/deploy.md.
FROM --platform=$BUILDPLATFORM golang:1.26.8-bookworm AS build
WORKDIR /src
COPY . .
ARG TARGETOS TARGETARCH
# The build context has no git repository, so the commit that the worker reports is an argument.
ARG COMMIT
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-X github.com/belay/belay/internal/buildinfo.commit=$COMMIT" -o /out/belay-worker ./cmd/worker

# Not distroless, since the shell tool needs a shell.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git tini tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 belay \
    && useradd --uid 10001 --gid belay --create-home belay \
    && install -d -o belay -g belay /var/lib/belay /workspaces
COPY --from=build /out/belay-worker /usr/local/bin/

# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# The worker makes its own folder in the volume, as it refuses one that another user owns.
ENV BELAY_HOME=/var/lib/belay/state BELAY_LISTEN=:9090
EXPOSE 8080 9090
# Commands leave orphans, which process 1 must reap.
ENTRYPOINT ["tini", "--", "belay-worker"]
