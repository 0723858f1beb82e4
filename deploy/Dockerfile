# From the top of the repository:
#   docker build -f deploy/Dockerfile --build-arg VERSION=$(git describe --tags --always) -t longpole .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION=dev
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X longpole/internal/cli.release=$VERSION" -o /out/longpole ./cmd/longpole
RUN mkdir -p /out/own/tmp /out/own/store

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/longpole /usr/local/bin/longpole
# A new volume takes the owner of the directory that it is mounted on.
COPY --from=build --chown=65532:65532 /out/own/ /var/lib/longpole/
ENV PATH=/usr/local/bin LONGPOLE_STORE=/var/lib/longpole/store TMPDIR=/var/lib/longpole/tmp
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["longpole"]
