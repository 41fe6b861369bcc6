# An image with a model's kernels ready, and no compiler. Building it needs no GPU.
# From the root of the repository:
#
#   docker build -f examples/deploy/Dockerfile --build-arg TP=8 -t kernels .
#   docker run --rm --read-only kernels
#
# MODEL is a config.json in the build's context. The one here has DeepSeek-V3's sizes.
# For an image that runs on Arm, add: --build-arg TARGETS=neon,neon_bf16,sm_90a

FROM debian:12-slim AS build
COPY . /src
WORKDIR /src
RUN ./run build && cmake --install build --prefix /opt/blockjit --strip
ARG MODEL=examples/deploy/config.json
ARG TARGETS=avx2,avx512,avx512_bf16,amx,sm_90a
ARG TP=1
RUN build/bin/blockjit prewarm --model "$MODEL" --tp "$TP" --target "$TARGETS" --cache-dir /kernels

FROM debian:12-slim
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists
COPY --from=build /opt/blockjit /usr/local
COPY --from=build /kernels /kernels
RUN ldconfig
ENV BLOCKJIT_CACHE_PATH=/kernels BLOCKJIT_JIT=off
USER 65534:65534
# Copy your engine in, and start it here. For a GPU, run with --gpus and add: --device cuda
CMD ["blockjit", "check", "--manifest", "/kernels/manifest.txt"]
