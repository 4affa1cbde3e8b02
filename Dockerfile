# docker build -t walferry .                        for a destination of your own
# docker build -t walferry --target with-engine .   with the local ClickHouse too

FROM debian:12-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends make
WORKDIR /src
COPY . .
RUN make package

FROM debian:12-slim AS base
RUN --mount=from=build,source=/src/build/release/packages,target=/packages \
    apt-get update \
    && apt-get install --yes --no-install-recommends /packages/walferry_*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/walferry walferry
USER 10001
WORKDIR /var/lib/walferry
EXPOSE 9470
ENTRYPOINT ["walferry"]
CMD ["run", "--listen", "0.0.0.0:9470"]

FROM base AS with-engine
USER root
RUN --mount=from=build,source=/src/build/release/packages,target=/packages \
    dpkg --install /packages/walferry-engine_*.deb
USER 10001
VOLUME /var/lib/walferry

FROM base
