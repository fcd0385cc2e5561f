# From the repository's root: docker build -f deploy/Dockerfile -t onefold .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked -p onefold && strip -o /onefold target/release/onefold

# The C library, time zones and public authorities, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /onefold /usr/local/bin/onefold
USER 65532:65532
WORKDIR /home/nonroot
ENV ONEFOLD_CONFIG=/etc/onefold/onefold.toml ONEFOLD_LISTEN=0.0.0.0:8420
EXPOSE 8420
ENTRYPOINT ["/usr/local/bin/onefold"]
CMD ["run"]
