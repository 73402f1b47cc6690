# Not tested: no container engine was at hand. From the repository's root:
#   docker build -f deploy/Dockerfile -t tollbar .
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -trimpath -buildvcs=false -o /tollbar ./cmd/tollbar

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/tollbar tollbar
COPY --from=build /tollbar /usr/local/bin/tollbar
USER tollbar
ENV TOLLBAR_POLICY=/etc/tollbar/tollbar.yaml TOLLBAR_LISTEN=0.0.0.0:8470
VOLUME /var/lib/tollbar
EXPOSE 8470
HEALTHCHECK CMD curl --fail --silent http://127.0.0.1:8470/readyz
ENTRYPOINT ["tollbar"]
CMD ["serve"]
