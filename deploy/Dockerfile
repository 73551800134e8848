# From the top of the repository:
#   docker build -f deploy/Dockerfile -t evalsieve:0.1.0 .

# Both stages are Debian 13, so the binary runs on the glibc it was linked against.
FROM rust:1.95-slim-trixie AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin evalsieve \
    && mkdir -p /out/storage \
    && cp target/release/evalsieve /out/

# glibc, libgcc and the system's root certificates, with no shell or package manager.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /out/evalsieve /usr/local/bin/evalsieve
# A named volume takes its owner from the directory that it is mounted on.
COPY --from=build --chown=65532:65532 /out/storage /var/lib/evalsieve
COPY deploy/config/image.yaml /etc/evalsieve/evalsieve.yaml
# A number, because Kubernetes cannot check runAsNonRoot against a name.
USER 65532:65532
WORKDIR /
EXPOSE 4317 4318 8888
ENTRYPOINT ["/usr/local/bin/evalsieve"]
CMD ["run", "--config", "/etc/evalsieve/evalsieve.yaml"]
