# The CPU image:   docker build -f docker/Dockerfile -t boostyard .
# The CUDA image:  docker build -f docker/Dockerfile -t boostyard:cuda --target cuda .
# The Dask image:  docker build -f docker/Dockerfile -t boostyard:dask --target dask .
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY . .
RUN python3 -m venv /opt/boostyard \
    && /opt/boostyard/bin/pip install --no-cache-dir -c constraints.txt '.[postgres]' \
    && BOOSTYARD_CACHE_DIR=/opt/boostyard/kernels /opt/boostyard/bin/boostyard compile \
    && chmod -R a+rX /opt/boostyard/kernels

# The CUDA libraries are wheels, and the driver is the host's, so no other base image is needed.
FROM build AS build-cuda
RUN /opt/boostyard/bin/pip install --no-cache-dir -c constraints.txt '.[gpu]'

FROM build AS build-dask
RUN /opt/boostyard/bin/pip install --no-cache-dir -c constraints.txt '.[cluster]' \
    && BOOSTYARD_CACHE_DIR=/opt/boostyard/kernels /opt/boostyard/bin/python -I -c \
        'from engine.cluster.warmup import warm_sharing; warm_sharing()' \
    && chmod -R a+rX /opt/boostyard/kernels

FROM ${BASE} AS runtime
RUN useradd --uid 10001 --no-create-home --home-dir /data boostyard \
    && install -d -o boostyard -g root -m 770 /data
ENV PATH=/opt/boostyard/bin:$PATH \
    BOOSTYARD_HOST=0.0.0.0 \
    BOOSTYARD_DATA_DIR=/data \
    BOOSTYARD_CACHE_DIR=/data/kernels \
    BOOSTYARD_PREBUILT_KERNELS=/opt/boostyard/kernels
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# The start period allows for compiling, on a CPU other than the one that built the image.
HEALTHCHECK --interval=10s --start-period=5m CMD ["python", "-I", "-c", "import http.client, os; \
server = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('BOOSTYARD_PORT') or 8000)); \
server.request('GET', '/v2/health/ready'); raise SystemExit(server.getresponse().status != 200)"]
ENTRYPOINT ["boostyard"]
CMD ["serve"]

FROM runtime AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    NVIDIA_REQUIRE_CUDA="cuda>=13.0" \
    CUPY_CACHE_DIR=/data/kernels/cupy \
    CUDA_CACHE_PATH=/data/kernels/cuda
COPY --from=build-cuda /opt/boostyard /opt/boostyard

FROM runtime AS dask
COPY --from=build-dask /opt/boostyard /opt/boostyard

FROM runtime AS cpu
COPY --from=build /opt/boostyard /opt/boostyard
