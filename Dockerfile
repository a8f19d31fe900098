# docker build -t longreach .
# docker build -t longreach:cuda --build-arg DEVICE=cuda .
#
# Neither image has been built yet. docs/library.md says what has been checked, and how to run them.
ARG DEVICE=cpu
ARG CUDA=12.8.1

FROM debian:12-slim AS cpu-toolchain
ENV LONGREACH_CUDA=OFF
FROM debian:12-slim AS cpu-runtime

# These two have cuBLAS and NCCL.
FROM nvidia/cuda:${CUDA}-devel-ubuntu24.04 AS cuda-toolchain
ENV LONGREACH_CUDA=ON
FROM nvidia/cuda:${CUDA}-runtime-ubuntu24.04 AS cuda-runtime

FROM ${DEVICE}-toolchain AS build
SHELL ["/bin/bash", "-c"]
WORKDIR /src
COPY run .
# hadolint ignore=SC2154
RUN source ./run && install_packages "${build_packages[@]}" dpkg-dev file
COPY . .
RUN source ./run && set_up_program && compile package

# The Debian package names the libraries that the program needs, and recommends Tesseract, for scans.
FROM ${DEVICE}-runtime
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
# hadolint ignore=DL3008,SC2046
RUN --mount=from=build,source=/src/build,target=/build \
    apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends /build/longreach_*.deb \
      $(dpkg-deb --field /build/longreach_*.deb Recommends | tr -d ,) \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home longreach \
    && install -d -o longreach -g longreach /cache /data
# Models and stored texts can be made again. Saved conversations and uploads cannot.
ENV XDG_CACHE_HOME=/cache XDG_DATA_HOME=/data
VOLUME /cache /data
USER 10001
WORKDIR /work
EXPOSE 8000
ENTRYPOINT ["longreach"]
CMD ["--help"]
