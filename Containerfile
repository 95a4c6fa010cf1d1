# podman build --build-arg VERSION="$(git describe --tags --always)" -t credmint .
FROM docker.io/library/golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN make build VERSION="$VERSION"

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/credmint /usr/local/bin/
# Any user ID works: credmint needs no home and no passwd entry. This one is a
# number so that Kubernetes can check runAsNonRoot.
USER 65532:65532
# The default output folder. Mount a volume here that the user can write to.
WORKDIR /work
ENTRYPOINT ["/usr/local/bin/credmint"]
