FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package outgate

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 8420 outgate \
    && install -d -o outgate -m 700 /data /keys
COPY --from=build /source/target/release/outgate /usr/local/bin/outgate
USER 8420
WORKDIR /data
ENV OUTGATE_DATA_DIR=/data OUTGATE_LISTEN=0.0.0.0:8420 OUTGATE_LOG_FORMAT=json
EXPOSE 8420
ENTRYPOINT ["outgate"]
CMD ["serve"]
