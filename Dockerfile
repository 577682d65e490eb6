# Every executable of Flarestack in one image. docs/deploy.md says how to build and run it.

# Both are Debian 12, or made from it.
ARG BASE_IMAGE=docker.io/library/debian:12.11-slim
ARG BUILD_IMAGE=${BASE_IMAGE}

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
# 1 adds buckets with signature=v2, and with them GPL code and a third of the image's size.
ARG LIBS3=0
COPY scripts/packages/build.txt scripts/packages/
RUN apt-get -qq update && sed '/^#/d' scripts/packages/build.txt | \
    xargs apt-get -qq install --no-install-recommends ca-certificates make >/dev/null
COPY scripts/deps scripts/install-raft scripts/lib.sh scripts/ui-packages scripts/
COPY services/query-frontend/ui/package*.json services/query-frontend/ui/
RUN scripts/deps install build
COPY . .
RUN make -j"$(nproc)" all build/example-shop && \
    install -D -t /out/bin build/bin/* build/example-shop && \
    strip --strip-debug /out/bin/* && \
    scripts/runtime-packages /out/bin/* >/out/packages

FROM ${BASE_IMAGE}
COPY --from=build /out/packages /usr/local/share/flarestack/packages
RUN apt-get -qq update && \
    xargs apt-get -qq install --no-install-recommends ca-certificates sed \
        </usr/local/share/flarestack/packages >/dev/null && \
    apt-get clean && rm -rf /var/lib/apt/lists/* /var/cache/debconf/*-old && \
    install -d -o 65534 -g 65534 /var/lib/flarestack && \
    ln -s usr/local/bin/flarestack-scraper /parca
COPY LICENSE NOTICE /usr/local/share/doc/flarestack/
COPY --from=build /out/bin/ /usr/local/bin/
LABEL org.opencontainers.image.title="Flarestack" \
      org.opencontainers.image.description="Continuous profiling: server, scraper and agent"
USER 65534:65534
EXPOSE 4040
CMD ["flarestack", "serve", "--listen", ":4040", "--data-dir", "/var/lib/flarestack"]
